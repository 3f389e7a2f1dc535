"""A least-squares TD(λ) network: one Kalman step for each prediction, once its target is known."""

from typing import NamedTuple, Self

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.learners.lstd import dot
from nexting.networks.memory import (
    NO_CUE,
    STEPS,
    TRACES,
    UPDATES,
    Memory,
    Steps,
    condition_met,
    count_cues,
    count_rows,
    finish_step,
    keep_trace,
    logistic,
    remember,
    row,
    target,
)
from nexting.networks.network import Network
from nexting.networks.questions import Questions
from nexting.networks.wiring import OBSERVATION, Wiring

_FIRST_VARIANCE = 10.0
_MOST_VARIANCE = 1000.0  # Bounds the step along an input that has long been idle.
_LEAST_SLOPE = 0.003
_MOST_MOVE = 5.0  # One step moves w·x no further than this, however wrong the answer was.
_DRIFT, _DRIFT_DELAY = 0.02, 2.0


class _Model(NamedTuple):
    """The first three have an entry for each node and case, where a case is an action and symbol.

    Attributes:
        weights: w.
        covariances: P.
        squared_errors: E, the sum of all the squared errors so far.
        targets: V, the λ-weighted target so far of each recent prediction, by row and node.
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
        lookahead: Ends each trace after this many targets. 1 is the same as `lam=0`.
        history: Adds inputs for this many action-observation pairs before the latest.

    Examples:
        >>> network = LeastSquaresTDNetwork(Questions.chain(2))
        >>> network.run(None, [0, 0, 1] * 50)[-3:].round()
        array([[0., 1.],
               [1., 0.],
               [0., 0.]])
    """

    def __init__(
        self,
        questions: Questions,
        *,
        lam: float = 1.0,
        lookahead: int | None = None,
        history: int = 0,
    ) -> None:
        super().__init__(questions, lam, lookahead, history)
        n, wiring = len(questions), self._wiring
        by_pair = wiring.n_channels == 1  # Then the case tells the latest pair, and x need not.
        n_cases = wiring.n_actions * (wiring.n_values if by_pair else 1)
        m = count_cues(wiring, self._history + (not by_pair)) + n
        self._reserve(n_cases * (m * m + m + 1), 2 * m * m)
        self._model = _Model(
            weights=np.zeros((n, n_cases, m)),
            covariances=np.tile(_FIRST_VARIANCE * np.eye(m), (n, n_cases, 1, 1)),
            squared_errors=np.zeros((n, n_cases)),
            targets=np.zeros((count_rows(self._lookahead), n)),
        )
        self._learned = self._model._asdict()
        self._scratch = np.empty((2, m))

    def _advance(self, steps: Steps, answers: Floats) -> None:
        _learn(self._model, self._decay, self._scratch, self._wiring, self._memory, steps, answers)

    @classmethod
    def _restore(cls, state: Section) -> Self:
        network = super()._restore(state)
        model = network._model
        sound = all(
            np.allclose(P, P.mT, atol=1e-6) and np.linalg.eigvalsh(P).min() > -1e-6
            for P in model.covariances
        )
        if not sound or model.squared_errors.min() < 0:
            raise InputError("it holds an impossible covariance, or a negative sum of squares")
        return network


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
    """Follow Figure 3's traces, but sum each one's target and learn from it once, at its end.

    Equation 6's target is the prediction plus its temporal differences: V = y + Σₙ λⁿ (zₙ − pₙ).
    `decay[n]` is λⁿ, and there are as many of them as the lookahead.
    """
    y, V, x = memory.answers, model.targets, scratch[0]
    for place in range(len(answers)):
        t, a, o = memory.counts[STEPS], steps.actions[place], steps.observations[place]
        new_episode = remember(memory, wiring, steps, place)
        y_before = memory.previous[row(memory, t)]
        case, in_x = _recall_input(memory, wiring, t, x), t
        for i in range(len(y)):
            y[i] = V[row(memory, t), i] = logistic(dot(model.weights[i, case], x))

        kept = 0
        for trace in memory.traces[: memory.counts[TRACES]]:
            i, k, ancestor = trace[0], trace[1], trace[2]
            met = not new_episode and condition_met(wiring, ancestor, a)
            if met:
                difference = target(wiring, ancestor, y, o) - y_before[ancestor]
                V[row(memory, k), i] += decay[t - k - 1] * difference
            if met and wiring.parent[ancestor] != OBSERVATION and t - k < len(decay):
                kept = keep_trace(memory, kept, i, k, wiring.parent[ancestor])
            elif steps.learn[place] and (met or t - k > 1):
                if in_x != k:
                    case, in_x = _recall_input(memory, wiring, k, x), k
                _kalman_step(model, i, case, x, V[row(memory, k), i], scratch[1])
                memory.counts[UPDATES] += 1
        finish_step(memory, kept, answers[place])


@helper
def _kalman_step(model: _Model, i: int, case: int, x: Floats, V: float, g: Floats) -> None:
    """An extended Kalman filter's step for the logistic unit p = σ(w·x), towards the target V.

        s = max(p(1 − p), |V − p| / 5, 0.003);  g = Px
        w += g (V − p) / (1 + s x·g)
        P −= s g gᵀ / (1 + s x·g)
        E += (V − p)²;  Pⱼⱼ += 0.02 (1 + wⱼ²) / (2 + E)

    The last line lets the weights drift, since the inputs are answers that are still being learned.
    Where errors die out E stops growing and the drift stays, but in a stochastic world it fades.
    """
    w, P = model.weights[i, case], model.covariances[i, case]
    p = logistic(dot(w, x))
    s = max(p * (1 - p), abs(V - p) / _MOST_MOVE, _LEAST_SLOPE)
    for j in range(len(x)):
        g[j] = dot(P[j], x)
    gain = 1 / (1 + s * dot(x, g))
    for j in range(len(x)):
        w[j] += g[j] * (V - p) * gain
        g[j] *= np.sqrt(s * gain)
    model.squared_errors[i, case] += (V - p) ** 2
    drift = _DRIFT / (_DRIFT_DELAY + model.squared_errors[i, case])
    for j in range(len(x)):
        P_j, g_j = P[j], g[j]
        for column in range(len(x)):
            P_j[column] -= g_j * g[column]
        P_j[j] = min(P_j[j] + drift * (1 + w[j] ** 2), _MOST_VARIANCE)


@helper
def _recall_input(memory: Memory, wiring: Wiring, k: int, x: Floats) -> int:
    """Fill in x_k, its cues and then y_{k−1}, and return the case of step k."""
    cues, previous = memory.cues[row(memory, k)], memory.previous[row(memory, k)]
    by_pair, n_cues = wiring.n_channels == 1, len(x) - len(previous)
    for j in range(len(x)):
        x[j] = 0.0 if j < n_cues else previous[j - n_cues]
    for cue in cues[1 if by_pair else 0 :]:
        if cue != NO_CUE:  # Without its latest pair, a sequence is its parent in the heap.
            x[(cue - 1) // (wiring.n_actions * wiring.n_values) if by_pair else cue] = 1.0
    return int(cues[1] - 1 if by_pair else memory.actions[row(memory, k)])
