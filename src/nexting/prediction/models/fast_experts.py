"""The learners of `fast`: least-squares TD(λ), tiles on its errors, and the selection of inputs.

Each is a record type, and a function that takes in one `Transition`.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import helper, strict_helper
from nexting.features.memory import INPUT_FEATURES, TARGET_FEATURES
from nexting.learners.lstd import dot, forget
from nexting.state import Records, aligned_type, between, record_type, scratch
from nexting.vectors import LINE, filled_line, if_less, load_line, store, total

MAX_SLOTS = 6
"""The most inputs that one prediction uses."""

MAX_FEATURES = TARGET_FEATURES + INPUT_FEATURES * MAX_SLOTS

_NEGLIGIBLE = 1e-100  # Keeps a decaying number out of the subnormal range, which is slow.

MISSING = 0
"""The target has no value. Learners wait, and keep their traces."""

START = 1
"""There is no earlier value to learn from. Traces are cut."""

JUMP = 2
"""The change is too large to learn from. Traces are cut."""

STEP = 3
"""A transition to learn from."""


class Transition(NamedTuple):
    """What one row gives a prediction to learn. `kind` is `MISSING`, `START`, `JUMP` or `STEP`."""

    kind: int
    cumulant: float
    discount: float


# Least-squares TD(λ) that forgets quickly and stays stable.
#
# LSTD(λ) solves Aw = Σzc, with A = Σ z(x − γ′x′)ᵀ (Boyan 2002, doi:10.1023/A:1017936530646). Here x
# and x′ are the features before and after a transition, c is its cumulant and γ′ its discount.
#
# With a short memory, A is often nearly singular. The only term that can make it so is the newest,
# −γ′zx′ᵀ. Without that term, A is the matrix of an episode that ends here, and is positive
# definite. So P is the inverse of that matrix, and the newest term enters only the step's size:
#
#     u = x − γ(1 − λ)z;    z ← γλz + x;    P ← P − Pu(xᵀP) / (1 + x·Pu)
#     δ = c + γ′w·x′ − w·x;    w ← w + δ Pz / max(1 − γ′x′·Pz, ½)
#
# Apart from the ½ and the forgetting, this is exactly LSTD(λ). To forget, A is scaled down every
# few rows, and one feature in turn gets its prior back, so that P stays bounded.
#
# The *steady* weights are a running mean of w over 30 times the memory.

_LAMBDA = 0.9
_PRIOR = 0.2  # Each weight's variance, for a feature of the usual size.
_LOW_POWER = 0.1  # Features with a lower mean square get a wider prior.
_LEAST_POWER = 1e-10
_LEAST_PIVOT = 0.5
_TURNS = 2  # Each feature gets its prior back so many times in one memory.
_STEADY_MEMORY = 30  # memories
_DIVERGED = 1e3  # times the largest change so far, times the horizon

_VECTOR = (float, MAX_FEATURES)
_WORK = (scratch(), MAX_FEATURES)

LEAST_SQUARES = aligned_type(
    P=(float, (MAX_FEATURES, MAX_FEATURES)),
    weights=_VECTOR,
    steady_weights=_VECTOR,
    features=_VECTOR,  # x
    trace=_VECTOR,  # z
    gain=_VECTOR,  # Pz
    u=_WORK,
    Pu=_WORK,
    xP=_WORK,
    n_features=scratch(np.int64),
    memory=scratch(),  # rows
    forget_every=scratch(np.int64),  # updates
    kept=scratch(),  # of A, each time that it forgets
    updates=np.int64,
    latest=float,  # w·x
    steady=float,  # The same by the steady weights.
    discount=float,  # γ at x
    largest=float,  # The largest size of a cumulant.
    power=float,  # The features' mean square.
)


class Fit(NamedTuple):
    """The predictions and the TD errors of the latest weights, and of the steady ones."""

    latest: float
    steady: float
    latest_error: float
    steady_error: float


def begin_least_squares(learners: Records, n_features: int, memories: Floats) -> None:
    """Each learner uses the first `n_features` features, a multiple of 4."""
    learners["n_features"] = n_features
    learners["memory"] = memories
    learners["forget_every"] = np.maximum(1, memories // (_TURNS * n_features))
    learners["kept"] = np.exp(-learners["forget_every"] / memories)
    learners["power"] = 1.0
    learners["P"][:, range(n_features), range(n_features)] = _PRIOR


@helper
def forget_features(learner: Any, first: int, end: int) -> None:
    """Forget all about the features from `first` up to `end`."""
    for i in range(first, end):
        for j in range(learner.n_features):
            learner.P[i, j] = learner.P[j, i] = 0.0
        learner.P[i, i] = _PRIOR
        learner.weights[i] = learner.steady_weights[i] = 0.0
        learner.features[i] = learner.trace[i] = learner.gain[i] = 0.0


@helper
def _forget_a_little(learner: Any) -> None:
    """A ← kept · A, and one entry of its diagonal gets its prior back. P and Pz follow."""
    n = learner.n_features
    kept = learner.kept
    power = dot(learner.features, learner.features) / n + _LEAST_POWER
    learner.power += (power - learner.power) * (1 - kept)
    prior = _PRIOR * max(1.0, _LOW_POWER / learner.power)
    turn = learner.updates // learner.forget_every
    forget(learner.P, turn, kept, prior, learner.u[:n])
    grown = learner.gain[turn % n] * (1 - kept**n) / prior
    for j in range(n):
        learner.gain[j] = (learner.gain[j] - grown * learner.P[j, turn % n]) * (1 / kept)


@helper
def _cut_off(vector: Any) -> Any:
    return if_less(vector * vector, _NEGLIGIBLE**2, 0.0, vector)


@helper
def _update_gain(learner: Any) -> None:
    """Take x into z and P. The new z is u + γ times the old one, and Pz follows from that."""
    n = learner.n_features
    gamma = learner.discount
    P = learner.P
    x = learner.features
    Pu = learner.Pu
    for j in range(0, n, LINE):
        z = load_line(learner.trace, j)
        store(learner.u, j, load_line(x, j) - gamma * (1 - _LAMBDA) * z)
        store(learner.trace, j, _cut_off(gamma * _LAMBDA * z + load_line(x, j)))
        xP = filled_line(x, 0.0)
        for i in range(n):
            xP = xP + x[i] * load_line(P, (i, j))
        store(learner.xP, j, xP)
    for i in range(n):
        products = filled_line(x, 0.0)
        for j in range(0, n, LINE):
            products = products + load_line(P, (i, j)) * load_line(learner.u, j)
        Pu[i] = total(products)
    scale = 1 / (1 + dot(x, Pu))
    share = scale * (1 - gamma * dot(x, learner.gain))
    for j in range(0, n, LINE):
        scaled_xP = scale * load_line(learner.xP, j)
        for i in range(n):
            store(P, (i, j), load_line(P, (i, j)) - Pu[i] * scaled_xP)
        gain = gamma * load_line(learner.gain, j) + share * load_line(Pu, j)
        store(learner.gain, j, _cut_off(gain))


@helper
def least_squares(learner: Any, x_next: Floats, transition: Transition, horizon: float) -> Fit:
    """Learn from one transition, and predict. `x_next` is padded with zeros to a whole line."""
    is_step = transition.kind == STEP
    if is_step and not abs(learner.latest) <= _DIVERGED * horizon * learner.largest:
        forget_features(learner, 0, learner.n_features)
        learner.latest = learner.steady = 0.0

    latest_error = steady_error = 0.0
    if is_step:
        latest_error = transition.cumulant - learner.latest
        latest_error += transition.discount * dot(learner.weights, x_next)
        steady_error = transition.cumulant - learner.steady
        steady_error += transition.discount * dot(learner.steady_weights, x_next)
        if learner.updates % learner.forget_every == 0:
            _forget_a_little(learner)
        _update_gain(learner)
        pivot = max(1 - transition.discount * dot(learner.gain, x_next), _LEAST_PIVOT)
        learner.updates += 1
        learner.largest = max(learner.largest, abs(transition.cumulant))
        # Early weights count for less in the steady ones.
        share = 2 / min(learner.updates + 1, 2 * _STEADY_MEMORY * learner.memory)
        for j in range(0, learner.n_features, LINE):
            w = load_line(learner.weights, j) + latest_error / pivot * load_line(learner.gain, j)
            steady_w = load_line(learner.steady_weights, j)
            store(learner.weights, j, w)
            store(learner.steady_weights, j, steady_w + share * (w - steady_w))

    latest = dot(learner.weights, x_next)
    steady = dot(learner.steady_weights, x_next)
    if transition.kind != MISSING:
        learner.latest = latest
        learner.steady = steady
        learner.discount = is_step * transition.discount
        for j in range(0, learner.n_features, LINE):
            store(learner.features, j, load_line(x_next, j))
    return Fit(latest, steady, latest_error, steady_error)


# True online TD(λ) on tiles, which learns what a linear model leaves unexplained.
#
# The cumulant c is the linear model's TD error. The return of that is the linear model's error, so
# the two predictions add up to a better one. With x the active tiles, v = w·x and v′ = w·x′:
#
#     e ← γλe + α(1 − γλ e·x)x
#     w ← w + (c + γ′v′ − v_old)e − α(v − v_old)x;    v_old ← v′
#
# van Seijen, Mahmood, Pilarski, Machado and Sutton (2016), https://arxiv.org/abs/1512.04087
#
# As in `learners.lazy`, the trace is held as e = g·ê and the weights as w = u + S·ê, with scalars g
# and S. A step then touches only the active tiles.

TARGET_COORDINATES = 3
"""The first coordinates of a point are the target's. The levels of the selected inputs follow."""

