"""The experiments of van Seijen, Mahmood, Pilarski and Sutton (2015).

"An Empirical Evaluation of True Online TD(λ)" compares the three methods named here.
https://arxiv.org/abs/1507.00353
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from nexting import worlds
from nexting.arrays import Bools, Floats, Ints
from nexting.data.names import listed
from nexting.errors import InputError
from nexting.features.sparse import Sparse
from nexting.features.tiles import TileCoder
from nexting.learners.conventional import AccumulatingTD
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.true_online import TrueOnlineTD
from nexting.papers.claims import Claim, Reproduction
from nexting.prediction.targets import realised_returns
from nexting.sweeps.grid import Bank, Grid, margin
from nexting.sweeps.logs import Errors, Problem, WholeLog, log_errors
from nexting.sweeps.runner import Runner
from nexting.sweeps.worlds import Study, world_errors
from nexting.worlds import random_process
from nexting.worlds.reward_process import REPRESENTATIONS

ACCUMULATING = "accumulating"
REPLACING = "replacing"
TRUE_ONLINE = "true-online"
CONVENTIONAL = (ACCUMULATING, REPLACING)
METHODS = (*CONVENTIONAL, TRUE_ONLINE)

# From 0.001 in five steps a decade, and then from 0.1 to 2 in steps of 0.1.
ALPHAS = np.r_[10 ** (np.arange(-15, -5) / 5), np.arange(1, 21) / 10]
# From 0 to 0.9 in steps of 0.1, and then to 1 in steps of 0.01.
LAMS = np.r_[np.arange(10) / 10, np.arange(91, 101) / 100]

NEGLIGIBLE = 0.005
"""Normalised errors that differ by less than this count as a tie."""


def paper_grid(quick: bool) -> Grid:
    """The three methods at the authors' 30 α and 20 λ, or at every third of each."""
    stride = 3 if quick else 1
    return Grid(METHODS, ALPHAS[::stride], LAMS[::stride])


# Section 4.1 and Figure 2: an example that is hard for each kind of conventional trace

# The two-state example's values are 2 and 0. The best weight is 1, and TD(0) converges to 2.
LEAST_SQUARES_ERROR = 1.0
TD0_ERROR = 2**0.5

_EXACT = 1e-9  # The largest error that counts as none
_NEAR = 0.02  # A relative tolerance. A constant α of 0.01 misses √2 by about half of it.


@dataclass(frozen=True)
class _BankRuns:
    """Runs of `episodes` episodes each. `steps` transitions must be enough for one run."""

    world: worlds.RewardProcess
    bank: Bank
    runs: int
    episodes: int
    steps: int

    def __str__(self) -> str:
        return str(self.bank)


def one_state(runner: Runner, quick: bool) -> Reproduction:
    """The RMS error at the end of each of the first ten episodes, against α at λ = 1."""
    grid = Grid(METHODS, np.r_[np.arange(1, 20) / 100, np.arange(4, 41) / 20], 1)
    runs = 200 if quick else 1000
    # Ten episodes take 100 steps on average, and over 1,000 once in 1e31 runs.
    errors = _by_episode(runner, grid, worlds.one_state(), runs, episodes=10, steps=1000)
    table = grid.table().assign(
        error=errors.mean(axis=(0, 1)),
        margin=margin(errors.mean(axis=1)),
        worst=errors.max(axis=(0, 1)),
    )
    at_one = table[table["alpha"] == 1].set_index("learner")
    lowest = table[table["learner"] == ACCUMULATING].sort_values("error").iloc[0]
    claims = [
        Claim(
            f"One state, α = 1: {name} is exact from the first episode on (within {_EXACT:g})",
            "error 0",
            f"at most {at_one['worst'][name]:.2g} in {runs:,} runs",
            bool(at_one["worst"][name] <= _EXACT),
        )
        for name in (TRUE_ONLINE, REPLACING)
    ]
    claims += [
        Claim(
            "One state, α = 1: accumulating diverges (mean error over ten episodes above 1,000)",
            "diverges",
            f"{at_one['error'][ACCUMULATING]:.3g} over {runs:,} runs",
            bool(at_one["error"][ACCUMULATING] > 1000),
        ),
        Claim(
            "One state: accumulating is not exact at any α (mean error above 0.01)",
            "never reaches 0",
            f"{lowest['error']:.3f} at best, with α = {lowest['alpha']:g}",
            bool(lowest["error"] > 0.01),
        ),
    ]
    return Reproduction({"one-state": table}, claims)


