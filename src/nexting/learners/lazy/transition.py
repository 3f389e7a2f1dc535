"""One step of one panel, from the features x to the features x′."""

from collections.abc import Callable
from typing import Any

from nexting.compiled import strict_helper
from nexting.learners.lazy.panel import (
    ALPHA,
    BETA,
    CUMULANT,
    GAMMA_NEXT,
    INTEREST_NEXT,
    LAM_NEXT,
    LEARN,
    LIVE,
    RHO,
    VISITED,
    Panel,
    add_panel,
    add_single,
    add_to_list,
    clear_trace,
    fold,
    fold_auxiliary,
    fold_is_due,
    keep_s_in_range,
    multiply_panel,
    multiply_single,
)
from nexting.learners.lazy.row_pairs import Buffer, RowPair, row_at
from nexting.learners.rule import Rule, Transition, Update, update


def transition_for(rule: Rule, single: bool) -> Callable[[Panel, Buffer, RowPair, bool], None]:
    """The compiled helper that takes one step with this rule.

    The names that it closes over are constants to the compiler, so unused branches cost nothing.
    """
    decide = rule.decide
    auxiliary = rule.auxiliary
    replacing = rule.replacing
    multiply = multiply_single if single else multiply_panel
    add = add_single if single else add_panel

    @strict_helper
    def transition(panel: Panel, buffer: Buffer, pair: RowPair, starts_episode: bool) -> None:
        scalars = panel.scalars
        width = len(panel.members)
        trace_width = 1 if panel.shares_trace else width
        uses_difference = pair.uses_difference
        x = row_at(buffer, pair.x_start, pair.x_end, pair.x_is_dense)
        if replacing:
            if auxiliary:
                for k in range(len(x.indices)):
                    if x.values[k] != 0:
                        fold_auxiliary(panel, x.indices[k : k + 1])
            clear_trace(panel, x)

        # 1. Find w·x′, h·x′ and e·x′, from x′ or from x′ − x.
        if uses_difference:
            row = row_at(buffer, pair.next_end, pair.difference_end, False)
        else:
            row = row_at(buffer, pair.next_start, pair.next_end, pair.next_is_dense)
        multiply(panel.w, width, row, scalars.w.at_next)
        multiply(panel.e, trace_width, row, scalars.e_next)
        for j in range(trace_width, width):
            scalars.e_next[j] = scalars.e_next[0]
        if auxiliary:
            multiply(panel.h, width, row, scalars.h.at_next)
            _complete_auxiliary_product(scalars, width, pair, uses_difference)
        _complete_products(panel, pair, uses_difference)

        # 2. Ask the rule for the update, and apply it to the scalars.
        for j in range(width):
            if starts_episode:
                scalars.delta[j] = 0.0
                change = update(decay=0.0, increment=0.0, along_e=0.0)
            else:
                change = decide(_observe(scalars, j, pair))
            _apply(scalars, j, pair, change)
            if auxiliary:
                _apply_auxiliary(scalars, j, pair, change)

        # 3. Fold, if that is due.
        if auxiliary:
            keep_s_in_range(panel)
        if fold_is_due(panel):
            if auxiliary:
                fold_auxiliary(panel, panel.features[LIVE, : scalars.n_listed[LIVE]])
            fold(panel)

        # 4. Flush, so that e, w and h keep their values when x′ takes the place of x. Either
        # E·x and U·x go into the vectors whole, or E and U stay, and the vectors take x − x′.
        flushed = row if uses_difference else x
        sign = -1.0 if uses_difference else 1.0
        _find_gains(panel, sign)
        add(panel.w, width, flushed, scalars.w.gain)
        add(panel.e, trace_width, flushed, scalars.e_gain)
        if auxiliary:
            _find_auxiliary_gain(panel, sign)
            add(panel.h, width, flushed, scalars.h.gain)
            add_to_list(panel, VISITED, flushed.indices)
        add_to_list(panel, LIVE, flushed.indices)
        _move_to_next(panel, uses_difference)

    return transition


@strict_helper
def _complete_products(panel: Panel, pair: RowPair, uses_difference: bool) -> None:
    """Turn ŵ·r and ê·r into w·x′ and e·x′, where the row r is x′ or x′ − x."""
    scalars = panel.scalars
    w = scalars.w
    x_r = pair.x_next - pair.x_x if uses_difference else pair.x_next
    for j in range(len(panel.members)):
        w_rest = w.at_x[j] if uses_difference else 0.0
        e_rest = scalars.e_x[j] if uses_difference else 0.0
        w.at_next[j] += w.S[j] * scalars.e_next[j] + w.U[j] * x_r + w_rest
        scalars.e_next[j] = scalars.g[j] * scalars.e_next[j] + scalars.E[j] * x_r + e_rest


