"""The values that arrive with each row besides its features, checked and shaped for kernels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.compiled import helper
from nexting.errors import InputError
from nexting.learners.settings import Settings, checked_rate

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
