"""The settings that are fixed when a learner is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.errors import InputError

MAX_WEIGHTS = 250_000_000
MAX_PREDICTIONS = 1_000_000

OnDivergence = Literal["raise", "mark"]

_TRACE_RATES = ("gamma", "lam", "alpha", "interest")
"""The trace depends on these. Predictions that agree in all of them can share one."""


@dataclass(frozen=True)
class Settings:
    """A learner's checked settings.

    Attributes:
        is_bank: Whether cumulants and results have an axis of predictions.
        rates: `gamma`, `lam` and any step sizes, each of shape `(1, n_predictions)`.
        trace_of: The number of the trace that each prediction uses.
        first_user: The first prediction that uses each trace.
    """

    n_features: int
    n_predictions: int
    is_bank: bool
    independent: bool
    on_divergence: OnDivergence
    rates: Mapping[str, Floats]
    trace_of: Ints
    first_user: Ints

    @property
    def n_traces(self) -> int:
        """How many different traces the predictions use."""
        return len(self.first_user)


def resolve(
    n_features: int,
    n_predictions: int | None,
    independent: bool,
    on_divergence: OnDivergence,
    **rates: ArrayLike,
) -> Settings:
    """Check a constructor's arguments, and give predictions with equal (α, γ, λ) one trace."""
    n_features = checks.whole_number("n_features", n_features, 1)
    checks.choice("on_divergence", on_divergence, "raise", "mark")
    independent = checks.flag("independent", independent)
    arrays = {name: checked_rate(name, value) for name, value in rates.items()}
    bank_size = _bank_size(n_predictions, arrays)
    count = 1 if bank_size is None else bank_size
    check_size("weights", n_features * count)
    full = {name: np.full((1, count), array) for name, array in arrays.items()}
    if independent:
        first_user = np.arange(count)
        trace_of = np.arange(count)
    else:
        keys = np.concatenate([full[name] for name in _TRACE_RATES if name in full])
        _, first_user, trace_of = np.unique(keys, axis=1, return_index=True, return_inverse=True)
    return Settings(
        n_features=n_features,
        n_predictions=count,
        is_bank=bank_size is not None,
        independent=independent,
        on_divergence=on_divergence,
        rates=full,
        trace_of=trace_of.ravel(),
        first_user=first_user,
    )


def checked_rate(name: str, value: ArrayLike) -> Floats:
    """γ and λ lie from 0 to 1. Step sizes, ratios and interest are at least 0."""
    return checks.finite(name, value, 0, 1 if name in ("gamma", "lam") else np.inf)


def check_size(what: str, count: int) -> None:
    """Refuse a learner that would need too much memory."""
    if count > MAX_WEIGHTS:
        raise InputError(
            f"{count:,} {what} is past the limit of {MAX_WEIGHTS:,}; "
            "use fewer features or predictions"
        )


def _bank_size(n_predictions: int | None, rates: Mapping[str, Floats]) -> int | None:
    """The size that `n_predictions` or the first array gives, or None if there is no bank."""
    size = None if n_predictions is None else checks.whole_number("n_predictions", n_predictions)
    for name, array in rates.items():
        if array.ndim == 1 and size is None:
            size = len(array)
        if array.ndim and array.shape != (size,):
            wanted = f"one for each of {size} predictions" if size else "a flat list"
            raise InputError(f"{name} has shape {array.shape}; give one number, or {wanted}")
    return None if size is None else checks.whole_number("n_predictions", size, 1, MAX_PREDICTIONS)
