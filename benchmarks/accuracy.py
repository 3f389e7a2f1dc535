"""Our error on untidy real logs, beside other online learners: `python -m benchmarks.accuracy`.

Every figure is the mean absolute error against the realised return over that of persistence, on
the same rows, counted from the first. Without `NEXTING_TEST_DATA`, only the demo is used.
"""

import copy
import os
from collections import deque
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from river import linear_model, optim, preprocessing
from swifttd import SwiftTDBinaryFeatures  # type: ignore[import-untyped]

import nexting as nx
from benchmarks.recordings import RECORDINGS, Recording
from nexting.arrays import Bools, Floats
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions

PAPER_SIGNALS, PAPER_WEIGHTS, PAPER_ACTIVE = 5, 200_000, 9
LAGS = 3
LEARNERS = ("fast", "full")
RIVER_STEPS = (1e-4, 1e-3, 1e-2)


@dataclass(frozen=True)
class Case:
    """One prediction on one log. The baselines get `filled`, with missing values carried over."""

    frame: pd.DataFrame
    filled: pd.DataFrame
    starts: Bools
    target: str
    horizon: int
    episode: str | None

    @classmethod
    def of(cls, log: Recording) -> "Case":
        """A log's usual prediction."""
        frame = log.read()
        with open_log(frame, ReadOptions(episode=log.episode)) as rows:
            starts = np.concatenate([block.starts for block in rows.blocks()])
        filled = frame[list(rows.schema.signals)].ffill().bfill()
        filled = filled.loc[:, filled.nunique() > 1]
        return cls(frame, filled, starts, log.target, log.horizons[1], log.episode)

    def ratio(self, predicted: Floats) -> float:
        """The error over persistence's."""
        score = nx.score(self.frame[self.target], predicted, self.horizon, starts=self.starts)
        return np.nan if score.ratio is None else score.ratio


def ours(case: Case, learner: str) -> Floats:
    """`nexting.Predictor`, told nothing but the target and the horizon."""
    predictor = nx.Predictor(case.target, case.horizon, episode=case.episode, learner=learner)
    return np.asarray(predictor.run(case.frame).iloc[:, 0])


def paper_tiles(case: Case) -> tuple[nx.Sparse, Floats, float, float]:
    """The paper's features, its cumulant from 0 to 1, and the target's low end and span.

    It tiles five signals together: here the target and the four most correlated with it. Both they
    and their ranges come from the whole file, which no online learner could know.
    """
    closeness = case.filled.corrwith(case.filled[case.target]).abs()
    signals = case.filled[closeness.nlargest(PAPER_SIGNALS).index]
    low, span = signals.min(), signals.max() - signals.min()
    scaled = (signals - low) / span
    coder = nx.TileCoder([(0, 1)] * scaled.shape[1], tiles=10, tilings=8, size=PAPER_WEIGHTS)
    cumulants = scaled[case.target].to_numpy()
    return coder(scaled.to_numpy()), cumulants, low[case.target], span[case.target]


def paper(case: Case) -> Floats:
    """True online TD(0.9) with α = 0.3 over the active tiles."""
    features, cumulants, low, span = paper_tiles(case)
    td = nx.TrueOnlineTD(PAPER_WEIGHTS + 1, 0.3 / PAPER_ACTIVE, 1 - 1 / case.horizon, lam=0.9)
    return np.asarray(low + span * td.run(features, cumulants, starts=case.starts) / case.horizon)


def swift(case: Case) -> Floats:
    """The `swifttd` package on the paper's tiles. It has no episodes."""
    features, cumulants, low, span = paper_tiles(case)
    td = SwiftTDBinaryFeatures(
        PAPER_WEIGHTS + 1, 0.9, 1e-2, 1 - 1 / case.horizon, 1e-5, 0.1, 0.999, 1e-3, 1e-10
    )
    values = [td.step(x, c) for x, c in zip(features.indices.tolist(), cumulants, strict=True)]
    return np.asarray(low + span * np.array(values) / case.horizon)


