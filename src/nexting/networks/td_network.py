"""The TD(λ) network of Tanner and Sutton (2005), https://doi.org/10.1145/1102351.1102463."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Floats
from nexting.compiled import helper, kernel
from nexting.networks.network import (
    WEIGHT,
    Memory,
    Network,
    count_binary_inputs,
    finish_step,
    keep_trace,
    logistic,
    row,
    store_input,
)
from nexting.networks.questions import QuestionNetwork, Wiring, condition_met, continuation, target
from nexting.networks.symbols import Steps

MAX_ALPHA = 1_000_000


class _Layout(NamedTuple):
    """Where the parts of x lie in a row of W: the binary inputs, then y_{t−1} for each action.

    Attributes:
        first_binary: The first binary input that has a weight. 1 leaves out the bias.
        first_answer: The column of W at which the weights on y_{t−1} begin.
        answer_stride: The distance between those of two actions. With 0, all actions share them.
    """

    first_binary: int
    first_answer: int
    answer_stride: int


class _Learned(NamedTuple):
    """W, `[node, input]`."""

    weights: Floats


class TDNetwork(Network):
    """A TD(λ) network, which learns its answers by the rule of the paper's Figure 3.

    Args:
        questions: What it is asked.
        alpha: The step size.
        lam: How much weight a prediction's later targets get, from 0 to 1.
        lookahead: Ends each trace after this many targets. 1 is the same as `lam=0`. The default
            is the questions' depth, and with options at least 12.
        history: Adds inputs for this many action-observation pairs before the latest.
        gradient: `"cross-entropy"` drops the slope p(1 − p) from the paper's update.
        answer_network: `"per-action"` has a bias, and separate weights on the previous answers
            for each action. `"printed"` has neither, and does not learn the paper's rings.

    Examples:
        >>> network = TDNetwork(QuestionNetwork.chain(2))
        >>> network.run(None, [0, 0, 1] * 1000)[-3:].round()
        array([[0., 1.],
               [1., 0.],
               [0., 0.]])
    """

    def __init__(
        self,
        questions: QuestionNetwork,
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
        n = len(questions)
        printed = answer_network == "printed"
        n_binary = count_binary_inputs(self._wiring, self._history + 1) - printed
        n_inputs = n_binary + n * (1 if printed else questions.n_actions)
        self._reserve(n_inputs, n + self._wiring.n_channels)
        self._layout = _Layout(
            first_binary=int(printed), first_answer=n_binary, answer_stride=0 if printed else n
        )
        self._step_sizes = self._decay * float(alpha)
        self._with_slope = gradient == "paper"
        self._learned = _Learned(np.full((n, n_inputs), 1 / n_inputs, WEIGHT))

    def _advance(self, steps: Steps, answers: Floats) -> None:
        weights = self._learned.weights
        rule = (self._layout, self._step_sizes, self._with_slope)
        _figure_3(weights, *rule, self._wiring, self._memory, steps, answers)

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

    An ancestor that is an option goes on with the chance γ. That part of z is its own new answer,
    and that part of the trace stays with it. The update is weighted by the trace's chance.
    A question with an option takes the slope at its own prediction y_k[i], as Equation 7 does.
    Otherwise an answer near 0 could be driven to 0 by its later steps, whose slopes are larger.

    W is `[node, input]`, and `answers` is `[step, node]`. `step_sizes[n]` is αλⁿ, and there are as
    many of them as the lookahead.
    """
    y = memory.answers
    counts = memory.counts[0]
    for index in range(len(answers)):
        t = counts.steps
        a = steps.actions[index]
        o = steps.observations[index]
        new_episode = store_input(memory, wiring, steps, index)
        y_before = memory.previous[row(memory, t)]
        _predict(W, layout, memory, t, y)

        kept = 0
        for trace in memory.traces[: 0 if new_episode else counts.traces]:
            i = trace.node
            k = trace.step
            ancestor = trace.ancestor  # ancestor = p^(t−k−1)(i)
            if condition_met(wiring, ancestor, a):
                gamma = continuation(wiring, ancestor, o)
                if steps.learn[index]:
                    z = target(wiring, ancestor, gamma, y, o)
                    p = y_before[ancestor]
                    q = memory.previous[row(memory, k + 1), i] if wiring.has_option[i] else p
                    slope = q * (1 - q) if with_slope else 1.0
                    step_size = step_sizes[t - k - 1] * trace.chance
                    _add_input(W[i], step_size * (z - p) * slope, layout, memory, k)
                    counts.updates += 1
                if t - k < len(step_sizes):
                    kept = keep_trace(memory, kept, wiring, trace, gamma)
        finish_step(memory, kept, answers[index])


@helper
def _predict(W: Floats, layout: _Layout, memory: Memory, t: int, y: Floats) -> None:
    """Equation 1: y = σ(W x_t)."""
    first = _first_answer(layout, memory, t)
    x = memory.previous[row(memory, t)]
    for i in range(len(y)):
        total = 0.0
        for j in range(len(x)):
            total += W[i, first + np.uint64(j)] * x[j]
        y[i] = total
    for one in memory.ones[row(memory, t)]:
        if one >= layout.first_binary:
            for i in range(len(y)):
                y[i] += W[i, np.uint64(one - layout.first_binary)]
    for i in range(len(y)):
        y[i] = logistic(y[i])


@helper
def _add_input(w: Floats, amount: float, layout: _Layout, memory: Memory, k: int) -> None:
    """w += amount · x_k."""
    for one in memory.ones[row(memory, k)]:
        if one >= layout.first_binary:
            w[np.uint64(one - layout.first_binary)] += amount
    first = _first_answer(layout, memory, k)
    x = memory.previous[row(memory, k)]
    for j in range(len(x)):
        w[first + np.uint64(j)] += amount * x[j]


@helper
def _first_answer(layout: _Layout, memory: Memory, k: int) -> np.uint64:
    """Where y_{k−1} lies in x_k. Indices are unsigned, as in `row`, for speed."""
    return np.uint64(layout.first_answer + layout.answer_stride * memory.actions[row(memory, k)])
