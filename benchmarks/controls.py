"""Plans and estimates: `python -m benchmarks.controls`.

The plant is x ← x + (2u[t − 9] + d − x)/15, with a slow disturbance d and sensor noise of 0.02.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import timing
from benchmarks.series import data_folder, show
from nexting.arrays import Floats

PATH = 20
LEARNED_ROWS = 3000
NOISE = 0.02
TRUE_EFFECT = 2 * (1 - (14 / 15) ** (PATH - 9))  # of adding 1 to a plan, on its last row
_PERSISTENCE_OF_D = 0.995
_LAGS = (0, 1, 2, 4, 8, 16, 32)
_TRIAL_ROWS = 2000


def plant(
    policy: str,
    seed: int,
    n_rows: int = LEARNED_ROWS,
    drift: float = 0.01,
    logs_cause: bool = False,
) -> pd.DataFrame:
    """A log of `y` and `u`.

    Args:
        drift: The spread of d's steps, and a tenth of its own spread.
        logs_cause: Add the column that the control followed: the set point, or else d.
    """
    rng = np.random.default_rng(seed)
    y, u, cause = np.zeros((3, n_rows))
    x = d = integral = wanted = chosen = 0.0
    for t in range(n_rows):
        y[t] = x + NOISE * rng.normal()
        if policy in ("random steps", "feedforward") and rng.random() < 0.08:
            chosen = rng.uniform(-1, 1)
        if policy == "PI":
            wanted = rng.uniform(-1, 1) if rng.random() < 0.01 else wanted
            integral += 0.02 * (wanted - y[t])
            chosen = 0.3 * (wanted - y[t]) + integral
        if policy == "thermostat" and abs(y[t] - 1) > 0.1:
            chosen = float(y[t] < 1)
        u[t] = {"proportional": -0.4 * y[t], "feedforward": 0.3 * chosen - d}.get(policy, chosen)
        cause[t] = wanted if policy == "PI" else d
        d = _PERSISTENCE_OF_D * d + drift * rng.normal()
        x += (2 * (u[t - 9] if t >= 9 else 0) + d - x) / 15
    return pd.DataFrame({"y": y, "u": u} | ({"cause": cause} if logs_cause else {}))


def learned(log: pd.DataFrame, path: int = PATH) -> nx.Predictor:
    """A model of the log's first rows."""
    model = nx.Predictor("y", path=path, controls="u", interval=0.9)
    model.run(log[:LEARNED_ROWS])
    return model


def forecasts(log: pd.DataFrame, apart: int) -> Iterator[tuple[int, pd.DataFrame, pd.DataFrame]]:
    """From later rows, a frozen model's paths with the controls that came, and with no plan."""
    model = learned(log)
    for t in range(LEARNED_ROWS, len(log) - PATH, apart):
        yield t, model.forecast(log[["u"]][t : t + PATH]), model.forecast()
        model.run(log[t : t + apart], learn=False)


def along_the_path(log: pd.DataFrame, drift: float | None = None) -> dict[str, float]:
    """Errors on the last step over persistence's, and the least and greatest coverage of a step."""
    y = log["y"].to_numpy()
    firsts, planned, usual = zip(*forecasts(log, apart=7), strict=True)
    truth = np.array([y[t : t + PATH] for t in firsts])
    origins = np.array(firsts) - 1

    def ratio(last: Floats) -> float:
        return float(np.abs(last - truth[:, -1]).mean() / np.abs(y[origins] - truth[:, -1]).mean())

    paths = np.array(planned)
    coverage = ((paths[..., 1] <= truth) & (truth <= paths[..., 2])).mean(axis=0)
    return {
        "no plan": ratio(np.array(usual)[:, -1, 0]),
        "with the plan": ratio(paths[:, -1, 0]),
        "true equations": np.nan if drift is None else ratio(kalman(log, drift)[origins]),
        "least coverage": coverage.min(),
        "greatest coverage": coverage.max(),
    }


def kalman(log: pd.DataFrame, drift: float) -> Floats:
    """The best possible prediction of the plant, `PATH` rows after each row."""
    A = np.array([[14 / 15, _PERSISTENCE_OF_D / 15], [0, _PERSISTENCE_OF_D]])
    noise = drift * np.array([1 / 15, 1])
    pushes = np.pad(2 * log["u"].to_numpy() / 15, (9, PATH))
    state = np.zeros(2)
    P = np.zeros((2, 2))
    whole_path = np.linalg.matrix_power(A, PATH)[0]
    fading = (14 / 15) ** np.arange(PATH)[::-1]
    predicted = np.empty(len(log))
    for t, y in enumerate(log["y"]):
        gain = P[0] / (P[0, 0] + NOISE**2)
        state += gain * (y - state[0])
        predicted[t] = whole_path @ state + fading @ pushes[t : t + PATH]
        state = A @ state + [pushes[t], 0]
        P = A @ (P - np.outer(gain, P[0])) @ A.T + np.outer(noise, noise)
    return predicted