def two_state(runner: Runner, quick: bool) -> Reproduction:
    """The RMS error after convergence, against λ at α = 0.01. Nothing here is random."""
    grid = Grid(METHODS, 0.01, np.arange(21) / 20)
    episodes = 1000 if quick else 5000
    errors = _by_episode(runner, grid, worlds.two_state(), 1, episodes, steps=2 * episodes)
    table = grid.table().assign(error=errors[0, -1])
    curves = table.pivot_table(index="lam", columns="learner", values="error")
    claims = [_approaches_least_squares(name, curves[name]) for name in (TRUE_ONLINE, ACCUMULATING)]
    replacing = curves[REPLACING]
    stays = Claim(
        f"Two states: replacing stays at TD(0)'s error of √2 for every λ (within {_NEAR:.0%})",
        "λ has no effect",
        f"from {replacing.min():.4f} to {replacing.max():.4f}",
        bool(np.allclose(replacing, TD0_ERROR, rtol=_NEAR, atol=0)),
    )
    return Reproduction({"two-state": table}, [*claims, stays])


def _approaches_least_squares(name: str, curve: "pd.Series[float]") -> Claim:
    first = curve.iloc[0]
    last = curve.iloc[-1]
    return Claim(
        f"Two states: as λ goes from 0 to 1, {name} goes from TD(0)'s error of √2 "
        f"to the least-squares error of 1 (within {_NEAR:.0%})",
        "least squares at λ = 1",
        f"{first:.4f} at λ = 0, {last:.4f} at λ = 1",
        bool(np.allclose([first, last], [TD0_ERROR, LEAST_SQUARES_ERROR], rtol=_NEAR, atol=0)),
    )


def _by_episode(
    runner: Runner, grid: Grid, world: worlds.RewardProcess, runs: int, episodes: int, steps: int
) -> Floats:
    """The RMS error over states at the end of each episode, as [run, episode, setting]."""
    banks = grid.banks(n_alphas=len(grid.alpha), n_lams=len(grid.lam))
    tasks = [_BankRuns(world, bank, runs, episodes, steps) for bank in banks]
    return np.concatenate(runner.map(_errors, tasks), axis=2)


def _errors(task: _BankRuns) -> Floats:
    world = task.world
    states = world.features
    values = world.values[:, None]
    bank = task.bank.build(states.shape[1], world.gamma)
    errors = []
    for run in range(task.runs):
        visited, features, rewards, starts = world.sample(task.steps, seed=run)
        is_terminal = visited == len(states)
        ends = np.flatnonzero(is_terminal)[: task.episodes]
        rows = slice(ends[-1] + 1)
        bank.weights = np.zeros(states.shape[1])
        learned = bank.run(features[rows], rewards[rows], starts=starts[rows], probes=states).probes
        errors.append(np.sqrt(np.mean((learned[ends] - values) ** 2, axis=1)))
    return np.array(errors)


# Section 4.2 and Figure 3: random reward processes, each method at its best α and λ

PROCESSES = {(10, 3, 0.1): 100, (100, 10, 0.1): 1000, (100, 3, 0): 1000}  # (k, b, σ): steps
RUNS = 50  # on each process
DRAWS = 10  # processes of each shape

_CELL = ["process", "features"]