MAX_COORDINATES = TARGET_COORDINATES + MAX_SLOTS

_PAIRS = ((0, 1), (1, 2), (3, 4), (3, 5), (4, 5))  # Coordinates that are also tiled together.
_TILES = 6
_TILINGS = 4
_SIDE = _TILES + 1  # A shifted tiling needs one tile more.
_MAX_GROUPS = MAX_COORDINATES + len(_PAIRS)
_MAX_TILES = _TILINGS * (MAX_COORDINATES * _SIDE + len(_PAIRS) * _SIDE**2)
_STEP_SIZE = 0.03  # shared by the active tiles
_TILE_LAMBDA = 0.8
_LEAST_G = 1e-4
_U, _E = range(2)

TILE_LEARNER = record_type(
    table=(float, (_MAX_TILES, 2)),  # [tile, u or ê]
    active=(between(0, _MAX_TILES - 1), _MAX_GROUPS * _TILINGS),  # x
    next_active=(scratch(np.int64), _MAX_GROUPS * _TILINGS),  # x′
    groups=(scratch(np.int64), (_MAX_GROUPS, 3)),  # Two coordinates, and the second's stride.
    n_groups=scratch(np.int64),
    n_tiles=scratch(np.int64),
    **dict.fromkeys(("g", "S", "discount", "v", "v_old", "e_x"), float),
)


