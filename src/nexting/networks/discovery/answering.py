"""A network whose only state is its answers y, made from a hidden-state model.

The columns of U are the constant 1 and then the questions, as `build_network` chooses them.
R = (BU)⁺ B is the least-squares estimate of a belief from its answers. After the action a and
the symbol o:

    z = [1, y] R T_a diag(E[a, :, o]) U;    y ← clip(z[1:] / z[0], 0, 1)

z[0] is P(o | a). Where U is square, this is exactly the model's Bayesian filter.
"""

import math
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.networks.discovery.model import Model, Tables
from nexting.networks.discovery.passes import STARTS_EPISODE, Passes, Pausable
from nexting.networks.questions import OBSERVATION, QuestionNetwork
from nexting.networks.symbols import MAX_SYMBOLS, Steps
from nexting.state import between

# Each step is tested for a change of the world, by the CUSUM test of Page (1954),
# https://doi.org/10.1093/biomet/41.1-2.100, of the network's prediction p against a flatter one,
# q ∝ √p, and against a sharper one, q ∝ p²:
#
#     s ← max(0, s + ln q(o) − ln p(o))
#
# When either sum passes a level, a change is suspected at the step where that sum left 0.

ALARM_LEVEL = 12.0  # Nats.
_FLATTER = 0
_SHARPER = 1
_MAX_STEP_EVIDENCE = 5.0  # Nats. One strange step is never enough.


class Evidence(NamedTuple):
    """The two sums of the CUSUM test.

    Attributes:
        sums: s, `[2]`.
        lengths: The number of steps since each sum was last 0, `[2]`.
    """

    sums: Floats
    lengths: Ints

    @classmethod
    def none(cls) -> "Evidence":
        """Before any step."""
        return cls(np.zeros(2, between(0, math.inf, float)), np.zeros(2, np.int64))


@helper
def add_evidence(evidence: Evidence, chances: Floats, symbol: int) -> float:
    """Count one step, given the prediction for it. Return the larger sum."""
    roots = 0.0
    squares = 0.0
    for other in range(len(chances)):
        roots += math.sqrt(chances[other])
        squares += chances[other] ** 2
    _add(evidence, _FLATTER, -math.log(math.sqrt(chances[symbol]) * roots))
    _add(evidence, _SHARPER, math.log(chances[symbol] / squares))
    return float(max(evidence.sums[_FLATTER], evidence.sums[_SHARPER]))


@helper
def _add(evidence: Evidence, which: int, log_ratio: float) -> None:
    evidence.sums[which] = max(0.0, evidence.sums[which] + min(log_ratio, _MAX_STEP_EVIDENCE))
    evidence.lengths[which] = evidence.lengths[which] + 1 if evidence.sums[which] > 0 else 0


_MIN_CHANCE = 1e-12  # After a step less likely than this, the answers start again.
_MAX_STORED = 1e12  # For an entry of R in a checkpoint.


class Matrices(NamedTuple):
    """What the kernel uses. K is the length of [1, y].

    Attributes:
        moves: R T_a, `[action, K, state]`.
        emissions: `[action or 0, symbol, state]`.
        tests: U, `[state, K]`.
        chances: R T_a E[a], `[K, action, symbol]`.
        start: [1, y] before an episode, `[K]`.
        scratch: `[state]`.
    """

    moves: Floats
    emissions: Floats
    tests: Floats
    chances: Floats
    start: Floats
    scratch: Floats


