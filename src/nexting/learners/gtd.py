"""GTD(λ): Maei (2011), chapter 7."""

from numpy.typing import ArrayLike

from nexting.compiled import strict_helper
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update, update
from nexting.learners.settings import OnDivergence, resolve


@strict_helper
def corrected(t: Transition, kappa: float) -> Update:
    """z ← ρ(γλz + x)
    w ← w + α[δz − γ′(1 − λ′)(z·h)x′]
    h ← h + β[δz − (h·x)x − κh]

    z·h would take a pass over the whole trace, so it and z·z are carried from step to step.
    """
    k, kept = t.gamma * t.lam, 1 - t.beta * kappa
    z_x = t.rho * (k * t.e_x + t.x_x)
    z_h = t.rho * (k * t.carried[0] + t.h_x)
    z_z = t.rho * t.rho * (k * k * t.carried[1] + 2 * k * t.e_x + t.x_x)
    return update(
        decay=t.rho * k,
        increment=t.rho,
        along_e=t.alpha * t.delta,
        along_next=-t.alpha * t.gamma_next * (1 - t.lam_next) * z_h,
        h_kept=kept,
        h_along_e=t.beta * t.delta,
        h_along_x=-t.beta * t.h_x,
        carried=(kept * z_h + t.beta * (t.delta * z_z - t.h_x * z_x), z_z),
    )


@strict_helper
def _gtd(t: Transition) -> Update:
    return corrected(t, 0.0)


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
        rates |= {} if beta is None else {"beta": beta}
        settings = resolve(n_features, n_predictions, independent, on_divergence, **rates)
        self._build(settings, initial_weights, threads)