def effect(policy: str, seed: int) -> float:
    """The predicted response to adding 0.2 to the controls that came, over the true one."""
    is_fed_forward = policy == "feedforward"
    log = plant(policy, seed, LEARNED_ROWS + PATH, 0.1 if is_fed_forward else 0.01, is_fed_forward)
    plan = log[["u"]][LEARNED_ROWS:].to_numpy()
    paths = learned(log).what_if(log.iloc[LEARNED_ROWS], [plan, plan + 0.2])
    return float(paths[1, -1, 0] - paths[0, -1, 0]) / (0.2 * TRUE_EFFECT)


class TrueEquations:
    """Stands in for a predictor of the pendulum."""

    def what_if(self, row: dict[str, float], plans: Floats) -> Floats:
        """As `Predictor.what_if`."""
        angle = np.full(len(plans), np.arctan2(row["sin"], row["cos"]))
        speed = np.full(len(plans), row["speed"])
        path = []
        for torque in plans[:, :, 0].T:
            speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
            angle = angle + 0.05 * speed
            path.append([np.cos(angle), np.sin(angle), speed])
        return np.transpose(path, (2, 0, 1))

    def start(self) -> None:
        """It has no memory."""

    def step(self, row: dict[str, float], learn: bool) -> None:
        """It learns nothing."""


def pendulum() -> None:
    """Returns of frozen models, and the time of `what_if`."""
    from examples import pendulum as example

    def mean_return(model: object) -> float:
        episodes = range(100, 108)
        return float(np.mean([example.swing_up(model, s, learn=False) for s in episodes]))  # type: ignore[arg-type]

    returns = {f"learned, log {seed}": mean_return(example.explore(seed)) for seed in range(5)}
    returns["true equations"] = mean_return(TrueEquations())
    show("Pendulum-v1, 8 episodes", pd.DataFrame({"mean return": returns}))

    model = example.explore(0)
    log = plant("random steps", 0, 30_000).to_dict("records")
    plans = np.random.default_rng(0).uniform(-2, 2, (64, 15, 1))
    ask = partial(model.what_if, {"cos": 0.6, "sin": 0.8, "speed": 1.0}, plans)
    full = nx.Predictor("y", ahead=15)
    rows = iter(log)
    step = repeated(lambda: full.step(next(rows)), 3000)
    print()
    race = timing.race(step, repeated(ask, 100), units=(3000, 100))
    timing.report("One step of full, against what_if of 64 × 15 × 3", race, "call")


def repeated(work: Callable[[], object], times: int) -> Callable[[], object]:
    """The same work, many times."""
    return lambda: [work() for _ in range(times)]


def grip() -> dict[str, float]:
    """Mean absolute errors on each trial's second half, where force is taken away."""
    log = pd.read_csv(data_folder() / "grip" / "grip_emg_40hz.csv.gz")
    is_late = np.arange(len(log)) % _TRIAL_ROWS >= _TRIAL_ROWS // 2
    given = log.assign(force=log["force"].mask(is_late))
    trials = [trial.drop(columns="trial") for _, trial in given.groupby("trial")]
    estimates = {
        "one model": nx.Predictor(estimates="force", episode="trial").run(given),
        "a model for each trial": [nx.Predictor(estimates="force").run(t) for t in trials],
        "the first half's mean": given.groupby("trial")["force"].transform("mean"),
    }
    for penalty in (1, 100, 1000):
        estimates[f"ridge for each trial, penalty {penalty}"] = [ridge(t, penalty) for t in trials]
    return {
        name: float(np.abs(np.ravel(found) - log["force"])[is_late].mean())
        for name, found in estimates.items()
    }


def ridge(trial: pd.DataFrame, penalty: float) -> Floats:
    """Fitted to all of the first half, on standardised lags of the EMG."""
    emg = trial.drop(columns="force")
    X = np.hstack([emg.shift(lag).bfill() for lag in _LAGS])
    y = trial["force"].dropna().to_numpy()
    X = (X - X[: len(y)].mean(axis=0)) / X[: len(y)].std(axis=0)
    seen = X[: len(y)]
    weights = np.linalg.solve(seen.T @ seen + penalty * np.eye(X.shape[1]), seen.T @ y)
    return np.asarray(X @ weights + y.mean())


def main() -> None:
    """Print the tables. It takes about a minute."""
    paths = {
        f"{policy}, drift {drift}": along_the_path(plant(policy, 0, 12_000, drift), drift)
        for policy in ("random steps", "PI", "thermostat")
        for drift in (0.003, 0.01)
    }
    show(f"{PATH} rows ahead", pd.DataFrame(paths).T)
    policies = "PI", "thermostat", "feedforward"
    effects = {policy: [effect(policy, seed) for seed in range(10)] for policy in policies}
    show(
        "Effect over the true one, ten logs", pd.DataFrame(effects).agg(["min", "median", "max"]).T
    )
    pendulum()
    silverbox = pd.read_csv(data_folder() / "forecasting" / "silverbox.csv")
    errors = along_the_path(silverbox.set_axis(["y", "u"], axis=1))
    show(f"{PATH} rows ahead", pd.DataFrame({"silverbox": errors}).T)
    show("Force from EMG", pd.DataFrame({"error": grip()}))


if __name__ == "__main__":
    main()