class AnswerNetwork:
    """A model, the questions chosen for it, and the matrices that update their answers.

    Attributes:
        nodes: The parent, action and symbol of each question, `[question, 3]`. Joint questions
            are not listed. They are the last columns of U.
    """

    def __init__(self, model: Model, nodes: Ints, tests: Floats, to_belief: Floats) -> None:
        self.model = model
        self.nodes = nodes
        self._to_belief = np.ascontiguousarray(to_belief)
        self._chances = chances = model.probabilities()
        moves = self._to_belief @ chances.transitions
        self.matrices = Matrices(
            moves=moves,
            emissions=np.ascontiguousarray(chances.emissions.transpose(0, 2, 1)),
            tests=tests,
            chances=np.ascontiguousarray((moves @ chances.emissions).transpose(1, 0, 2)),
            start=np.empty(tests.shape[1]),
            scratch=np.empty(model.n_states),
        )
        self.matrices.start[:] = self.answers_from(chances.start[0, 0])
        # The questions of the last `ask`, and the matrix that gives their answers from [1, y].
        self._asked: QuestionNetwork | None = None
        self._to_asked = np.empty((0, 0))

    @classmethod
    def uniform(cls, n_actions: int, n_observations: int) -> "AnswerNetwork":
        """The network with no questions, to which every symbol is equally likely."""
        model = Model.uniform(n_actions, n_observations)
        return cls(model, np.empty((0, 3), np.int64), np.ones((1, 1)), np.ones((1, 1)))

    @property
    def n_joint_questions(self) -> int:
        """How many of the answers belong to joint questions."""
        return len(self.matrices.start) - 1 - len(self.nodes)

    def answers_from(self, belief: Floats) -> Floats:
        """[1, y] for a belief, which need not be normalised."""
        z = belief @ self.matrices.tests
        answers: Floats = np.clip(z / z[0], 0, 1)
        return answers

    def ask(self, answers: Floats, questions: QuestionNetwork) -> Floats:
        """The answers to other questions, given [1, y]. Asking the same ones again is cheap."""
        if questions is not self._asked:
            transitions, emissions, _ = self._chances
            uniform = np.full(len(transitions), 1 / len(transitions))
            vectors = questions._answers_by_state(transitions, emissions[:, None], uniform)
            self._to_asked = vectors @ self._to_belief.T
            self._asked = questions
        asked: Floats = np.clip(self._to_asked @ answers, 0, 1)
        return asked

    def state(self) -> State:
        """What a checkpoint stores."""
        return {
            "model": self.model.state(),
            "nodes": self.nodes,
            "tests": self.matrices.tests,
            "to_belief": self._to_belief,
        }

    @classmethod
    def from_state(
        cls, state: Section, n_actions: int, n_observations: int, max_states: int
    ) -> "AnswerNetwork":
        """The network in a checkpoint, if a kernel can safely follow it."""
        model = Model.from_state(state.section("model"), n_actions, n_observations, max_states)
        tests = state.array("tests", (model.n_states, None), low=0, high=2)
        to_belief = state.array("to_belief", tests.shape[::-1], low=-_MAX_STORED, high=_MAX_STORED)
        nodes = state.array("nodes", (None, 3), np.int64, low=OBSERVATION, high=MAX_SYMBOLS)
        if not len(nodes) < tests.shape[1] <= model.n_states or (tests[:, 0] != 1).any():
            raise InputError("its questions do not fit its model")
        return cls(model, nodes, tests, to_belief)


@kernel
def answer_steps(
    matrices: Matrices,
    answers: Floats,
    steps: Steps,
    evidence: Evidence,
    alarm_level: float,
    tables: Floats,
) -> int:
    """Update `answers`, which is [1, y], and fill in each step's table of P(symbol | action).

    Stop early, after a step at which the evidence of a change is past `alarm_level`. Return the
    number of steps taken.
    """
    for t in range(len(tables)):
        action = steps.actions[t]
        symbol = steps.observations[t, 0]
        if steps.starts[t]:
            _copy(matrices.start, answers)
        level = 0.0
        if steps.learn[t]:
            _predict(matrices, answers, action, tables[t, action])
            level = add_evidence(evidence, tables[t, action], symbol)
        _update(matrices, answers, action, symbol)
        for next_action in range(tables.shape[1]):
            _predict(matrices, answers, next_action, tables[t, next_action])
        if level > alarm_level:
            return t + 1
    return len(tables)


