"""The TD(λ) network of Tanner and Sutton (2005)."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Floats
from nexting.compiled import helper, kernel
from nexting.networks.memory import (
    STEPS,
    TRACES,
    UPDATES,
    Memory,
    Steps,
    condition_met,
    count_cues,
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

MAX_ALPHA = 1_000_000


class _Layout(NamedTuple):
    """Where the parts of x lie in a row of W: the cues, then y_{t−1} in the action's place."""

    first_cue: int  # 1 leaves out the bias. A cue below this, such as NO_CUE, has no weight.
    first_answer: int
    answer_stride: int  # 0 makes all actions share one place.


class TDNetwork(Network):
    """A TD(λ) network, which learns its answers by the rule of the paper's Figure 3.

    Args:
        questions: What it is asked.
        alpha: The step size.
        lam: How much weight a prediction's later targets get, from 0 to 1.
        lookahead: Ends each trace after this many targets. 1 is the same as `lam=0`.
        history: Adds inputs for this many action-observation pairs before the latest.
        gradient: `"cross-entropy"` drops the slope p(1 − p) from the paper's update.
        answer_network: `"per-action"` has a bias, and separate weights on the previous answers
            for each action. `"printed"` has neither, and does not learn the paper's rings.

    Examples:
        >>> network = TDNetwork(Questions.chain(2))
        >>> network.run(None, [0, 0, 1] * 1000)[-3:].round()
        array([[0., 1.],
               [1., 0.],
               [0., 0.]])
    """

    def __init__(
        self,
        questions: Questions,
        *,
        alpha: float = 1.0,
        lam: float = 1.0,
        lookahead: int | None = None,
        history: int = 0,
        gradient: Literal["paper", "cross-entropy"] = "paper",
        answer_network: Literal["per-action", "printed"] = "per-action",
    ) -> None:
        super().__init__(questions, lam, lookahead, history)
        self._options = {
            "alpha": checks.number("alpha", alpha, 0, MAX_ALPHA),
            "gradient": checks.choice("gradient", gradient, "paper", "cross-entropy"),
            "answer_network": checks.choice(
                "answer_network", answer_network, "per-action", "printed"
            ),
        }
        n, printed = len(questions), answer_network == "printed"
        n_cues = count_cues(self._wiring, self._history + 1) - printed
        n_inputs = n_cues + n * (1 if printed else questions.n_actions)
        self._reserve(n_inputs, (n + self._wiring.n_channels) * (1 + self._lookahead))
        self._layout = _Layout(int(printed), n_cues, 0 if printed else n)
        self._rule = (self._decay * float(alpha), gradient == "paper")
        self._learned = {"weights": np.full((n, n_inputs), 1 / n_inputs)}

    def _advance(self, steps: Steps, answers: Floats) -> None:
        weights = self._learned["weights"]
        _figure_3(weights, self._layout, *self._rule, self._wiring, self._memory, steps, answers)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | self._options


@kernel
def _figure_3(
    W: Floats,
    layout: _Layout,
    step_sizes: Floats,
    with_slope: bool,
    wiring: Wiring,
    memory: Memory,
    steps: Steps,
    answers: Floats,
) -> None:
    """The paper's Figure 3, with the target taken from y_t as in Equation 3.

    For each trace (i, k) whose ancestor p^(t−k−1)(i) has its condition met by the action:

        z = y_t[p^(t−k)(i)], or the observation
        p = y_{t−1}[p^(t−k−1)(i)]
        W[i] += α λ^(t−k−1) (z − p) p (1 − p) x_k

    `step_sizes[n]` is αλⁿ, and there are as many of them as the lookahead.
    """
    y = memory.answers
    for place in range(len(answers)):
        t, a, o = memory.counts[STEPS], steps.actions[place], steps.observations[place]
        new_episode = remember(memory, wiring, steps, place)
        y_before = memory.previous[row(memory, t)]
        _predict(W, layout, memory, t, y)

        kept = 0
        for trace in memory.traces[: 0 if new_episode else memory.counts[TRACES]]:
            i, k, ancestor = trace[0], trace[1], trace[2]  # ancestor = p^(t−k−1)(i)
            if condition_met(wiring, ancestor, a):
                if steps.learn[place]:
                    z, p = target(wiring, ancestor, y, o), y_before[ancestor]
                    slope = p * (1 - p) if with_slope else 1.0
                    _add_input(W[i], step_sizes[t - k - 1] * (z - p) * slope, layout, memory, k)
                    memory.counts[UPDATES] += 1
                if wiring.parent[ancestor] != OBSERVATION and t - k < len(step_sizes):
                    kept = keep_trace(memory, kept, i, k, wiring.parent[ancestor])
        finish_step(memory, kept, answers[place])


@helper
def _predict(W: Floats, layout: _Layout, memory: Memory, t: int, y: Floats) -> None:
    """Equation 1: y = σ(W x_t)."""
    first, x = _first_answer(layout, memory, t), memory.previous[row(memory, t)]
    for i in range(len(y)):
        total = 0.0
        for j in range(len(x)):
            total += W[i, first + np.uint64(j)] * x[j]
        y[i] = total
    for cue in memory.cues[row(memory, t)]:
        if cue >= layout.first_cue:
            for i in range(len(y)):
                y[i] += W[i, np.uint64(cue - layout.first_cue)]
    for i in range(len(y)):
        y[i] = logistic(y[i])


@helper
def _add_input(w: Floats, amount: float, layout: _Layout, memory: Memory, k: int) -> None:
    """w += amount · x_k."""
    for cue in memory.cues[row(memory, k)]:
        if cue >= layout.first_cue:
            w[np.uint64(cue - layout.first_cue)] += amount
    first, x = _first_answer(layout, memory, k), memory.previous[row(memory, k)]
    for j in range(len(x)):
        w[first + np.uint64(j)] += amount * x[j]


@helper
def _first_answer(layout: _Layout, memory: Memory, k: int) -> np.uint64:
    """Where y_{k−1} lies in x_k. Indices are unsigned, as in `row`, for speed."""
    return np.uint64(layout.first_answer + layout.answer_stride * memory.actions[row(memory, k)])
