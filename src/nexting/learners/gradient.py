"""Gradient TD with eligibility traces: GTD(λ), and TDRC(λ), which regularises its corrections.

Maei (2011), "Gradient temporal-difference learning algorithms", PhD thesis, chapter 7.
https://webdocs.cs.ualberta.ca/~sutton/papers/maei-thesis-2011.pdf

Ghiassian and others (2020), "Gradient temporal-difference learning with regularized corrections".
https://arxiv.org/abs/2007.00611
"""

from numpy.typing import ArrayLike

from nexting.compiled import strict_helper
from nexting.learners.arguments import OnDivergence, resolve
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update, update


@strict_helper
def gradient_td(t: Transition, kappa: float) -> Update:
    """e ← ρ(γλe + x)
    w ← w + α[δe − γ′(1 − λ′)(e·h)x′]
    h ← h + β[δe − (h·x)x − κh]

    κ regularises h. It is 0 for GTD(λ) and 1 for TDRC(λ).

    Computing e·h directly would visit every feature. So e·h and e·e are carried from step to step,
    and updated by putting the equations above into those products.
    """
    last_e_h, last_e_e = t.carried
    k = t.gamma * t.lam
    h_kept = 1 - t.beta * kappa
    # Products with the new trace.
    e_x = t.rho * (k * t.e_x + t.x_x)
    e_h = t.rho * (k * last_e_h + t.h_x)
    e_e = t.rho * t.rho * (k * k * last_e_e + 2 * k * t.e_x + t.x_x)
    e_new_h = h_kept * e_h + t.beta * (t.delta * e_e - t.h_x * e_x)
    return update(
        decay=t.rho * k,
        increment=t.rho,
        along_e=t.alpha * t.delta,
        along_next=-t.alpha * t.gamma_next * (1 - t.lam_next) * e_h,
        h_kept=h_kept,
        h_along_e=t.beta * t.delta,
        h_along_x=-t.beta * t.h_x,
        carried=(e_new_h, e_e),
    )


@strict_helper
def _gtd(t: Transition) -> Update:
    return gradient_td(t, kappa=0.0)


class GTD(LazyLearner):
    """Gradient TD(λ), which stays stable off-policy. Give each transition's ratio as `rho=`.

    Args:
        beta: The step size of the auxiliary weights. By default it follows `alpha`. With 0, this
            is off-policy TD(λ).

    The other arguments are those of `TrueOnlineTD`.
    """

    _rule = Rule(_gtd, auxiliary=True)
    _overrides = ("gamma", "lam", "alpha", "rho")

    def __init__(
        self,
        n_features: int,
        alpha: ArrayLike = 0.1,
        gamma: ArrayLike = 0.97,
        lam: ArrayLike = 0.9,
        beta: ArrayLike | None = None,
        *,
        n_predictions: int | None = None,
        independent: bool = False,
        initial_weights: ArrayLike | None = None,
        on_divergence: OnDivergence = "raise",
        threads: int = 1,
    ) -> None:
        rates = {"alpha": alpha, "gamma": gamma, "lam": lam}
        if beta is not None:
            rates["beta"] = beta
        settings = resolve(n_features, n_predictions, independent, on_divergence, **rates)
        self._build(settings, initial_weights, threads)


@strict_helper
def _tdrc(t: Transition) -> Update:
    """e and w are updated as in GTD(λ), and h ← h + α[δe − (h·x)x − h]."""
    return gradient_td(t, kappa=1.0)


class TDRC(LazyLearner):
    """Off-policy TD(λ) that is stable, with one step size. Give each transition's ratio as `rho=`.

    The arguments are those of `TrueOnlineTD`.
    """

    _rule = Rule(_tdrc, auxiliary=True)
    _overrides = ("gamma", "lam", "alpha", "rho")
