"""True online emphatic TD(λ).

Sutton (2015), "True online emphatic TD(λ): quick reference and implementation guide".
https://arxiv.org/abs/1507.07147
"""

from numpy.typing import ArrayLike

from nexting.compiled import strict_helper
from nexting.learners.arguments import OnDivergence, resolve
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update, update


@strict_helper
def _emphatic(t: Transition) -> Update:
    """F ← ρ₋γF + I
    M = λI + (1 − λ)F
    e ← ρ[γλe + αM(1 − ργλ e·x)x]
    w ← w + δe + (v − v_old)(e − αMρx)

    F is the follow-on trace, M the emphasis and I the interest. ρ₋ is the importance ratio of the
    previous step, and ρ₋F is carried from that step.
    """
    follow_on = t.gamma * t.carried[0] + t.interest
    emphasis = t.lam * t.interest + (1 - t.lam) * follow_on
    decay = t.rho * t.gamma * t.lam
    step_size = t.rho * t.alpha * emphasis
    return update(
        decay=decay,
        increment=step_size * (1 - decay * t.e_x),
        along_e=t.delta + (t.v - t.v_old),
        along_x=-step_size * (t.v - t.v_old),
        carried=(t.rho * follow_on, 0.0),
    )


class EmphaticTD(LazyLearner):
    """True online emphatic TD(λ), which is stable off-policy because it reweights its updates.

    Give each transition's ratio as `rho=`. The emphasis can reach 1/(1 − γ) and more, so `alpha`
    must be smaller than for the other learners.

    Args:
        interest: How much accuracy matters in a state. In `start`, `step` and `run` it belongs to
            the new state, as `gamma` does.

    The other arguments are those of `TrueOnlineTD`.
    """

    _rule = Rule(_emphatic)
    _overrides = ("gamma", "lam", "alpha", "rho", "interest")

    def __init__(
        self,
        n_features: int,
        alpha: ArrayLike = 0.1,
        gamma: ArrayLike = 0.97,
        lam: ArrayLike = 0.9,
        interest: ArrayLike = 1.0,
        *,
        n_predictions: int | None = None,
        independent: bool = False,
        initial_weights: ArrayLike | None = None,
        on_divergence: OnDivergence = "raise",
        threads: int = 1,
    ) -> None:
        rates = {"alpha": alpha, "gamma": gamma, "lam": lam, "interest": interest}
        settings = resolve(n_features, n_predictions, independent, on_divergence, **rates)
        self._build(settings, initial_weights, threads)