def random_mrp(runner: Runner, quick: bool) -> Reproduction:
    """Repeat the paper's study on several drawn processes, since the results depend on the draw."""
    grid = paper_grid(quick)
    runs = 10 if quick else RUNS
    draws = 3 if quick else DRAWS
    cases = list(product(PROCESSES, REPRESENTATIONS, range(draws)))
    errors = world_errors(runner, grid, [study(*case, runs) for case in cases])
    # Bonferroni's correction: the chance of any false alarm, among all comparisons, is 5%.
    level = 1 - 0.05 / (len(cases) * len(CONVENTIONAL))
    best = pd.DataFrame(
        {"process": str(shape), "features": features, "draw": draw, **row}
        for (shape, features, draw), error in zip(cases, errors, strict=True)
        for row in at_best(grid, error, level)
    )
    cells = _over_draws(best)
    claims = [
        _same_without_traces(grid, errors),
        never_worse_on_processes(
            best, "on any drawn process (paired runs, 95% over all comparisons together)"
        ),
        never_worse_on_processes(cells, "on average (paired over the drawn processes, 95%)"),
        _often_better(cells, best),
        _more_stable(best),
    ]
    note = f"{len(grid):,} settings, {runs} runs, and {draws} drawn processes of each shape."
    if quick:
        note += " That is too few to tell close methods apart; leave out --quick."
    return Reproduction({"random-mrp": cells, "random-mrp-draws": best}, claims, (note,))


def study(shape: tuple[int, int, float], features: str, draw: int, runs: int) -> Study:
    """Runs on one drawn process, of the length that the paper gives its shape."""
    return Study(random_process(*shape, features=features, seed=draw), PROCESSES[shape], runs, draw)


def at_best(grid: Grid, errors: Floats, level: float) -> Iterator[dict[str, object]]:
    """A row for each method at its best setting. `errors` is [run, setting].

    `normalised` is the method's error divided by the best error at λ = 0. `lead` is how much lower
    true online's is on the same runs, and `lead_margin` is half the width of its interval.
    """
    table = grid.table().assign(error=errors.mean(axis=0))
    without_traces = table["error"][table["lam"] == 0].min()
    places = table.groupby("learner")["error"].idxmin()
    for name in METHODS:
        leads = (errors[:, places[name]] - errors[:, places[TRUE_ONLINE]]) / without_traces
        yield {
            **table.loc[places[name]],
            "normalised": table["error"][places[name]] / without_traces,
            "lead": leads.mean(),
            "lead_margin": float(margin(leads, level)),
            "diverged_share": table["error"][table["learner"] == name].isna().mean(),
        }


def _over_draws(best: pd.DataFrame) -> pd.DataFrame:
    """Means over the drawn processes, with the margins of their 95% intervals."""

    def spread(values: "pd.Series[float]") -> float:
        return float(margin(values.to_numpy()))

    cells = best.groupby([*_CELL, "learner"], sort=False, as_index=False)
    return cells.agg(
        normalised=("normalised", "mean"),
        margin=("normalised", spread),
        lead=("lead", "mean"),
        lead_margin=("lead", spread),
    )


def _same_without_traces(grid: Grid, errors: list[Floats]) -> Claim:
    at_zero = np.reshape(errors, (-1, *grid.shape))[..., 0]
    gap = np.nanmax(abs(at_zero / at_zero[:, :1] - 1))
    return Claim(
        "Random processes: the three methods agree at λ = 0 (within 1e-9, in every run)",
        "the same algorithm",
        f"errors differ by at most {gap:.1g} of their size",
        bool(gap <= 1e-9),
    )


def never_worse_on_processes(results: pd.DataFrame, how: str) -> Claim:
    """Judge each row's `lead`. It is a loss if it is negative beyond its margin."""
    others = results[results["learner"] != TRUE_ONLINE]
    behind = others[others["lead"] < -NEGLIGIBLE].sort_values("lead")
    losses = int((-behind["lead"] > behind["lead_margin"]).sum())
    measured = f"behind in {len(behind)} of {len(others)} comparisons"
    if len(behind):
        worst = behind.iloc[0]
        measured += (
            f", most by {-worst['lead']:.3f} (to {worst['learner']} on {worst['process']} "
            f"{worst['features']}); beyond chance in {losses}"
        )
    claim = f"Random processes: true online is never worse, by more than {NEGLIGIBLE}, {how}"
    return Claim(claim, "never worse", measured, not losses)