@kernel
def fill_table(matrices: Matrices, answers: Floats, table: Floats) -> None:
    """P(symbol | action), given [1, y]."""
    for action in range(len(table)):
        _predict(matrices, answers, action, table[action])


@helper
def _update(matrices: Matrices, answers: Floats, action: int, symbol: int) -> None:
    emissions = matrices.emissions[action if len(matrices.emissions) > 1 else 0, symbol]
    reached = matrices.scratch
    for state in range(len(reached)):
        chance = 0.0
        for k in range(len(answers)):
            chance += answers[k] * matrices.moves[action, k, state]
        reached[state] = chance * emissions[state]
    for k in range(len(answers)):
        z = 0.0
        for state in range(len(reached)):
            z += reached[state] * matrices.tests[state, k]
        answers[k] = z
    chance = answers[0]
    if chance > _MIN_CHANCE:
        for k in range(len(answers)):
            answers[k] = min(max(answers[k] / chance, 0.0), 1.0)
        answers[0] = 1.0
    else:
        _copy(matrices.start, answers)


@helper
def _predict(matrices: Matrices, answers: Floats, action: int, chances: Floats) -> None:
    """P(symbol | action), made to sum to 1 after clipping."""
    total = 0.0
    for symbol in range(len(chances)):
        chance = 0.0
        for k in range(len(answers)):
            chance += answers[k] * matrices.chances[k, action, symbol]
        chances[symbol] = max(chance, _MIN_CHANCE)
        total += chances[symbol]
    for symbol in range(len(chances)):
        chances[symbol] /= total


@helper
def _copy(source: Floats, target: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]


# Choosing the questions, and turning a hidden-state model into a network of them.
#
# A question is a vector u of its answers from each of the model's S states. The root "after a, is
# the observation o?" is u = T_a E[a, :, o], and the child of u under the action a is T_a u. Let the
# rows of B be the model's beliefs over the window. Questions are added until the answers B u to any
# other are a linear function of theirs. The result is a linear predictive state representation:
# Littman, Sutton and Singh (2002), "Predictive representations of state", NIPS 14.
#
# A few worlds have states that no such question tells apart, because they differ only in how one
# future observation depends on another. For those, *joint* questions M_ao u are added, which ask
# "after a, is the observation o, and is the answer to u then yes?". M_ao is T_a diag(E[a, :, o]).

MIN_RESIDUAL = 0.01  # The RMS of the part of a question's answers that the others do not give.
MIN_JOINT_RESIDUAL = 0.03

_RIDGE = 1e-6  # The weight of each certain belief in B, so that B has full rank.
_STEPS_PER_PRODUCT = 2_000
_QUESTION_WORK = 80.0  # See `Pausable`.
_ENTRY_WORK = 0.004  # For each number in a large array.


class _Span:
    """The questions chosen so far, after the constant 1.

    Attributes:
        metric: A matrix C for which the length of `u @ C` is the RMS of B u.
        chosen: The vectors u.
    """

    def __init__(self, second_moments: Floats) -> None:
        self.metric = np.linalg.cholesky(second_moments)
        self.chosen: list[Floats] = []
        self._remainder = self.metric
        self.add(np.ones(len(second_moments)))

    @property
    def is_full(self) -> bool:
        """Whether every question is a linear function of those chosen."""
        return len(self.chosen) == len(self.metric)

    def residuals(self, candidates: Floats) -> Floats:
        """For each row u, the RMS error of the best linear estimate of B u from those chosen."""
        lengths: Floats = np.linalg.norm(candidates @ self._remainder, axis=-1)
        return lengths

    def add(self, question: Floats) -> None:
        """One step of Gram-Schmidt."""
        direction = question @ self._remainder
        direction /= np.linalg.norm(direction)
        self._remainder = self._remainder - np.outer(self._remainder @ direction, direction)
        self.chosen.append(question)