def autoregression(case: Case, step: float) -> Floats:
    """River's linear regression on the inputs and the target's lags, taught two horizons late.

    It learns how far the weighted mean of those two horizons lies from the present value.
    """
    model = preprocessing.StandardScaler() | preprocessing.TargetStandardScaler(
        linear_model.LinearRegression(optim.SGD(step), intercept_lr=step)
    )
    signal, wait = case.filled[case.target], 2 * case.horizon
    weights = (1 - 1 / case.horizon) ** np.arange(wait)
    truth = np.convolve(signal, weights[::-1] / weights.sum(), "valid")[1:] - signal[:-wait].values
    lags = {f"lag {k}": signal.diff(k * case.horizon // LAGS).fillna(0) for k in range(1, LAGS + 1)}
    waiting: deque[dict[str, float]] = deque()
    changes = []
    for t, row in enumerate(case.filled.assign(**lags).to_dict("records")):
        if case.starts[t]:
            waiting.clear()
        if len(waiting) == wait:
            model.learn_one(waiting.popleft(), truth[t - wait])
        waiting.append({str(name): value for name, value in row.items()})
        changes.append(model.predict_one(waiting[-1]))
    return np.asarray(signal + changes)


def every_column(log: Recording, case: Case, learner: str) -> pd.DataFrame:
    """The ratio for each signal that moves, at each of the log's three horizons.

    It is measured while learning, and on the second half if learning stops at the middle.
    """
    moving = case.filled[1:].nunique() > 1  # A first row may be a placeholder.
    targets = [name for name in moving.index[moving] if name not in log.not_signals]
    late = slice(len(case.frame) // 2, None)
    predictor = nx.Predictor(targets, log.horizons, episode=log.episode, learner=learner)
    early = predictor.run(case.frame[: late.start])
    frozen = copy.deepcopy(predictor).run(case.frame[late], learn=False)
    learning = pd.concat([early, predictor.run(case.frame[late])])
    ratios = {}
    for target, horizon in product(targets, log.horizons):
        name = f"{target}@{horizon}"
        signal = case.frame[target]
        ratios[f"{log.name}: {name}"] = {
            "learning": nx.score(signal, learning[name], horizon, starts=case.starts).ratio,
            "frozen": nx.score(signal[late], frozen[name], horizon, starts=case.starts[late]).ratio,
        }
    return pd.DataFrame(ratios, dtype=float).T


def main() -> None:
    """Print the comparison, and the summary over every column."""
    logs = [log for log in RECORDINGS if os.environ.get("NEXTING_TEST_DATA") or not log.path]
    cases = [Case.of(log) for log in logs]
    print(f"{'':<44}{'paper':>9}{'SwiftTD':>9}{'River':>9}{'fast':>9}{'full':>9}")
    for log, case in zip(logs, cases, strict=True):
        river = min(case.ratio(autoregression(case, step)) for step in RIVER_STEPS)
        ratios = [case.ratio(paper(case)), case.ratio(swift(case)), river]
        ratios += [case.ratio(ours(case, learner)) for learner in LEARNERS]
        name = f"{log.name}, {case.target}, {case.horizon}"
        print(f"{name:<44}" + "".join(f"{ratio:>9.3f}" for ratio in ratios), flush=True)
    for learner in LEARNERS:
        every = pd.concat([every_column(*pair, learner) for pair in zip(logs, cases, strict=True)])
        for use, bound in (("learning", 1.025), ("frozen", 1.1)):
            own = every[use].dropna()
            print(f"\n{learner}, {use}: {len(own)} cases, median {own.median():.3f}")
            print(f"{(own > bound).sum()} are above {bound}. The worst:")
            print(own.nlargest(5).to_string(float_format="%.3f"), flush=True)


if __name__ == "__main__":
    main()