def begin_tiles(learners: Records, n_coordinates: int) -> None:
    """Tiles over each coordinate alone, and over some pairs. Coordinates run from −1 to 1."""
    singles = [(i, i, 0) for i in range(n_coordinates)]
    pairs = [(i, j, _SIDE) for i, j in _PAIRS if j < n_coordinates]
    learners["n_groups"] = len(singles + pairs)
    learners["groups"][:, : len(singles + pairs)] = singles + pairs
    learners["n_tiles"] = _TILINGS * (len(singles) * _SIDE + len(pairs) * _SIDE**2)


@helper
def _position(coordinate: float) -> int:
    """In quarters of a tile. Neither 0 nor an end of the range lies on a tile's edge."""
    position = (coordinate + 1) * (_TILES * _TILINGS / 2) + 0.5
    return int(min(position, _TILES * _TILINGS)) if position > 0 else 0


@helper
def find_tiles(groups: Ints, point: Floats, active: Ints) -> None:
    """Tiling j is shifted by j quarters along the first coordinate, and 3j along the second."""
    first_tile = 0
    for g in range(len(groups)):
        first = _position(point[np.uint64(groups[g, 0])])
        second = _position(point[np.uint64(groups[g, 1])])
        stride = groups[g, 2]
        for j in range(_TILINGS):
            across = (first + j) // _TILINGS
            down = (second + 3 * j % _TILINGS) // _TILINGS
            active[g * _TILINGS + j] = first_tile + across + stride * down
            first_tile += _SIDE * max(stride, 1)