def build_network(passes: Passes, model: Model) -> Pausable[AnswerNetwork]:
    """The network of the fewest questions that predicts as the model does on the window."""
    chances = model.probabilities()
    span = _Span((yield from _second_moments(passes, chances)))
    nodes = yield from _choose_questions(span, chances)
    yield from _add_joint_questions(span, chances)
    tests = np.array(span.chosen).T
    orthonormal, triangle = np.linalg.qr(span.metric.T @ tests)
    to_belief = np.linalg.solve(triangle, orthonormal.T @ span.metric.T)
    yield _QUESTION_WORK + _ENTRY_WORK * model.n_states**3 / 2
    return AnswerNetwork(model, nodes, np.ascontiguousarray(tests), to_belief)


def _second_moments(passes: Passes, chances: Tables) -> Pausable[Floats]:
    """BᵀB / T. B also has a row for the belief before each episode."""
    yield from passes.forward(chances)
    n_states = chances.n_states
    n_steps = passes.window.n_steps
    n_starts = np.count_nonzero(passes.window.links == STARTS_EPISODE)
    moments: Floats = n_starts * np.outer(chances.start, chances.start)
    for first in range(0, n_steps, _STEPS_PER_PRODUCT):
        steps = slice(first, first + _STEPS_PER_PRODUCT)
        beliefs = passes.messages.forward[steps, :n_states].astype(np.float64)
        beliefs /= passes.messages.totals[steps, None]
        moments += beliefs.T @ beliefs
        yield _QUESTION_WORK + _ENTRY_WORK * beliefs.size
    return moments / (n_steps + n_starts) + _RIDGE * np.eye(n_states)


def _choose_questions(span: _Span, chances: Tables) -> Pausable[Ints]:
    """Add questions to the span. Return a row for each: its parent, action and symbol.

    Of the candidates with at least half the largest residual, the shallowest is chosen. Its
    children become candidates.
    """
    n_actions = len(chances.transitions)
    roots = (chances.transitions @ chances.emissions).transpose(0, 2, 1)  # [action, symbol, state]
    n_observations = roots.shape[1]
    symbols = range(n_observations) if n_observations > 2 else [1]  # P(0) is 1 − P(1).
    candidates = roots[:, symbols].reshape(-1, chances.n_states)
    nodes = [(OBSERVATION, action, symbol) for action in range(n_actions) for symbol in symbols]
    depths = np.ones(len(nodes))
    chosen: list[tuple[int, int, int]] = []
    while not span.is_full:
        residuals = span.residuals(candidates)
        yield _QUESTION_WORK + _ENTRY_WORK * candidates.size
        eligible = np.flatnonzero(residuals >= max(MIN_RESIDUAL, residuals.max() / 2))
        if not len(eligible):
            break
        best = eligible[np.lexsort((-residuals[eligible], depths[eligible]))[0]]
        span.add(candidates[best])
        _, _, symbol = nodes[best]
        nodes += [(len(chosen), action, symbol) for action in range(n_actions)]
        chosen.append(nodes[best])
        candidates = np.vstack([candidates, chances.transitions @ candidates[best]])
        depths = np.append(depths, [depths[best] + 1] * n_actions)
    return np.array(chosen, np.int64).reshape(-1, 3)


def _add_joint_questions(span: _Span, chances: Tables) -> Pausable[None]:
    """Add each M_ao u that the span does not explain. Most worlds need none."""
    n_actions = len(chances.transitions)
    emissions = np.broadcast_to(chances.emissions, (n_actions, *chances.emissions.shape[1:]))
    for question in span.chosen:  # The list grows, so new questions are also followed.
        while not span.is_full:
            joint = (chances.transitions * question) @ emissions
            candidates = joint.transpose(0, 2, 1).reshape(-1, chances.n_states)
            residuals = span.residuals(candidates)
            yield _QUESTION_WORK + _ENTRY_WORK * (candidates.size + chances.transitions.size)
            if residuals.max() < MIN_JOINT_RESIDUAL:
                break
            span.add(candidates[residuals.argmax()])
