"""Whether a log can show what each control does.

A control's *news* is what a linear rule cannot tell from the control's own past. Its *free part* is
what such a rule cannot tell from the other signals either. Only that part can show its effect.

A set point is an exception. It explains the control, but acts on the targets only through it. An
input that moves only in steps is taken for one, unless it explains the control without the targets.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from nexting.errors import InputError
from nexting.prediction.controls.rollouts import Rollouts

_FEWEST_PATTERNS = 3
_LEAST_PATTERN = 1e-3  # as a share of the control's variance
_LEAST_FREE_OF_NEWS = 0.1
_ROUNDING = 1e-10  # as a share of a variance
_MOST_MOVING = 0.01  # The share of rows on which a set point makes a third move in a row.


def unknown_effect(control: str, what: str, other_remedy: str = "") -> InputError:
    """The refusal of a control that did `what`."""
    return InputError(
        f"the control {control!r} {what}, so its effect cannot be known; learn from a log in which "
        f"it also makes steps of its own, at random times{other_remedy}"
    )


def check_free_parts(rollouts: Rollouts, names: Sequence[str]) -> None:
    """Refuse a control that has too little free part. `names` has one for each signal."""
    layout = rollouts.layout
    signals = set(range(len(names)))
    targets = set(range(layout.n_drivers, layout.n_drivers + layout.n_targets))
    inputs = set(range(layout.n_drivers + layout.n_targets, len(names)))
    set_points = {i for i in inputs if rollouts.moving_shares[i] < _MOST_MOVING}
    for control, name in enumerate(names[: layout.n_controls]):
        left_by = _Regressions(rollouts, control)
        if not left_by.spread:
            raise unknown_effect(name, "never moved in the rows that were learned")
        news = left_by({control})
        free = left_by(signals - inputs)
        if left_by.n_patterns < _FEWEST_PATTERNS:
            raise unknown_effect(name, "only followed its own past, as a ramp or a sine does")
        if free < _LEAST_FREE_OF_NEWS * news:
            raise unknown_effect(
                name, "only followed the targets, or another control or known input"
            )
        for used in (signals - targets, signals - set_points) if inputs else ():
            if left_by(used) < _LEAST_FREE_OF_NEWS * news:
                followed = min(used & inputs, key=lambda i: left_by(used - inputs | {i}))
                raise unknown_effect(
                    name,
                    f"only followed {names[followed]!r} and other columns",
                    f". Or, if {names[followed]!r} is a set point or a copy of the control, "
                    "leave it out (--exclude)",
                )


class _Regressions:
    """Of one control on the features of some signals, from the sums of the ridge on the past.

    Attributes:
        spread: The control's standard deviation, or 0 if rounding hides it.
        n_patterns: The rank of its own features. A ramp has 1, and each sine adds 2.
    """

    def __init__(self, rollouts: Rollouts, control: int) -> None:
        expert = rollouts.experts[0]
        self._firsts = firsts = expert.behind.lags.firsts
        self._present = present = firsts[control]
        upper = np.triu(expert.ridge.sums[: firsts[-1], : firsts[-1]])
        moments = (upper + np.triu(upper, 1).T) / upper[0, 0]
        past = slice(present + 1, firsts[control + 1])
        moments[past] += moments[present]  # A window's feature is its mean minus the present level.
        moments[:, past] += moments[:, [present]]
        covariance = moments - np.outer(moments[0], moments[0])
        rounding = _ROUNDING * np.diag(moments).clip(min=0) + 1e-20
        variance = covariance[present, present]
        self.spread = math.sqrt(variance) if variance > 10 * rounding[present] else 0.0
        own = slice(present, past.stop)
        sizes = np.linalg.eigvalsh(covariance[own, own])
        self.n_patterns = np.count_nonzero(sizes > _LEAST_PATTERN * variance)
        self._covariance = covariance + np.diag(rounding)

    def __call__(self, signals: Collection[int]) -> float:
        """The standard deviation that is left."""
        features = np.concatenate([np.arange(*self._firsts[i : i + 2]) for i in signals])
        features = features[features != self._present]
        products = self._covariance[features, self._present]
        weights = np.linalg.solve(self._covariance[np.ix_(features, features)], products)
        left = self._covariance[self._present, self._present] - products @ weights
        return math.sqrt(max(left, 0.0))
