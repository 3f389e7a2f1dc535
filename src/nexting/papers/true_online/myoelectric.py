"""Section 4.3 and Figure 4: the paper's protocol for a prosthetic arm, on another recording."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats, Ints
from nexting.data.names import listed
from nexting.errors import InputError
from nexting.features.sparse import Sparse
from nexting.features.tiles import TileCoder
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.true_online import CONVENTIONAL, METHODS, NEGLIGIBLE, TRUE_ONLINE, paper_grid
from nexting.prediction.targets import realised_returns
from nexting.sweeps.grid import Grid
from nexting.sweeps.intervals import margin
from nexting.sweeps.log_errors import Errors, Problem, log_errors
from nexting.sweeps.recording import Recording
from nexting.sweeps.runner import Runner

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
    def of(cls, recording: Recording) -> "Arm":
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


def reproduce(runner: Runner, quick: bool, arm: Arm) -> Reproduction:
    """Each method's mean absolute return error at the best α for each λ, over that at λ = 0."""
    grid = paper_grid(quick)
    errors = log_errors(runner, grid, arm, arm.problems)
    curves = []
    claims = []
    for problem, error in zip(arm.problems, errors, strict=True):
        best = at_best_alpha(grid, error)
        curves.append(best.assign(target=problem.name)[["target", *best.columns]])
        claims += [*dominance(problem.name, best), never_worse(problem.name, best, error)]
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


def never_worse(target: str, best: pd.DataFrame, errors: Errors) -> Claim:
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