def _often_better(cells: pd.DataFrame, best: pd.DataFrame) -> Claim:
    wins = _wins(cells, _CELL)
    by_draw = _wins(best, ["draw", *_CELL]).groupby("draw").sum()
    return Claim(
        "Random processes: true online beats both other methods in at least 5 of the 9 cells "
        f"(paired over the drawn processes, 95%, by more than {NEGLIGIBLE})",
        "5 of 9",
        f"{wins.sum()} of {len(wins)}; on a single draw, {by_draw.min()} to {by_draw.max()}",
        bool(wins.sum() >= 5),
    )


def _wins(results: pd.DataFrame, by: list[str]) -> "pd.Series[bool]":
    others = results[results["learner"] != TRUE_ONLINE]
    ahead = others["lead"] > others["lead_margin"].clip(lower=NEGLIGIBLE)
    return others.assign(ahead=ahead).groupby(by)["ahead"].all()


def _more_stable(best: pd.DataFrame) -> Claim:
    shares = best.groupby("learner")["diverged_share"].mean()
    return Claim(
        "Random processes: true online diverges at fewer settings of the grid than accumulating",
        "more stable with respect to α",
        ", ".join(f"{name} {shares[name]:.0%}" for name in METHODS),
        bool(shares[TRUE_ONLINE] < shares[ACCUMULATING]),
    )


# Section 4.3 and Figure 4: the paper's protocol for a prosthetic arm, on another recording

GAMMA = 0.97


def arm_tiles(n_signals: int) -> TileCoder:
    """Ten bins a signal and eight tilings, hashed into 200,000 features; and a bias."""
    return TileCoder([(0, 1)] * n_signals, tiles=10, tilings=8, size=200_000)


@dataclass(frozen=True)
class Arm:
    """A recording, coded as in the paper: each row's active tiles, and what to predict."""

    signals: list[str]
    problems: list[Problem]
    indices: Ints  # [row, active tile]
    n_features: int
    n_active: int

    @classmethod
    def of(cls, recording: WholeLog) -> "Arm":
        """Only the tiles that ever occur are numbered, which changes no prediction."""
        problems = [
            _problem(str(p.target), signal, recording.starts) for p, signal in recording.targets
        ]
        hashed = arm_tiles(len(recording.input_names))(_scaled(recording.inputs)).indices
        occurring, indices = np.unique(hashed.ravel(), return_inverse=True)
        tiles = indices.reshape(hashed.shape)
        return cls(recording.input_names, problems, tiles, len(occurring), hashed.shape[1])

    def reader(self) -> Callable[[slice], Sparse]:
        """A function from a span of rows to their tiles."""
        return Sparse(self.indices).__getitem__


def myoelectric(runner: Runner, quick: bool, arm: Arm) -> Reproduction:
    """Each method's mean absolute return error at the best α for each λ, over that at λ = 0."""
    grid = paper_grid(quick)
    errors = log_errors(runner, grid, arm, arm.problems)
    curves = []
    claims = []
    for problem, error in zip(arm.problems, errors, strict=True):
        best = at_best_alpha(grid, error)
        curves.append(best.assign(target=problem.name)[["target", *best.columns]])
        claims += [*dominance(problem.name, best), never_worse_on_arm(problem.name, best, error)]
    note = (
        "This is the paper's protocol, but not the paper's recording, which is not public. "
        f"It ran on {len(arm.indices):,} rows of {listed(arm.signals)}; "
        "the paper had 58,000 rows of five signals."
    )
    return Reproduction({"myoelectric": pd.concat(curves, ignore_index=True)}, claims, (note,))


