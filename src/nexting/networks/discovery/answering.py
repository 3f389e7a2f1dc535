"""A network whose only state is its answers y, made from a hidden-state model.

The columns of U are the constant 1 and then the questions, as in `selection`. R = (BU)⁺ B is the
least-squares estimate of a belief from its answers. After the action a and the symbol o:

    z = [1, y] R T_a diag(E[a, :, o]) U;    y ← clip(z[1:] / z[0], 0, 1)

z[0] is P(o | a). Where U is square, this is exactly the model's Bayesian filter.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.networks.discovery.change import Evidence, add_evidence
from nexting.networks.discovery.model import Model
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import MAX_SYMBOLS, Steps
from nexting.networks.wiring import OBSERVATION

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
            vectors = questions._answers_by_state(transitions, transitions @ emissions)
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
