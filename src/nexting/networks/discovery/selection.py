"""Choosing the questions, and turning a hidden-state model into a network of them.

A question is a vector u of its answers from each of the model's S states. The root "after a, is
the observation o?" is u = T_a E[a, :, o], and the child of u under the action a is T_a u. Let the
rows of B be the model's beliefs over the window. Questions are added until the answers B u to any
other are a linear function of theirs. The result is a linear predictive state representation:
Littman, Sutton and Singh (2002), "Predictive representations of state", NIPS 14.

A few worlds have states that no such question tells apart, because they differ only in how one
future observation depends on another. For those, *joint* questions M_ao u are added, which ask
"after a, is the observation o, and is the answer to u then yes?". M_ao is T_a diag(E[a, :, o]).
"""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.networks.discovery.answering import AnswerNetwork
from nexting.networks.discovery.buffer import STARTS_EPISODE
from nexting.networks.discovery.model import Model, Tables
from nexting.networks.discovery.passes import Passes, Task
from nexting.networks.wiring import OBSERVATION

MIN_RESIDUAL = 0.01  # The RMS of the part of a question's answers that the others do not give.
MIN_JOINT_RESIDUAL = 0.03

_RIDGE = 1e-6  # The weight of each certain belief in B, so that B has full rank.
_STEPS_PER_PRODUCT = 2_000
_QUESTION_WORK = 80.0  # See `Task`.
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


def build_network(passes: Passes, model: Model) -> Task[AnswerNetwork]:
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


def _second_moments(passes: Passes, chances: Tables) -> Task[Floats]:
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


def _choose_questions(span: _Span, chances: Tables) -> Task[Ints]:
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


def _add_joint_questions(span: _Span, chances: Tables) -> Task[None]:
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
