"""A hidden-state model, held as expected counts, with a Dirichlet prior on each row.

A row of K counts n has the total N. Its prior has the strength κ, which gives α = κ / K to each
entry. A small κ favours rows with one likely outcome, and a large κ favours flat rows.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.state import stored

MIN_WEIGHT = 1e-9  # No event is impossible, and float32 products stay in the normal range.
PRIOR_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
START_PRIOR = 1.0
NO_SCORE = -1e300  # Below any real score.

_MIN_LOG_WEIGHT = math.log(MIN_WEIGHT)
_NEGLIGIBLE_COUNT = 1e-7  # A count below this is taken as 0, which saves most of the time.
_MAX_COUNT = 1e9  # In a checkpoint. No buffer holds so many steps.


class Tables(NamedTuple):
    """A number for each parameter of a model with S states: counts, or weights for a pass.

    Attributes:
        transitions: `[action, state left, state reached]`.
        emissions: `[action, state reached, symbol]`. The first axis has length 1 if the emissions
            are *tied*, which means that they are the same after every action.
        start: `[1, 1, state]`, for the state before an episode's first step.
    """

    transitions: Floats
    emissions: Floats
    start: Floats

    @property
    def n_states(self) -> int:
        """S."""
        return len(self.transitions[0])

    def copy(self) -> "Tables":
        """The same numbers in new tables."""
        return Tables._make(table.copy() for table in self)

    def empty_like(self) -> "Tables":
        """New tables of the same shapes, not filled in."""
        return Tables._make(np.empty(table.shape) for table in self)


@dataclass(frozen=True, eq=False)
class Model:
    """Expected counts, the strengths of their priors, and the score of the last fit.

    Attributes:
        score: F in nats, as defined in `search`. Of two models of the same steps, the one with
            the higher score is better.
    """

    counts: Tables
    transition_prior: float = 1.0
    emission_prior: float = 1.0
    score: float = NO_SCORE

    @classmethod
    def uniform(cls, n_actions: int, n_observations: int) -> "Model":
        """One state and no counts: every symbol is equally likely."""
        shapes = [(n_actions, 1, 1), (1, 1, n_observations), (1, 1, 1)]
        return cls(Tables._make(np.zeros(shape) for shape in shapes))

    @property
    def n_states(self) -> int:
        """S."""
        return self.counts.n_states

    @property
    def priors(self) -> tuple[float, float, float]:
        """κ for each of the tables."""
        return self.transition_prior, self.emission_prior, START_PRIOR

    def visits(self) -> Floats:
        """How often each state is expected to have been reached or started in."""
        visits: Floats = self.counts.emissions.sum(axis=(0, 2)) + self.counts.start[0, 0]
        return visits

    def probabilities(self) -> Tables:
        """The posterior mean of each row: (n + α) / (N + κ)."""
        return Tables._make(
            (counts + prior / counts.shape[2]) / (counts.sum(axis=2, keepdims=True) + prior)
            for counts, prior in zip(self.counts, self.priors, strict=True)
        )

    def regrouped(self, membership: Floats) -> "Model":
        """Merge or drop states. `membership[old, new]` is 1 where `old` becomes part of `new`."""
        counts = Tables(
            transitions=membership.T @ self.counts.transitions @ membership,
            emissions=membership.T @ self.counts.emissions,
            start=self.counts.start @ membership,
        )
        return Model(counts, self.transition_prior, self.emission_prior)

    def with_best_priors(self) -> "Model":
        """Choose the priors, and tie the emissions or not, to give the counts the most evidence.

        This lets the same constants serve deterministic and noisy worlds.
        """
        counts = self.counts
        _, transition_prior = _best_prior(counts.transitions)
        evidence, emission_prior = _best_prior(counts.emissions)
        if len(counts.emissions) > 1:
            tied = counts.emissions.sum(axis=0, keepdims=True)
            tied_evidence, tied_prior = _best_prior(tied)
            if tied_evidence >= evidence:
                counts = counts._replace(emissions=tied)
                emission_prior = tied_prior
        return Model(counts, transition_prior, emission_prior)

    def with_neutral_priors(self) -> "Model":
        """The same counts, with κ = 1."""
        return replace(self, transition_prior=1.0, emission_prior=1.0)

    def state(self) -> State:
        """What a checkpoint stores."""
        priors = np.array([self.transition_prior, self.emission_prior])
        return {"priors": priors, "score": self.score, **stored(self.counts)}

    @classmethod
    def from_state(
        cls, state: Section, n_actions: int, n_observations: int, max_states: int
    ) -> "Model":
        """The model in a checkpoint, if a kernel can safely follow it."""

        def table(name: str, *shape: int | None) -> Floats:
            return state.array(name, shape, low=0, high=_MAX_COUNT)

        start = table("start", 1, 1, None)
        n_states = checks.whole_number("its number of states", start.size, 1, max_states)
        is_tied = len(table("emissions", None, n_states, n_observations)) == 1
        counts = Tables(
            transitions=table("transitions", n_actions, n_states, n_states),
            emissions=table("emissions", 1 if is_tied else n_actions, n_states, n_observations),
            start=start,
        )
        priors = state.array("priors", (2,), low=min(PRIOR_STRENGTHS), high=max(PRIOR_STRENGTHS))
        score = checks.number("its score", state.value("score"))
        return cls(counts, float(priors[0]), float(priors[1]), score)


def _best_prior(counts: Floats) -> tuple[float, float]:
    """The highest log evidence of a table, and the κ that gives it."""
    return max((log_evidence(counts, prior), prior) for prior in PRIOR_STRENGTHS)


@kernel
def log_evidence(counts: Floats, prior: float) -> float:
    """The log probability of a table of counts under a prior of strength κ.

    Σ_rows [lnΓ(κ) − lnΓ(κ + N) + Σ_j (lnΓ(n_j + α) − lnΓ(α))]
    """
    alpha = prior / counts.shape[2]
    log_gamma_alpha = math.lgamma(alpha)
    evidence = 0.0
    for layer in range(counts.shape[0]):
        for i in range(counts.shape[1]):
            row = counts[layer, i]
            evidence += math.lgamma(prior) - math.lgamma(prior + _sum(row))
            for j in range(len(row)):
                if row[j] > _NEGLIGIBLE_COUNT:
                    evidence += math.lgamma(row[j] + alpha) - log_gamma_alpha
    return evidence


@kernel
def variational_weights(counts: Floats, prior: float, weights: Floats) -> float:
    """Fill in a table's weights exp(l), and return the posterior's divergence from the prior.

        l_j = max(ψ(n_j + α) − ψ(N + κ), ln 1e-9)
        KL  = Σ_rows [lnΓ(N + κ) − lnΓ(κ) + Σ_j (lnΓ(α) − lnΓ(n_j + α) + n_j l_j)]

    A row of weights sums to less than 1, and far less if it has few counts. That is how
    variational Bayes empties the states that a model does not need.
    """
    alpha = prior / counts.shape[2]
    log_gamma_alpha = math.lgamma(alpha)
    digamma_alpha = _digamma(alpha)
    divergence = 0.0
    for layer in range(counts.shape[0]):
        for i in range(counts.shape[1]):
            row = counts[layer, i]
            total = _sum(row) + prior
            digamma_total = _digamma(total)
            unseen_weight = math.exp(max(digamma_alpha - digamma_total, _MIN_LOG_WEIGHT))
            divergence += math.lgamma(total) - math.lgamma(prior)
            for j in range(len(row)):
                weights[layer, i, j] = unseen_weight
                if row[j] > _NEGLIGIBLE_COUNT:
                    log_weight = max(_digamma(row[j] + alpha) - digamma_total, _MIN_LOG_WEIGHT)
                    weights[layer, i, j] = math.exp(log_weight)
                    divergence += log_gamma_alpha - math.lgamma(row[j] + alpha)
                    divergence += row[j] * log_weight
    return divergence


@kernel
def em_weights(counts: Floats, prior: float, max_boost: float, weights: Floats) -> None:
    """Replace a table's weights by θ = (n + α) / (N + κ), moved further the way that they moved.

    If `max_boost` is above 0, θ is multiplied by min(θ / θ_previous, max_boost), and each row is
    normalised again. This is over-relaxed EM: Salakhutdinov and Roweis (2003), "Adaptive
    overrelaxed bound optimization methods", ICML.
    """
    alpha = prior / counts.shape[2]
    for layer in range(counts.shape[0]):
        for i in range(counts.shape[1]):
            row = weights[layer, i]
            scale = 1 / (_sum(counts[layer, i]) + prior)
            for j in range(len(row)):
                theta = (counts[layer, i, j] + alpha) * scale
                row[j] = theta * min(theta / row[j], max_boost) if max_boost > 0 else theta
            scale = 1 / _sum(row)
            for j in range(len(row)):
                row[j] = max(row[j] * scale, MIN_WEIGHT)


@kernel
def balance_columns(transitions: Floats, rounds: int) -> None:
    """Normalise each matrix's columns and then its rows, several times, so that both sum to 1.

    Sinkhorn and Knopp (1967), https://doi.org/10.2140/pjm.1967.21.343.
    """
    n_actions, n_states, _ = transitions.shape
    for action in range(n_actions):
        matrix = transitions[action]
        for _ in range(rounds):
            for j in range(n_states):
                total = 0.0
                for i in range(n_states):
                    total += matrix[i, j]
                scale = 1 / total
                for i in range(n_states):
                    matrix[i, j] *= scale
            for i in range(n_states):
                scale = 1 / _sum(matrix[i])
                for j in range(n_states):
                    matrix[i, j] *= scale


@helper
def _sum(row: Floats) -> float:
    total = 0.0
    for j in range(len(row)):
        total += row[j]
    return total


@helper
def _digamma(x: float) -> float:
    """ψ(x) for x > 0, to about 1e-8: ψ(x) = ψ(x + 6) − Σₖ 1 / (x + k), then Stirling's series."""
    shift = (2 * x + 1) / (x * (x + 1))
    shift += (2 * x + 5) / ((x + 2) * (x + 3))
    shift += (2 * x + 9) / ((x + 4) * (x + 5))
    inverse = 1 / (x + 6)
    square = inverse * inverse
    series = square * (1 / 12 - square * (1 / 120 - square / 252))
    return math.log(x + 6) - inverse / 2 - series - shift
