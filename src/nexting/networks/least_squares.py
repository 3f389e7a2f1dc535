"""A least-squares TD(λ) network: one Kalman step for each prediction, once its target is known.

The traces and targets are those of Tanner and Sutton (2005), whose figures and equations are named:
https://doi.org/10.1145/1102351.1102463. The Kalman step is our own addition.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.learners.lstd import dot
from nexting.networks.network import (
    NO_INPUT,
    WEIGHT,
    Memory,
    Network,
    count_binary_inputs,
    count_rows,
    finish_step,
    is_same_prediction,
    keep_trace,
    logistic,
    row,
    store_input,
)
from nexting.networks.questions import QuestionNetwork, Wiring, condition_met, continuation, target
from nexting.networks.symbols import Steps
from nexting.state import between

_FIRST_VARIANCE = 10.0
_MAX_VARIANCE = 1000.0  # Bounds the step along an input that has been 0 for a long time.
_MIN_SLOPE = 0.003
_MAX_CHANGE = 5.0  # One step changes w·x by no more than this, however wrong the answer was.
_DRIFT = 0.02  # The variance added to a weight at each update, before scaling.
_DRIFT_OFFSET = 2.0  # Added to E, so that the drift is finite before any error.


class _Model(NamedTuple):
    """What is learned. A *case* is the latest action and symbol, or with bits the latest action.

    Attributes:
        weights: w, `[node, case, input]`.
        covariances: P, `[node, case, input, input]`.
        squared_errors: E, the sum of all the squared errors so far, `[node, case]`.
        targets: V, the λ-weighted target so far of each recent prediction, `[row, node]`.
    """

    weights: Floats
    covariances: Floats
    squared_errors: Floats
    targets: Floats


class LeastSquaresTDNetwork(Network):
    """A TD(λ) network with no step size, which needs about a tenth of `TDNetwork`'s steps.

    Each node keeps weights and a covariance matrix for each action-observation pair (with a vector
    of bits, for each action). Memory, and the time for a step, grow as `len(questions)` cubed.

    Args:
        questions: What it is asked.
        lam: How much weight a prediction's later targets get, from 0 to 1.
        lookahead: Ends each trace after this many targets. 1 is the same as `lam=0`. The default
            is the questions' depth, and with options at least 12.
        history: Adds inputs for this many action-observation pairs before the latest.

    Examples:
        >>> network = LeastSquaresTDNetwork(QuestionNetwork.chain(2))
        >>> network.run(None, [0, 0, 1] * 50)[-3:].round()
        array([[0., 1.],
               [1., 0.],
               [0., 0.]])
    """

    def __init__(
        self,
        questions: QuestionNetwork,
        *,
        lam: float = 1.0,
        lookahead: int | None = None,
        history: int = 0,
    ) -> None:
        super().__init__(questions, lam, lookahead, history)
        n = len(questions)
        wiring = self._wiring
        by_pair = wiring.n_channels == 1  # The case gives the latest pair, so x leaves it out.
        n_cases = wiring.n_actions * (wiring.n_values if by_pair else 1)
        m = count_binary_inputs(wiring, self._history + (not by_pair)) + n
        self._reserve(n_cases * (m * m + m + 1), 2 * m * m)
        self._learned = _Model(
            weights=np.zeros((n, n_cases, m), WEIGHT),
            covariances=np.tile(_FIRST_VARIANCE * np.eye(m), (n, n_cases, 1, 1)).view(WEIGHT),
            squared_errors=np.zeros((n, n_cases), between(0, 1e50, float)),
            targets=np.zeros((count_rows(self._lookahead), n), WEIGHT),
        )
        self._scratch = np.empty((2, m))

    def _advance(self, steps: Steps, answers: Floats) -> None:
        _learn(
            self._learned, self._decay, self._scratch, self._wiring, self._memory, steps, answers
        )

    def _check_restored(self) -> None:
        super()._check_restored()
        for P in self._learned.covariances:
            if not np.allclose(P, P.mT, atol=1e-6) or np.linalg.eigvalsh(P).min() < -1e-6:
                raise InputError("it holds an impossible covariance")


@kernel
def _learn(
    model: _Model,
    decay: Floats,
    scratch: Floats,
    wiring: Wiring,
    memory: Memory,
    steps: Steps,
    answers: Floats,
) -> None:
    """Follow Figure 3's traces, but sum a prediction's target and learn from it once, at its end.

    Equation 6's target is the prediction plus its temporal differences: V = y + Σₙ λⁿ (zₙ − pₙ).
    Each difference is weighted by its trace's chance, which is 1 unless an option stops by chance.
    `decay[n]` is λⁿ, and there are as many of them as the lookahead.
    """
    y = memory.answers
    counts = memory.counts[0]
    V = model.targets
    x = scratch[0]
    for index in range(len(answers)):
        t = counts.steps
        a = steps.actions[index]
        o = steps.observations[index]
        new_episode = store_input(memory, wiring, steps, index)
        y_before = memory.previous[row(memory, t)]
        case = _fill_input(memory, wiring, t, x)
        step_in_x = t
        for i in range(len(y)):
            y[i] = logistic(dot(model.weights[i, case], x))
            V[row(memory, t), i] = y[i]

        kept = 0
        kept_before = 0  # Those of earlier predictions than this trace's.
        traces = memory.traces[: counts.traces]
        for j, trace in enumerate(traces):
            i = trace.node
            k = trace.step
            ancestor = trace.ancestor
            met = not new_episode and condition_met(wiring, ancestor, a)
            if met:
                gamma = continuation(wiring, ancestor, o)
                difference = target(wiring, ancestor, gamma, y, o) - y_before[ancestor]
                V[row(memory, k), i] += decay[t - k - 1] * trace.chance * difference
                if t - k < len(decay):
                    kept = keep_trace(memory, kept, wiring, trace, gamma)
            if j + 1 < len(traces) and is_same_prediction(trace, traces[j + 1]):
                continue
            has_ended = kept == kept_before
            kept_before = kept
            if has_ended and steps.learn[index] and (met or t - k > 1):
                if step_in_x != k:
                    case = _fill_input(memory, wiring, k, x)
                    step_in_x = k
                _kalman_step(model, i, case, x, V[row(memory, k), i], scratch[1])
                counts.updates += 1
        finish_step(memory, kept, answers[index])


@helper
def _kalman_step(model: _Model, i: int, case: int, x: Floats, V: float, g: Floats) -> None:
    """An extended Kalman filter's step for the logistic unit p = σ(w·x), towards the target V.

        s = max(p(1 − p), |V − p| / 5, 0.003);  g = Px
        w += g (V − p) / (1 + s x·g)
        P −= s g gᵀ / (1 + s x·g)
        E += (V − p)²;  Pⱼⱼ += 0.02 (1 + wⱼ²) / (2 + E)

    The last line lets the weights drift, since the inputs are answers that are still being learned.
    In a deterministic world E stops growing, so the drift stays. In a stochastic one it falls to 0.
    """
    w = model.weights[i, case]
    P = model.covariances[i, case]
    p = logistic(dot(w, x))
    s = max(p * (1 - p), abs(V - p) / _MAX_CHANGE, _MIN_SLOPE)
    for j in range(len(x)):
        g[j] = dot(P[j], x)
    gain = 1 / (1 + s * dot(x, g))
    for j in range(len(x)):
        w[j] += g[j] * (V - p) * gain
        g[j] *= np.sqrt(s * gain)
    model.squared_errors[i, case] += (V - p) ** 2
    drift = _DRIFT / (_DRIFT_OFFSET + model.squared_errors[i, case])
    for j in range(len(x)):
        P_j = P[j]
        g_j = g[j]
        for column in range(len(x)):
            P_j[column] -= g_j * g[column]
        P_j[j] = min(P_j[j] + drift * (1 + w[j] ** 2), _MAX_VARIANCE)


@helper
def _fill_input(memory: Memory, wiring: Wiring, k: int, x: Floats) -> int:
    """Fill in x_k, its binary inputs and then y_{k−1}, and return the case of step k."""
    ones = memory.ones[row(memory, k)]
    previous = memory.previous[row(memory, k)]
    by_pair = wiring.n_channels == 1
    n_binary = len(x) - len(previous)
    for j in range(len(x)):
        x[j] = 0.0 if j < n_binary else previous[j - n_binary]
    for one in ones[1 if by_pair else 0 :]:
        if one != NO_INPUT:  # Without its latest pair, a sequence is its parent in the heap.
            x[(one - 1) // (wiring.n_actions * wiring.n_values) if by_pair else one] = 1.0
    return int(ones[1] - 1 if by_pair else memory.actions[row(memory, k)])
