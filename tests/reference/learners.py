"""The linear learners as their equations stand: dense, one prediction, one step at a time."""

from types import SimpleNamespace

import numpy as np


class Reference:
    """Walks a stream. A subclass gives `open` and `update`."""

    def __init__(self, weights):
        self.w = np.array(weights, float)

    def run(self, X, cumulants, starts, **signals):
        """The weights after each row. Each signal is a number, or has one value a row."""
        signals = {"learn": True, "rho": 1.0, "interest": 1.0, "alpha": 0.0} | signals
        columns = {name: np.broadcast_to(value, len(X)) for name, value in signals.items()}
        rows = [
            SimpleNamespace(x=x, c=c, **{name: column[t] for name, column in columns.items()})
            for t, (x, c) in enumerate(zip(X, cumulants, strict=True))
        ]
        history = []
        for t, row in enumerate(rows):
            if t == 0 or starts[t]:
                self.e, self.v_old = np.zeros_like(self.w), 0.0
                self.open(row)
            else:
                v, v_next = self.w @ rows[t - 1].x, self.w @ row.x
                self.v, self.delta = v, row.c + row.gamma * v_next - v
                self.update(rows[t - 1], row)
                self.v_old = v_next
            history.append(self.w.copy())
        return np.array(history)

    def open(self, row):
        pass


class AccumulatingTD(Reference):
    def update(self, old, new):
        self.e = old.gamma * old.lam * self.e + old.x
        self.w += new.learn * new.alpha * self.delta * self.e


class ReplacingTD(Reference):
    def update(self, old, new):
        self.e = np.where(old.x != 0, old.x, old.gamma * old.lam * self.e)
        self.w += new.learn * new.alpha * self.delta * self.e


class TrueOnlineTD(Reference):
    def update(self, old, new):
        k, x = old.gamma * old.lam, old.x
        self.e = k * self.e + new.alpha * (1 - k * self.e @ x) * x
        step = self.delta * self.e + (self.v - self.v_old) * (self.e - new.alpha * x)
        self.w += new.learn * step


class GTD(Reference):
    kappa = 0

    def __init__(self, weights, beta=None):
        super().__init__(weights)
        self.h, self.beta = np.zeros_like(self.w), beta

    def update(self, old, new):
        z = self.e = new.rho * (old.gamma * old.lam * self.e + old.x)
        correction = new.gamma * (1 - new.lam) * (z @ self.h) * new.x
        self.w += new.learn * new.alpha * (self.delta * z - correction)
        beta = new.learn * (new.alpha if self.beta is None else self.beta)
        self.h += beta * (self.delta * z - (self.h @ old.x) * old.x - self.kappa * self.h)


class TDRC(GTD):
    kappa = 1


class EmphaticTD(Reference):
    def open(self, row):
        self.F = self.rho_before = 0.0

    def update(self, old, new):
        k, x, rho = old.gamma * old.lam, old.x, new.rho
        self.F = self.rho_before * old.gamma * self.F + old.interest
        M = old.lam * old.interest + (1 - old.lam) * self.F
        self.e = rho * (k * self.e + new.alpha * M * (1 - rho * k * self.e @ x) * x)
        step = self.delta * self.e + (self.v - self.v_old) * (self.e - new.alpha * M * rho * x)
        self.w += new.learn * step
        self.rho_before = rho


class LSTD(Reference):
    """The batch solution, solved afresh after every row."""

    def __init__(self, weights, p0=1.0, forgetting=1.0):
        super().__init__(weights)
        self.A, self.b = np.eye(len(self.w)) / p0, self.w / p0
        self.p0, self.forgetting, self.updates = p0, forgetting, 0

    def update(self, old, new):
        self.e = old.gamma * old.lam * self.e + old.x
        if not new.learn:
            return
        self.A = self.forgetting * self.A + np.outer(self.e, old.x - new.gamma * new.x)
        self.b = self.forgetting * self.b + self.e * new.c
        i, lost = self.updates % len(self.w), (1 - self.forgetting ** len(self.w)) / self.p0
        self.A[i, i] += lost
        self.b[i] += lost * self.w[i]
        self.w, self.updates = np.linalg.solve(self.A, self.b), self.updates + 1


class SwiftTD(Reference):
    def __init__(
        self, weights, alpha, meta_step_size=1e-3, eta=0.1, eta_min=1e-10, decay=0.999, epsilon=1e-5
    ):
        super().__init__(weights)
        self.theta, self.eta, self.eta_min = meta_step_size, eta, eta_min
        self.decay, self.epsilon = decay, epsilon
        self.beta = np.full(len(self.w), np.log(alpha))
        self.h, self.h_old, self.h_temp, self.last_rate = np.zeros((4, len(self.w)))

    def open(self, row):
        self.z, self.z_delta, self.delta_w, self.p, self.z_bar = np.zeros((5, len(self.w)))
        self.eligible, self.last_v = set(), self.w @ row.x
        self.arrive(row)

    def update(self, old, new):
        v = self.w @ new.x
        delta, v_delta = new.learn * (new.c + new.gamma * v - self.last_v), new.learn * self.v_delta
        for i in sorted(self.eligible):
            self.delta_w[i] = delta * self.z[i] - self.z_delta[i] * v_delta
            self.w[i] += self.delta_w[i]
            self.beta[i] += self.theta * np.exp(-self.beta[i]) * (delta - v_delta) * self.p[i]
            self.beta[i] = np.clip(self.beta[i], np.log(self.eta_min), np.log(self.eta))
            self.h_old[i] = self.h[i]
            self.h[i] = self.h_temp[i] + delta * self.z_bar[i] - self.z_delta[i] * v_delta
            self.h_temp[i], self.z_delta[i] = self.h[i], 0
            for trace in (self.z, self.p, self.z_bar):
                trace[i] *= new.gamma * new.lam
            if abs(self.z[i]) <= self.epsilon * self.last_rate[i]:
                self.z[i] = self.p[i] = self.z_bar[i] = self.delta_w[i] = 0
                self.eligible.remove(i)
        self.arrive(new)
        self.last_v = v if new.gamma else self.w @ new.x

    def arrive(self, row):
        tau, T, self.v_delta = np.exp(self.beta) @ row.x**2, self.z @ row.x, self.delta_w @ row.x
        for i in np.flatnonzero(row.x):
            x = row.x[i]
            self.eligible.add(i)
            self.last_rate[i] = min(1, self.eta / tau) * np.exp(self.beta[i])
            z_delta = self.z_delta[i] = self.last_rate[i] * x
            if tau > self.eta:
                self.h[i] = self.h_old[i] = self.h_temp[i] = self.z_bar[i] = 0
                self.beta[i] += row.learn * x**2 * np.log(self.decay)
            self.z[i] += z_delta * (1 - T)
            self.p[i] += self.h_old[i] * x
            self.z_bar[i] += z_delta * (1 - T - self.z_bar[i] * x)
            self.h_temp[i] = self.h[i] - self.h_old[i] * x * (self.z[i] - z_delta)
            self.h_temp[i] -= self.h[i] * z_delta * x
