"""The last step of `fast` and `full`: a brake that works even while frozen, and then the skew.

A model's own guards judge it by a long record, and stop when learning stops. The brake asks only
whether the model has been losing to persistence of late, and it never stops asking.

About 7 rows in each horizon are sampled. One horizon later, a sample's truth R is known: the change
of the value, or for a mean the return so far. The rest of that return is about r = γⁿc′, where c′
is the model's present predicted change. With c the sample's, the model's error is e = |R + r − c|.
Persistence's is b = |R + r/2|, since r may be the model's own mistake. The *drawdown* is Page's
cumulative sum (1954, doi:10.2307/2333009),

    D ← clip(D + e − b, 0, θB + C)

B is persistence's error in one horizon, over the present losing stretch, and C the same sum of the
predictions' sizes. So large predictions must earn more before they are trusted again.

Predictions shrink by the share min(D/θB, 1). θ is 1 while frozen. A model that is learning mends
itself, so then θ is 20, and the first quarter of that is tolerated. A prediction never shrinks by
much more than the size of those that lost, so the small errors of a night do not hide the sunrise.
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import large_kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.prediction import online
from nexting.prediction.models.interface import Explanation, Forecast, Model, ModelSpec
from nexting.state import Records, record_type, restore, scratch, stored

_SAMPLES = math.e**2  # in a horizon. It is irrational, so that no period of a signal fits it.
_N_SLOTS = math.ceil(_SAMPLES) + 1
_PATIENCE = (1.0, 20.0)  # θ while frozen, and while learning
_TOLERATED = (0.0, 0.25)  # The same for the share of θB at which the brake begins to act.
_MEMORY = 5  # horizons, at most, of B and of the size of the losing predictions
_LEAST_MEMORY = 3  # samples
_REACH = 8.0  # A prediction shrinks by at most so many times that size.
_TINY = 1e-290  # Keeps a decaying mean out of the subnormal range.
_NOTHING = 1e-280  # A smaller change comes only from such terms.

SKEW = record_type(
    labels=np.int64,
    bias=float,  # b
    magnitude=float,  # a
    beyond=float,  # s
    still=float,
    recent_bias=float,
    recent_gain=float,
    correction=float,  # What to add to the prediction.
)

_SAMPLE = record_type(
    proposed=float,  # c
    braked=float,
    so_far=float,  # R
    discount=float,  # Of the next row.
)

BRAKE = record_type(
    queue=online.queue_type(_N_SLOTS),
    samples=(_SAMPLE, _N_SLOTS),
    skew=SKEW,
    partial=float,  # R for the rows since the newest sample.
    discount=float,
    last=float,  # The target's last value.
    drawdown=float,  # D
    baseline=float,  # B
    size=float,  # The mean size of the predictions in the losing stretch.
    losing=np.int64,  # The samples in that stretch.
    share=float,  # By which predictions shrink.
    since_jump=np.int64,  # rows. The skew learns from no label that holds a jump.
    proposed=float,  # The model's prediction on the last row.
    target=scratch(np.int64),
    delay=scratch(np.int64),  # rows
    density=scratch(),  # samples a row
    gamma=scratch(),  # 1 for a value ahead
)


class Braked:
    """A model whose predictions pass the brake. Its means are then corrected for skew."""

    def __init__(self, model: Model, spec: ModelSpec) -> None:
        self.model = model
        self.n_uncertainty = model.n_uncertainty
        self._brakes = np.zeros(spec.n_predictions, BRAKE)
        self._brakes["target"] = spec.target_of
        self._brakes["delay"] = np.append(spec.horizon_of, spec.ahead_of).round()
        self._brakes["density"] = np.minimum(1, _SAMPLES / self._brakes["delay"])
        self._brakes["gamma"] = np.append(1 - 1 / spec.horizon_of, np.ones(len(spec.ahead_of)))

    def __call__(self, deltas: Deltas, learn: bool, *coming: Floats) -> Forecast:
        """Take in a block of rows. A model with known signals also gets their `coming` values."""
        forecast = self.model(deltas, learn, *coming)
        _brake(self._brakes, deltas, learn, forecast.changes)
        return forecast

    def effect_of(self, coming: Floats) -> Floats:
        """How far each prediction of the last row would move, had it got these `coming` values."""
        effects = self.model.effect_of(coming)  # type: ignore[attr-defined]
        pairs = zip(self._brakes.view(np.recarray), effects, strict=True)
        return np.array(
            [shrunk(b, b.proposed + moved) - shrunk(b, b.proposed) for b, moved in pairs]
        )

    def explain(self) -> list[Explanation]:
        """What each prediction rests on at present."""
        return self.model.explain()

    def state(self) -> State:
        """What a checkpoint stores."""
        return self.model.state() | {"brakes": stored(self._brakes)}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self.model.load_state(state)
        restore({"brakes": self._brakes}, state)


@large_kernel
def _brake(brakes: Records, deltas: Deltas, learn: bool, changes: Floats) -> None:
    for k in range(len(brakes)):
        brake = brakes[k]
        for t in range(len(changes)):
            is_observed = deltas.observed[t, brake.target]
            value = deltas.held[t, brake.target]
            if deltas.restarts[t, brake.target]:
                online.clear_queue(brake.queue)
            if brake.queue.waiting:
                brake.partial += brake.discount * (value - brake.last)
                brake.discount *= brake.gamma
            is_still = value == brake.last
            is_jump = not is_still and deltas.change[t, brake.target] == 0
            brake.since_jump = 0 if is_jump else brake.since_jump + 1
            brake.last = value if value == value else 0.0
            brake.proposed = changes[t, k]

            due = online.pop_due(brake.queue, brake.delay)
            if due != online.NO_SLOT and is_observed:
                _score(brake, brake.samples[due], is_still, learn)
            braked = shrunk(brake, brake.proposed)
            change = braked + brake.skew.correction
            changes[t, k] = change if abs(change) > _NOTHING else 0.0
            if is_observed or (brake.gamma == 1 and value == value):
                _sample(brake, braked)


@strict_helper
def shrunk(brake: Any, change: float) -> float:
    """A predicted change, after the brake."""
    reach = _REACH * brake.size
    return float(change - brake.share * min(max(change, -reach), reach))


@strict_helper
def _sample(brake: Any, braked: float) -> None:
    """If this row is sampled, first add the rows since the last sample to every return."""
    slot = online.take_slot(brake.queue, brake.density)
    if slot == online.NO_SLOT:
        return
    for s in range(_N_SLOTS):
        brake.samples[s].so_far += brake.samples[s].discount * brake.partial
        brake.samples[s].discount *= brake.discount
    brake.partial = brake.samples[slot].so_far = 0.0
    brake.discount = brake.samples[slot].discount = 1.0
    brake.samples[slot].proposed = brake.proposed
    brake.samples[slot].braked = braked


@strict_helper
def _score(brake: Any, sample: Any, is_still: bool, learn: bool) -> None:
    per_horizon = brake.density * brake.delay
    truth = sample.so_far + sample.discount * brake.partial
    rest = sample.discount * brake.discount if brake.gamma < 1 else 0.0  # γⁿ
    error = abs(truth + rest * brake.proposed - sample.proposed)
    of_persistence = abs(truth + rest * brake.proposed / 2)
    brake.losing = brake.losing + 1 if brake.drawdown > 0 else min(brake.losing + 1, _LEAST_MEMORY)
    rate = 1 / min(brake.losing, _MEMORY * per_horizon)
    brake.baseline += rate * (per_horizon * of_persistence + _TINY - brake.baseline)
    brake.size += rate * (abs(sample.proposed) + _TINY - brake.size)
    most = _PATIENCE[int(learn)] * max(brake.baseline, _TINY)
    deepest = most + per_horizon * brake.size
    brake.drawdown = min(max(brake.drawdown + error - of_persistence, 0.0), deepest)
    brake.share = online.ramp(brake.drawdown / most, (_TOLERATED[int(learn)], 1.0))
    if learn and brake.gamma < 1 and brake.since_jump > brake.delay:
        predicted = shrunk(brake, brake.proposed) + brake.skew.correction
        label = truth + rest * predicted
        follow_skew(brake.skew, per_horizon, label - sample.braked, label, is_still)


# The skew moves a prediction from the median of what may come to its mean, where they differ much.
#
# Experts are weighted for their absolute error, which the median minimises. For a rare event the
# median is 0, though the mean is the event's rate. With e = label − prediction, keep the long means
#
#     b of e,    a of |e|,    s of 1[e is beyond b, on the side away from 0]
#
# A large |b|/a shows a bias, and a small s shows that a few large errors cause it. A trend would
# give s ≈ 1/2. Where both hold, a shorter running mean of e is added to the prediction. A target
# that is mostly still needs only a small bias for that. The correction is cut down to the mean gain
# over persistence, so that the absolute error stays below that of persistence.

_SHORT_MEMORY = (1000, 20)  # So many labels, plus so many horizons.
_LONG_MEMORY = (8000, 400)
_BIAS = (0.2, 0.32)  # |b|/a, for none of the correction and for all of it
_BEYOND = (0.42, 0.35)  # s
_STILL = (0.8, 0.9)  # The share of rows on which the target does not move.
_BIAS_IF_STILL = (0.02, 0.06)
_AGE = (20.0, 60.0)  # horizons


@strict_helper
def follow_skew(
    skew: Any, horizon: float, error: float, of_persistence: float, is_still: bool
) -> None:
    """Take in the errors of the uncorrected prediction and of persistence on one label.

    Args:
        horizon: The number of labels in a horizon.
    """
    skew.labels += 1
    memory = min(skew.labels, _LONG_MEMORY[0] + _LONG_MEMORY[1] * horizon)
    is_beyond = error > skew.bias > 0 or error < skew.bias < 0
    skew.beyond += (is_beyond + _TINY - skew.beyond) / memory
    skew.still += (is_still + _TINY - skew.still) / memory
    skew.bias += (error + _TINY - skew.bias) / memory
    skew.magnitude += (abs(error) + _TINY - skew.magnitude) / memory
    short_memory = _SHORT_MEMORY[0] + _SHORT_MEMORY[1] * horizon
    skew.recent_bias += (error + _TINY - skew.recent_bias) / short_memory
    gain = abs(of_persistence) - abs(error)
    skew.recent_gain += (gain + _TINY - skew.recent_gain) / short_memory

    bias = abs(skew.bias) / skew.magnitude
    of_large_errors = online.ramp(bias, _BIAS) * online.ramp(skew.beyond, _BEYOND)
    of_rare_events = online.ramp(bias, _BIAS_IF_STILL) * online.ramp(skew.still, _STILL)
    share = max(of_large_errors, of_rare_events)
    room = max(skew.recent_gain, 0.0)
    share *= online.ramp(skew.labels / horizon, _AGE)
    skew.correction = share * min(max(skew.recent_bias, -room), room)