def _scaled(values: Floats) -> Floats:
    """Scale to the range from 0 to 1. A missing value is replaced by the one before it."""
    held = pd.DataFrame(values).ffill().bfill().fillna(0).to_numpy()
    low = held.min(axis=0)
    span = np.ptp(held, axis=0)
    return np.asarray((held - low) / np.where(span > 0, span, 1))


def _problem(name: str, signal: Floats, starts: Bools) -> Problem:
    """The discounted sum of the scaled signal."""
    scaled = _scaled(signal)[:, 0]
    observed = ~np.isnan(signal)
    if not scaled.any():
        raise InputError(f"column {name!r} never changes; choose another target")
    means, _ = realised_returns(np.where(observed, scaled, np.nan), GAMMA, starts)
    return Problem(name, GAMMA, scaled, starts, observed, means / (1 - GAMMA))


def at_best_alpha(grid: Grid, errors: Errors) -> pd.DataFrame:
    """A row for each method and λ, indexed by its place in the grid."""
    table = grid.table().assign(error=errors.overall).dropna()
    best = table.loc[table.groupby(["learner", "lam"])["error"].idxmin()].sort_index()
    normalised = best["error"] / best["error"][best["lam"] == 0].min()
    return best.assign(normalised=normalised).sort_values(["learner", "lam"])


def dominance(target: str, best: pd.DataFrame) -> Iterator[Claim]:
    """Whether true online's curve lies below each of the others."""
    curves = best[best["lam"] > 0].pivot_table(index="lam", columns="learner", values="normalised")
    curves = curves.reindex(columns=list(METHODS)).fillna(np.inf)  # Diverged at every α.
    for other in CONVENTIONAL:
        lead = curves[other] - curves[TRUE_ONLINE]
        yield Claim(
            f"Myoelectric, {target}: true online's error is below {other}'s at every λ > 0, "
            "each at its best α",
            "dominates, on its own recording",
            f"below at {(lead > 0).sum()} of {len(lead)}; "
            f"its lead runs from {lead.min():+.3f} to {lead.max():+.3f}",
            bool((lead > 0).all()),
        )


def never_worse_on_arm(target: str, best: pd.DataFrame, errors: Errors) -> Claim:
    """Compare each method's best error. The intervals are paired over the segments."""
    places = best.groupby("learner")["error"].idxmin()
    scores = {name: best["normalised"][places[name]] for name in METHODS}
    segments = errors.by_segment / best["error"][best["lam"] == 0].min()
    figures = [f"{TRUE_ONLINE} {scores[TRUE_ONLINE]:.3f}"]
    for other in CONVENTIONAL:
        spread = margin(segments[:, places[other]] - segments[:, places[TRUE_ONLINE]])
        lead = scores[other] - scores[TRUE_ONLINE]
        figures.append(f"{other} {scores[other]:.3f} (lead {lead:+.3f} ± {spread:.3f})")
    return Claim(
        f"Myoelectric, {target}: at the best α and λ, true online is never worse, by more than "
        f"{NEGLIGIBLE} (± is a 95% interval, paired over {len(segments)} segments)",
        "never worse",
        ", ".join(figures),
        bool(scores[TRUE_ONLINE] <= min(scores.values()) + NEGLIGIBLE),
    )


# Section 3.2: the time and memory of true online TD(λ) over those of accumulating traces

_DENSE_FEATURES = 1000
_TIME_ALLOWED = {"sparse": 1.25, "dense": 2.0}  # times that of accumulating traces


class _TimedStream(NamedTuple):
    """A stream with n features, of which m are active."""

    features: str
    n: int
    m: int
    rows: Sparse | Floats
    cumulants: Floats

    def learner(self, kind: type[LazyLearner]) -> LazyLearner:
        return kind(self.n, alpha=0.1 / self.m, gamma=GAMMA, lam=0.9)


