"""A grid of learners × α × λ, the banks that it runs as, and the table of its errors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.errors import InputError, unknown
from nexting.learners import LEARNERS, WITH_ALPHA
from nexting.learners.base import Learner

MAX_SETTINGS = 100_000

DIVERGED_RATIO = 1e3
"""A setting counts as diverged if its error is this many times that of zero weights."""


@dataclass(frozen=True)
class Bank:
    """Settings of one learner that run together."""

    learner: str
    alpha: Floats  # [setting]
    lam: Floats  # [setting]
    places: Ints  # [setting]: its row in the grid

    def build(self, n_features: int, gamma: float, n_active: int = 1) -> Learner:
        """A learner with one prediction for each setting. The step sizes are α / `n_active`."""
        kind: Any = LEARNERS[self.learner]
        rates = {"alpha": self.alpha / n_active, "gamma": gamma, "lam": self.lam}
        learner: Learner = kind(n_features, **rates, on_divergence="mark")
        return learner

    def __str__(self) -> str:
        return f"{self.learner} with alpha {_span(self.alpha)} and lam {_span(self.lam)}"


class Grid:
    """Every combination of learner, α and λ. From row to row, λ changes fastest, and then α."""

    def __init__(self, learners: str | Iterable[str], alpha: ArrayLike, lam: ArrayLike) -> None:
        self.learners = _checked_learners(learners)
        self.alpha = _checked_axis("alpha", alpha, np.inf)
        self.lam = _checked_axis("lam", lam, 1)
        self.shape = len(self.learners), len(self.alpha), len(self.lam)
        if len(self) > MAX_SETTINGS:
            raise InputError(
                f"{len(self):,} settings is past the limit of {MAX_SETTINGS:,}; use a coarser grid"
            )
        for name in self.learners:  # A learner may have narrower limits of its own.
            bank = Bank(name, self.alpha.min(keepdims=True), self.lam[:1], places=np.arange(1))
            try:
                bank.build(n_features=1, gamma=0)
            except InputError as error:
                raise InputError(f"{name} cannot take the least alpha: {error}") from error

    def __len__(self) -> int:
        return int(np.prod(self.shape))

    def table(self) -> pd.DataFrame:
        """One row for each setting."""
        axes = [self.learners, self.alpha.tolist(), self.lam.tolist()]
        rows = pd.MultiIndex.from_product(axes, names=["learner", "alpha", "lam"])
        return rows.to_frame(index=False)

    def error_table(self, measure: str, errors: Floats, samples: Floats) -> pd.DataFrame:
        """`errors` is [setting]. Its intervals come from `samples`, which is [sample, setting]."""
        half = margin(samples)
        bounds = {f"{measure}_low": np.maximum(errors - half, 0), f"{measure}_high": errors + half}
        return self.table().assign(**{measure: errors}, diverged=np.isnan(errors), **bounds)

    def banks(self, n_alphas: int, n_lams: int) -> Iterator[Bank]:
        """Cut the grid into banks of at most `n_alphas` × `n_lams` settings."""
        all_places = np.arange(len(self)).reshape(self.shape)
        for learner, plane in zip(self.learners, all_places, strict=True):
            for a in range(0, len(self.alpha), n_alphas):
                for b in range(0, len(self.lam), n_lams):
                    # A learner orders its bank by λ, and is quickest if that is the order given.
                    places = plane[a : a + n_alphas, b : b + n_lams].ravel("F")
                    _, which_alpha, which_lam = np.unravel_index(places, self.shape)
                    yield Bank(learner, self.alpha[which_alpha], self.lam[which_lam], places)


def _checked_learners(learners: str | Iterable[str]) -> list[str]:
    names = checks.listed(learners)
    known = list(WITH_ALPHA)
    for name in names:
        if name in ("auto", *LEARNERS) and name not in known:
            raise InputError(f"learner {name!r} has no alpha to sweep; use {', '.join(known)}")
        if name not in known:
            raise unknown("learner", name, known)
    _check_distinct("learners", names)
    return names


def _checked_axis(name: str, values: ArrayLike, high: float) -> Floats:
    axis = np.atleast_1d(checks.finite(name, values, 0, high))
    if axis.ndim > 1:
        raise InputError(f"{name} has shape {axis.shape}; give a flat list of numbers")
    _check_distinct(name, axis.tolist())
    return axis


def _check_distinct(name: str, values: Sequence[object]) -> None:
    if not values:
        raise InputError(f"{name} is empty; give at least one")
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InputError(f"{name} repeats {value!r}; give each once")


def _span(values: Floats) -> str:
    low = values.min()
    high = values.max()
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def margin(samples: NDArray[np.floating[Any]], level: float = 0.95) -> Floats:
    """Half the width of Student's interval for the mean along the first axis.

    For n samples with standard deviation s, that is t·s/√n. It is NaN for one sample.

    >>> margin(np.array([1.0, 2.0, 3.0])).round(2)
    np.float64(2.48)
    """
    count = len(samples)
    if count < 2:
        return np.full(samples.shape[1:], np.nan)
    t = stdtrit(count - 1, (1 + level) / 2)
    half: Floats = t * samples.std(axis=0, ddof=1) / count**0.5
    return half
