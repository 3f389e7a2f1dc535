"""The guard: it blends the experts by their record, and stakes only what they have earned."""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.records import Records, field_views, records
from nexting.prediction.models.fast.transitions import MISSING, OPENING, Kinds, Transitions

BLENDS = np.array(
    [  # quick, broad, steady, tiled
        [0.0, 0.0, 0.0, 0.0],  # Persistence.
        [0.0, 0.0, 1.0, 0.0],
        [0.0, 0.0, 0.0, 1.0],
        [0.0, 0.0, 0.25, 0.25],
        [1.0, 0.0, 0.0, 0.0],
        [0.0, 1.0, 0.0, 0.0],
        [0.5, 0.5, 0.0, 0.0],
        [0.5, 0.0, 0.0, 0.5],
        [0.25, 0.25, 0.0, 0.0],
    ]
)
_LASTING = 4  # Only the first blends serve while frozen, for the rest are fit for the moment alone.
_BLENDS, _EXPERTS = BLENDS.shape

_SAMPLES = 4 * math.pi  # Rows scored in a horizon. No period fits it.
_SLOTS = 2 * round(_SAMPLES) + 1
_BOLD = 2.5  # A prediction so many times the usual size is judged by a record of its own.
_SHARPNESS, _FAVOUR = 25.0, 2.0  # Of the blends' weights; and for persistence among equals.
_RECORD, _ACCOUNT = 40, 100  # Memories, in horizons.
_ALLOWANCE, _STAKE = 0.008, 1.3  # A share of persistence's error; and of the balance, a horizon.
_CLEAR_LEAD, _CREDIT = 0.3, 3.0  # The same for the credit that a clear lead earns.

# A sample's columns, after the experts' predictions.
_PROPOSED, _STAKED, _RETURN, _DISCOUNT, _IS_BOLD, _LIVE = range(_EXPERTS, _EXPERTS + 6)


class Guard:
    """Keeps a sample of each prediction's last two horizons, with the return so far of each."""

    def __init__(self, horizons: Floats) -> None:
        count, self._horizons = len(horizons), horizons
        self._samples = np.zeros((count, _SLOTS, _LIVE + 1))
        self._losses = np.zeros((count, 2, _BLENDS))  # For usual predictions, and for bold ones.
        self._mixes = np.zeros((count, 2, _EXPERTS))
        sums = ("size", "phase", "partial", "discount", "baseline", "earned", "lead", "limit")
        self._own = records(count, rows=np.int64, turn=np.int64, **dict.fromkeys(sums, float))

    def __call__(
        self, experts: tuple[Floats, ...], transitions: Transitions, learn: bool
    ) -> Floats:
        """The predicted changes, [row, prediction]. The experts' are [prediction, row]."""
        changes = np.empty(transitions.kind.shape[::-1])
        mixes = self._mixes if learn else np.empty(self._mixes.shape)
        state = self._own, self._samples, self._losses, mixes, self._horizons, BLENDS
        _guard(*state, experts, *transitions, learn, changes)
        return changes

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        arrays = {"samples": self._samples, "losses": self._losses, "mixes": self._mixes}
        return arrays | field_views(self._own)


@strict_helper
def _weigh(losses: Floats, blends: Floats, count: int, mix: Floats) -> None:
    """Mix the first `count` blends with weights exp(−sharpness · (L / min L − 1))."""
    least, total = losses[0], _FAVOUR * 1e-300
    for j in range(count):
        least = min(least, losses[j])
    for i in range(_EXPERTS):
        mix[i] = 0.0
    for j in range(count if least > 0 else 0):
        excess = min(_SHARPNESS * (losses[j] / least - 1), 100.0)
        weight = math.exp(-excess) * (_FAVOUR if j == 0 else 1.0)
        total += weight
        for i in range(_EXPERTS):
            mix[i] += weight * blends[j, i]
    for i in range(_EXPERTS):
        mix[i] /= total


@strict_helper
def _judge(sample: Floats, proposed: float, kept: float, blends: Floats, losses: Floats) -> None:
    """Score each blend against the return so far, with the rest as now proposed."""
    target = sample[_RETURN] + sample[_DISCOUNT] * proposed
    for j in range(_BLENDS):
        error = target
        for i in range(_EXPERTS):
            error -= blends[j, i] * sample[i]
        losses[j] = kept * losses[j] + abs(error) + 1e-300