def cost(_: Runner, quick: bool) -> Reproduction:
    """Measure on this thread, whatever the executor, so that all timings come from one machine."""
    repeats = 7 if quick else 51
    table = pd.DataFrame([_measure(work, repeats) for work in (_sparse(), _dense())])
    claims = [
        Claim(
            f"Cost, {row['features']} features: true online takes at most "
            f"{_TIME_ALLOWED[row['features']]:g} times accumulating's time",
            f"{row['operations_ratio']:.2f} times the operations",
            f"{row['time_ratio']:.2f} times: {row['true_online_ns']:.0f} ns a step "
            f"against {row['accumulating_ns']:.0f}",
            row["time_ratio"] <= _TIME_ALLOWED[row["features"]],
        )
        for row in table.to_dict("records")
    ]
    memory = Claim(
        "Cost: true online needs the same memory as accumulating (within 1%)",
        "the same",
        ", ".join(f"{row.memory_ratio:.3f} times if {row.features}" for row in table.itertuples()),
        bool(np.allclose(table["memory_ratio"], 1, rtol=0, atol=0.01)),
    )
    note = (
        "Timings depend on the machine and its load. Here both methods make the same passes "
        "over the active features, so their costs differ by less than the paper's counts do."
    )
    return Reproduction({"cost": table}, [*claims, memory], (note,))


def _sparse() -> _TimedStream:
    """The arm's tiles, over smooth signals."""
    signals = (1 + np.sin(np.outer(np.arange(50_000), np.sqrt([2, 3, 5, 7, 11]) / 100))) / 2
    tiles = arm_tiles(signals.shape[1])
    rows = tiles(signals)
    return _TimedStream(
        "sparse", tiles.n_features, rows.indices.shape[1], rows, signals[:, 0].copy()
    )


def _dense() -> _TimedStream:
    rows = np.random.default_rng(0).standard_normal((2000, _DENSE_FEATURES))
    return _TimedStream("dense", _DENSE_FEATURES, _DENSE_FEATURES, rows, rows[:, 0].copy())


def _measure(work: _TimedStream, repeats: int) -> dict[str, object]:
    """Time the two methods alternately, so that a busy machine slows both alike."""
    _step_time(work, AccumulatingTD)  # The first calls include compiling.
    _step_time(work, TrueOnlineTD)
    accumulating_ns = np.empty(repeats)
    true_online_ns = np.empty(repeats)
    for repeat in range(repeats):
        accumulating_ns[repeat] = _step_time(work, AccumulatingTD)
        true_online_ns[repeat] = _step_time(work, TrueOnlineTD)
    low, median, high = np.quantile(true_online_ns / accumulating_ns, [0.25, 0.5, 0.75])
    accumulating_bytes = _peak_bytes(work, AccumulatingTD)
    true_online_bytes = _peak_bytes(work, TrueOnlineTD)
    accumulating_operations = 3 * work.n + 5 * work.m  # As the paper counts them
    true_online_operations = 3 * work.n + 11 * work.m
    return {
        "features": work.features,
        "n": work.n,
        "m": work.m,
        "accumulating_operations": accumulating_operations,
        "true_online_operations": true_online_operations,
        "operations_ratio": true_online_operations / accumulating_operations,
        "accumulating_ns": np.median(accumulating_ns),
        "true_online_ns": np.median(true_online_ns),
        "time_ratio": median,
        "time_ratio_low": low,
        "time_ratio_high": high,
        "accumulating_bytes": accumulating_bytes,
        "true_online_bytes": true_online_bytes,
        "memory_ratio": true_online_bytes / accumulating_bytes,
    }


def _step_time(work: _TimedStream, kind: type[LazyLearner]) -> float:
    learner = work.learner(kind)
    began = time.perf_counter_ns()
    learner.run(work.rows, work.cumulants)
    return (time.perf_counter_ns() - began) / len(work.cumulants)


def _peak_bytes(work: _TimedStream, kind: type[LazyLearner]) -> int:
    """NumPy reports its arrays to `tracemalloc`, and kernels allocate nothing."""
    tracemalloc.start()
    try:
        work.learner(kind).run(work.rows, work.cumulants)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
