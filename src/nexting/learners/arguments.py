"""A learner's arguments, checked and shaped for its kernels: its settings, and a call's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel, strict_helper
from nexting.errors import InputError
from nexting.features.sparse import Rows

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


# The values that arrive with each row besides its features.

_ONE: Floats = np.ones((1, 1))


class Signals(NamedTuple):
    """Each is indexed [row, prediction]. An axis of length 1 is broadcast."""

    cumulant: Floats
    gamma: Floats
    lam: Floats
    alpha: Floats
    beta: Floats
    rho: Floats
    interest: Floats
    learn: Floats


@helper
def at(signal: Floats, t: int, k: int) -> Any:
    """A signal's value on row t for prediction k."""
    row = t if signal.shape[0] > 1 else 0
    column = k if signal.shape[1] > 1 else 0
    return signal[row, column]


def checked_signals(settings: Settings, given: Mapping[str, Any], n_rows: int | None) -> Signals:
    """Check one call's arguments, and fill in the rest from the settings.

    `n_rows` is None in a call for one row, whose arguments have no axis of time.
    """
    found = dict(settings.rates)
    for name, value in given.items():
        if name == "cumulant":
            array = checks.finite(name, value)
        elif name == "learn":
            array = _mask(name, value)
        else:
            array = checked_rate(name, value)
        found[name] = _shaped(name, array, n_rows, settings.n_predictions)
        if name not in ("cumulant", "learn"):
            _check_shared(name, found[name], settings)
    found.setdefault("beta", found.get("alpha", _ONE))
    return Signals._make([found.get(name, _ONE) for name in Signals._fields])


def episode_starts(starts: Any, n_rows: int) -> Bools:
    """A new mask of the rows that start episodes."""
    if starts is None:
        return np.zeros(n_rows, bool)
    mask = _mask("starts", starts)
    if mask.shape not in ((), (n_rows,)):
        raise InputError(f"starts has shape {mask.shape}; give one bool for each of {n_rows} rows")
    return np.full(n_rows, mask, bool)


def _mask(name: str, value: Any) -> Floats:
    """Bools, as zeros and ones."""
    if type(value) is bool or (type(value) is np.ndarray and value.dtype == np.bool_):
        return np.array(value, np.float64, order="C")
    array = checks.floats(name, value)
    others = array[(array != 0) & (array != 1)]
    if others.size:
        raise InputError(f"{name} holds {others[0]:g}; it must be a bool or a mask of bools")
    return array


def _shaped(name: str, array: Floats, n_rows: int | None, count: int) -> Floats:
    """Give a signal the axes [row, prediction], for `count` predictions."""
    if n_rows is None:
        if array.shape in ((), (count,)):
            return array.reshape(1, -1)
        wanted = "one number"
        if count > 1:
            wanted += f", or one for each of {count} predictions"
    else:
        if array.shape in ((), (n_rows,)):
            return array.reshape(-1, 1)
        if array.shape in ((n_rows, count), (1, count), (n_rows, 1)):
            return array
        wanted = f"one number or shape ({n_rows},)"
        if count > 1:
            wanted += f", (1, {count}) or ({n_rows}, {count}): time comes first"
    raise InputError(f"{name} has shape {array.shape}; give {wanted}")


def _check_shared(name: str, signal: Floats, settings: Settings) -> None:
    """Refuse a signal that differs between predictions that share a trace."""
    if signal.shape[1] == 1 or settings.n_traces == settings.n_predictions:
        return
    first_users = settings.first_user[settings.trace_of]
    differs = (signal != signal[:, first_users]).any(axis=0)
    if differs.any():
        k = int(differs.argmax())
        raise InputError(
            f"{name} differs between predictions {first_users[k]} and {k}, which share a trace; "
            "build the learner with independent=True"
        )


# One call's rows, as a kernel receives them.

DIVERGED = 1e100
"""A prediction of this size has diverged. It is far from overflowing, so it is caught in time."""


class Block(NamedTuple):
    """A call's checked inputs, and the arrays for its results.

    Attributes:
        rows: The features.
        signals: The cumulant and the other values that arrive with each row.
        starts: Whether each row starts an episode, [row].
        probes: Features to predict after every row. There may be none.
        predictions: The result, [row, prediction].
        probed: The probes' predictions, [row, probe, prediction]. With `targets`, it is the sum of
            their squared errors instead, [row, 1, prediction]. A sweep needs only that sum, and
            writing out each probe would take most of its time.
        targets: The true value of each probe, [probe], or an empty array.
    """

    rows: Rows
    signals: Signals
    starts: Bools
    probes: Rows
    predictions: Floats
    probed: Floats
    targets: Floats

    def plain(self) -> tuple[Any, ...]:
        """The block as plain tuples, which are quicker to pass to a kernel than named ones."""
        return (
            tuple(self.rows),
            tuple(self.signals),
            self.starts,
            tuple(self.probes),
            self.predictions,
            self.probed,
            self.targets,
        )


@strict_helper
def named_block(plain: tuple[Any, ...]) -> Block:
    """The reverse of `Block.plain`, for use inside a kernel."""
    rows, signals, starts, probes, predictions, probed, targets = plain
    return Block(
        Rows(*rows), Signals(*signals), starts, Rows(*probes), predictions, probed, targets
    )


def pieces(block: Block, length: int) -> Iterator[Block]:
    """Cut a block into views of at most `length` rows."""
    if len(block.starts) <= length:
        yield block
        return
    for first in range(0, len(block.starts), length):
        span = slice(first, first + length)
        signals = (signal[span] if len(signal) > 1 else signal for signal in block.signals)
        yield block._replace(
            rows=block.rows._replace(bounds=block.rows.bounds[first : first + length + 1]),
            signals=Signals._make(signals),
            starts=block.starts[span],
            predictions=block.predictions[span],
            probed=block.probed[span],
        )


@kernel
def mark_divergence(predictions: Floats, probed: Floats, diverged_at: Ints, first_row: int) -> bool:
    """Record the row where each prediction diverges, and set its results to NaN from there on.

    `diverged_at` is -1 for a prediction that has not diverged. Returns whether any has.
    """
    n_found = 0
    for value in predictions.flat:
        n_found += not abs(value) < DIVERGED
    for row in diverged_at:
        n_found += row >= 0
    if n_found == 0:
        return False
    for t in range(len(predictions)):
        for k in range(len(diverged_at)):
            if diverged_at[k] < 0 and not abs(predictions[t, k]) < DIVERGED:
                diverged_at[k] = first_row + t
            if diverged_at[k] >= 0:
                predictions[t, k] = np.nan
        for q in range(probed.shape[1]):
            for k in range(len(diverged_at)):
                if diverged_at[k] >= 0:
                    probed[t, q, k] = np.nan
    return True