@strict_helper
def _gains(sample: Floats) -> tuple[float, float, float]:
    """Persistence's error, were the target to stop now; and the gains of stake and proposal."""
    live, so_far = sample[_LIVE], sample[_RETURN]
    baseline = live * abs(so_far)
    staked, proposed = abs(so_far - sample[_STAKED]), abs(so_far - sample[_PROPOSED])
    return baseline, baseline - live * staked, baseline - live * proposed


@strict_helper
def _settle(own: Any, sample: Floats, kept: float) -> None:
    if sample[_LIVE]:
        baseline, earned, lead = _gains(sample)
        own.baseline = kept * own.baseline + baseline + 1e-300
        own.earned = kept * own.earned + earned + 1e-300
        own.lead = kept * own.lead + lead + 1e-300


@strict_helper
def _funds(own: Any, samples: Floats, count: int) -> float:
    """What may be staked over a horizon. Open samples' gains are not yet in the balance."""
    baseline, earned, lead = own.baseline, own.earned, own.lead
    for s in range(count):
        gains = _gains(samples[s])
        baseline, earned, lead = baseline + gains[0], earned + gains[1], lead + gains[2]
    balance = min(earned, own.earned) + _ALLOWANCE * baseline
    clear_lead = lead - _CLEAR_LEAD * baseline
    return float(_STAKE * max(balance, 0.0) + _CREDIT * max(clear_lead, 0.0))


@kernel
def _guard(
    state: Records,
    all_samples: Floats,
    losses: Floats,
    mixes: Floats,
    horizons: Floats,
    blends: Floats,
    experts: tuple[Floats, ...],
    kind: Kinds,
    cumulant: Floats,
    discount: Floats,
    learn: bool,
    changes: Floats,
) -> None:
    for k in range(len(state)):
        own, samples, horizon = state[k], all_samples[k], horizons[k]
        pace = min(1.0, _SAMPLES / horizon)
        delay = int(pace * horizon + 0.5)  # A horizon, in samples.
        count = 2 * delay + 1
        for bold in range(0 if learn else 2):
            _weigh(losses[k, bold], blends, _LASTING, mixes[k, bold])
        for t in range(kind.shape[1]):
            size = abs(experts[0][k, t] + experts[1][k, t]) if learn else abs(2 * experts[2][k, t])
            if learn:
                own.rows += 1
                own.size += (size + 1e-300 - own.size) / min(own.rows, _RECORD * horizon)
                own.phase += pace
            bold, proposed = int(size > _BOLD * own.size), 0.0
            for i in range(_EXPERTS):
                proposed += mixes[k, bold, i] * experts[i][k, t]
            changes[t, k] = min(max(proposed, -own.limit), own.limit)
            if kind[k, t] == MISSING:
                continue
            for s in range(count if kind[k, t] == OPENING else 0):
                samples[s, _LIVE] = 0.0
            own.partial += own.discount * cumulant[k, t]
            own.discount *= discount[k, t]
            if own.phase < 1 or not learn:
                continue
            for s in range(count):
                samples[s, _RETURN] += samples[s, _DISCOUNT] * own.partial
                samples[s, _DISCOUNT] *= own.discount
            own.phase, own.partial, own.discount = own.phase - math.floor(own.phase), 0.0, 1.0
            own.turn = (own.turn + 1) % count
            due, new = samples[(own.turn + count - delay) % count], samples[own.turn]
            if due[_LIVE]:
                was = int(due[_IS_BOLD] != 0)
                _judge(due, proposed, 1 - 1 / (_RECORD * delay), blends, losses[k, was])
                _weigh(losses[k, was], blends, _BLENDS, mixes[k, was])
            _settle(own, new, 1 - 1 / (_ACCOUNT * delay))
            for i in range(_EXPERTS):
                new[i] = experts[i][k, t]
            new[_PROPOSED], new[_STAKED], new[_IS_BOLD] = proposed, changes[t, k], bold
            new[_RETURN], new[_DISCOUNT], new[_LIVE] = 0.0, 1.0, 1.0
            own.limit = _funds(own, samples, count) / delay
