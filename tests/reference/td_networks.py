"""Slow, obvious twins of the two TD networks. They follow Figure 3 of the paper line by line."""

import itertools

import numpy as np


def logistic(s):
    return 1 / (1 + np.exp(-s))


class Twin:
    """Node i has `parents[i]` and `conditions[i]`, either of which may be None.

    It ends in `asked[i]`: a symbol, or with `n_bits` the place of a bit.
    """

    def __init__(
        self, parents, conditions, asked, n_actions, n_symbols=2, n_bits=None,
        lam=1.0, lookahead=None, history=0,
    ):  # fmt: skip
        self.parents, self.conditions, self.asked = parents, conditions, asked
        self.n, self.n_actions, self.n_bits = len(parents), n_actions, n_bits
        self.lam, self.history = lam, history
        self.lookahead = 1 if lam == 0 else lookahead
        self.pairs = list(itertools.product(range(n_actions), range(n_symbols)))
        self.traces, self.t, self.updates = [], 0, 0
        self.start()

    def start(self):
        self.y, self.episode = np.zeros(self.n), []

    def ancestor(self, i, steps):
        for _ in range(steps):
            i = self.parents[i]
        return i

    def target(self, node, y, o):
        if self.parents[node] is not None:
            return y[self.parents[node]]
        return o[self.asked[node]] if self.n_bits else float(o == self.asked[node])

    def cues(self, episode, longest):
        """For each length and each channel, a one-hot of the episode's last pairs."""
        cues = []
        for length in range(1, longest + 1):
            for bit in range(self.n_bits or 1):
                last = tuple((a, o[bit] if self.n_bits else o) for a, o in episode[-length:])
                cues += [last == pairs for pairs in itertools.product(self.pairs, repeat=length)]
        return cues


class TDNetworkTwin(Twin):
    def __init__(
        self, *questions, alpha=1.0, gradient="paper", answer_network="per-action",
        misprint=False, **options,
    ):  # fmt: skip
        super().__init__(*questions, **options)
        self.alpha, self.gradient, self.misprint = alpha, gradient, misprint
        self.printed = answer_network == "printed"
        size = len(self.input(0))
        self.weights = np.full((self.n, size), 1 / size)

    def input(self, a):
        cues = self.cues(self.episode, self.history + 1)
        if self.printed:
            return np.concatenate([cues, self.y])
        return np.concatenate([[1], cues, np.kron(np.arange(self.n_actions) == a, self.y)])

    def step(self, a, o, learn=True):
        traces, self.traces = self.traces if self.episode else [], []
        self.episode.append((a, o))
        x = self.input(a)
        y = logistic(self.weights @ x)
        for i, k, x_k in traces:
            node = self.ancestor(i, self.t - k - 1)
            if self.conditions[node] in (None, a):
                z, p = self.target(node, self.y if self.misprint else y, o), self.y[node]
                slope = p * (1 - p) if self.gradient == "paper" else 1
                if learn:
                    decay = self.lam ** (self.t - k - 1)
                    self.weights[i] += self.alpha * (z - p) * slope * x_k * decay
                    self.updates += 1
                if self.parents[node] is not None and self.t - k != self.lookahead:
                    self.traces.append((i, k, x_k))
        self.traces += [(i, self.t, x) for i in range(self.n)]
        self.y, self.t = y, self.t + 1
        return y


class LeastSquaresTwin(Twin):
    """It lists each prediction's targets, and weights them by Equation 6."""

    def __init__(self, *questions, **options):
        super().__init__(*questions, **options)
        self.by_pair = (self.n_bits or 1) == 1
        shape = (self.n, len(self.pairs) if self.by_pair else self.n_actions)
        size = len(self.input())
        self.weights, self.E = np.zeros((*shape, size)), np.zeros(shape)
        self.P = np.zeros((*shape, size, size)) + 10 * np.eye(size)

    def input(self):
        if self.by_pair:
            return np.concatenate([[1], self.cues(self.episode[:-1], self.history), self.y])
        return np.concatenate([[1], self.cues(self.episode, self.history + 1), self.y])

    def step(self, a, o, learn=True):
        traces, self.traces, goes_on = self.traces, [], bool(self.episode)
        self.episode.append((a, o))
        x = self.input()
        case = self.pairs.index((a, o[0] if self.n_bits else o)) if self.by_pair else a
        y = logistic(self.weights[:, case] @ x)
        for i, case_k, x_k, targets in traces:
            node = self.ancestor(i, len(targets))
            if goes_on and self.conditions[node] in (None, a):
                targets = [*targets, self.target(node, y, o)]
                if self.parents[node] is not None and len(targets) != self.lookahead:
                    self.traces.append((i, case_k, x_k, targets))
                    continue
            if learn and targets:
                V = (1 - self.lam) * sum(self.lam**n * z for n, z in enumerate(targets))
                self.kalman_step(i, case_k, x_k, V + self.lam ** len(targets) * targets[-1])
        self.traces += [(i, case, x, []) for i in range(self.n)]
        self.y = y
        return y

    def kalman_step(self, i, case, x, V):
        w, P = self.weights[i, case], self.P[i, case]
        p = logistic(w @ x)
        s = max(p * (1 - p), abs(V - p) / 5, 0.003)
        g = P @ x
        w += g * (V - p) / (1 + s * x @ g)
        P -= s * np.outer(g, g) / (1 + s * x @ g)
        self.E[i, case] += (V - p) ** 2
        np.fill_diagonal(
            P, np.minimum(P.diagonal() + 0.02 * (1 + w**2) / (2 + self.E[i, case]), 1e3)
        )
        self.updates += 1