@strict_helper
def tile_correction(learner: Any, point: Floats, error: float, transition: Transition) -> float:
    """Learn from the linear model's TD error, and return what to add to its prediction."""
    table = learner.table
    x = learner.active
    x_next = learner.next_active
    n_active = learner.n_groups * _TILINGS
    find_tiles(learner.groups[: learner.n_groups], point, x_next)
    is_step = transition.kind == STEP
    if is_step:
        learner.g *= learner.discount * _TILE_LAMBDA
    if is_step and not learner.g > _LEAST_G:  # It is too small to divide by.
        for i in range(learner.n_tiles):
            table[i, _U] += learner.S * table[i, _E]
            table[i, _E] = learner.g * table[i, _E] + _NEGLIGIBLE
        learner.g = 1.0
        learner.S = 0.0

    u = e = 0.0  # u·x′ and ê·x′
    for q in range(n_active):
        u += table[np.uint64(x_next[q]), _U]
        e += table[np.uint64(x_next[q]), _E]
    v_next = u + learner.S * e
    if is_step:
        alpha = _STEP_SIZE / n_active
        added_to_e = alpha * (1 - learner.discount * _TILE_LAMBDA * learner.e_x) / learner.g
        added_to_u = -alpha * (learner.v - learner.v_old) - learner.S * added_to_e
        n_shared = 0
        for q in range(n_active):
            table[np.uint64(x[q]), _U] += added_to_u
            table[np.uint64(x[q]), _E] += added_to_e
            n_shared += x[q] == x_next[q]
        learner.S += (error + transition.discount * v_next - learner.v_old) * learner.g
        u += n_shared * added_to_u
        e += n_shared * added_to_e

    correction: float = u + learner.S * e
    if transition.kind != MISSING:
        learner.v = correction
        learner.v_old = v_next
        learner.e_x = learner.g * e
        learner.discount = is_step * transition.discount
        for q in range(len(x)):
            x[q] = x_next[q]
    return correction


# Selecting six inputs, so that the cost of a prediction grows only linearly with the inputs.
#
# Each feature x of each input has a trace z ← γλz + x. With δ the TD error of a model that sees
# only the target, over its usual size, and sums that forget over 3,000 rows, an input's score is
#
#     Σ over its features of (Σ zδ)² / Σ (zδ)².
#
# A feature that explains nothing adds about 1. Every 50 rows, the best input that is not selected
# replaces the worst that is, if its score is above 1.5 times that one's plus 4.

NONE_REPLACED = -1

_SELECTION_MEMORY = 3000  # updates
_ERROR_MEMORY = 100  # updates
_COMPARE_EVERY = 50  # updates
_FACTOR = 1.5
_MARGIN = 4.0
_TIE_BREAK = 1e-6  # Of two copies of one input the first wins, whatever the rounding.
_TRACE, _SUM, _SQUARES = range(3)

SELECTION = record_type(updates=np.int64, error_size=float)


@strict_helper
def _replace_worst(inputs: Ints, sums: Floats, target: int) -> int:
    """Replace the worst selected input if another is clearly better, and return its slot."""
    best = worst_slot = 0
    best_score = 0.0
    worst_score = np.inf
    for i in range(sums.shape[1] // INPUT_FEATURES):
        score = _TIE_BREAK
        for j in range(INPUT_FEATURES * i, INPUT_FEATURES * (i + 1)):
            score += sums[_SUM, j] * sums[_SUM, j] / (sums[_SQUARES, j] + 1e-9)
        score *= 1 - _TIE_BREAK * i
        is_free = i != target
        for slot in range(len(inputs)):
            is_free &= inputs[slot] != i
            if inputs[slot] == i and score < worst_score:
                worst_slot = slot
                worst_score = score
        if is_free and score > best_score:
            best = i
            best_score = score
    if best_score <= _FACTOR * worst_score + _MARGIN:
        return NONE_REPLACED
    inputs[worst_slot] = best
    return worst_slot


@strict_helper
def select_inputs(
    selection: Any,
    sums: Floats,
    inputs: Ints,
    target: int,
    x: Floats,
    error: float,
    transition: Transition,
) -> int:
    """Learn from one TD error. Return the slot of `inputs` that changed, or `NONE_REPLACED`.

    Args:
        sums: `[z or Σzδ or Σ(zδ)², feature]`.
        x: The features of all the inputs.
    """
    if transition.kind == MISSING:
        return NONE_REPLACED
    scaled_error = decay = 0.0
    kept = 1.0
    if transition.kind == STEP:
        selection.updates += 1
        difference = abs(error) + _NEGLIGIBLE - selection.error_size
        selection.error_size += difference / min(selection.updates, _ERROR_MEMORY)
        scaled_error = error / selection.error_size
        kept = 1 - 1 / _SELECTION_MEMORY
        decay = transition.discount * _LAMBDA
    for j in range(sums.shape[1]):
        product = sums[_TRACE, j] * scaled_error + _NEGLIGIBLE
        sums[_TRACE, j] = decay * sums[_TRACE, j] + x[j] + _NEGLIGIBLE
        sums[_SUM, j] = kept * sums[_SUM, j] + product
        sums[_SQUARES, j] = kept * sums[_SQUARES, j] + product * product
    if transition.kind == STEP and selection.updates % _COMPARE_EVERY == 0:
        return _replace_worst(inputs, sums, target)
    return NONE_REPLACED