@strict_helper
def _complete_auxiliary_product(
    scalars: Any, width: int, pair: RowPair, uses_difference: bool
) -> None:
    """Turn ĥ·r into h·x′. This needs ê·r, so it comes before `_complete_products`."""
    h = scalars.h
    x_r = pair.x_next - pair.x_x if uses_difference else pair.x_next
    for j in range(width):
        h_rest = h.at_x[j] if uses_difference else 0.0
        h.at_next[j] = h.s[j] * h.at_next[j] + h.S[j] * scalars.e_next[j] + h.U[j] * x_r + h_rest


@strict_helper
def _observe(scalars: Any, j: int, pair: RowPair) -> Transition:
    """Compute column j's TD error, and collect what its rule may read."""
    signals = scalars.signals
    w = scalars.w
    scalars.delta[j] = signals[CUMULANT, j] + signals[GAMMA_NEXT, j] * w.at_next[j] - w.at_x[j]
    return Transition(
        delta=scalars.delta[j],
        v=w.at_x[j],
        v_old=scalars.v_old[j],
        alpha=signals[ALPHA, j],
        gamma=scalars.gamma[j],
        lam=scalars.lam[j],
        gamma_next=signals[GAMMA_NEXT, j],
        lam_next=signals[LAM_NEXT, j],
        rho=signals[RHO, j],
        interest=scalars.interest[j],
        e_x=scalars.e_x[j],
        x_x=pair.x_x,
        h_x=scalars.h.at_x[j],
        beta=signals[BETA, j] * signals[LEARN, j],
        carried=(scalars.carried_0[j], scalars.carried_1[j]),
    )


@strict_helper
def _apply(scalars: Any, j: int, pair: RowPair, change: Update) -> None:
    """Update column j's e and w. From here on, `e_x` and `w.at_x` are products with x′."""
    g = change.decay * scalars.g[j]
    E = change.decay * scalars.E[j] + change.increment
    e_next = change.decay * scalars.e_next[j] + change.increment * pair.x_next
    scalars.g[j] = g
    scalars.E[j] = E
    scalars.e_x[j] = e_next

    w = scalars.w
    learn = scalars.signals[LEARN, j]
    along_e = learn * change.along_e
    along_x = learn * change.along_x
    along_next = learn * change.along_next
    w.S[j] += along_e * g
    w.U[j] += along_e * E + along_x
    scalars.along_next[j] = along_next  # It joins U once x′ has become x.
    scalars.v_old[j] = w.at_next[j]
    v_change = along_e * e_next + along_x * pair.x_next + along_next * pair.next_next
    w.at_x[j] = w.at_next[j] + v_change

    scalars.carried_0[j] = change.carried[0]
    scalars.carried_1[j] = change.carried[1]


@strict_helper
def _apply_auxiliary(scalars: Any, j: int, pair: RowPair, change: Update) -> None:
    """Update column j's h, along the trace that `_apply` has just updated."""
    h = scalars.h
    kept = change.h_kept
    along_e = change.h_along_e
    h.s[j] *= kept
    h.S[j] = kept * h.S[j] + along_e * scalars.g[j]
    h.U[j] = kept * h.U[j] + along_e * scalars.E[j] + change.h_along_x
    h.at_x[j] = kept * h.at_next[j] + along_e * scalars.e_x[j] + change.h_along_x * pair.x_next


@strict_helper
def _find_gains(panel: Panel, sign: float) -> None:
    """Adding E/g times a row to ê also adds S·E/g times it to w, so ŵ gets U − S·E/g times it."""
    scalars = panel.scalars
    w = scalars.w
    for j in range(len(panel.members)):
        e_gain = sign * scalars.E[j] / scalars.g[j]
        scalars.e_gain[j] = e_gain
        w.gain[j] = sign * w.U[j] - w.S[j] * e_gain


@strict_helper
def _find_auxiliary_gain(panel: Panel, sign: float) -> None:
    h = panel.scalars.h
    for j in range(len(panel.members)):
        h.gain[j] = (sign * h.U[j] - h.S[j] * panel.scalars.e_gain[j]) / h.s[j]


@strict_helper
def _move_to_next(panel: Panel, uses_difference: bool) -> None:
    """x′ becomes x."""
    scalars = panel.scalars
    for j in range(len(panel.members)):
        if not uses_difference:
            scalars.E[j] = 0.0
            scalars.w.U[j] = 0.0
            scalars.h.U[j] = 0.0
        scalars.w.U[j] += scalars.along_next[j]
        scalars.gamma[j] = scalars.signals[GAMMA_NEXT, j]
        scalars.lam[j] = scalars.signals[LAM_NEXT, j]
        scalars.interest[j] = scalars.signals[INTEREST_NEXT, j]
