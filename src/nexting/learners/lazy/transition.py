"""One panel's part in one transition: what a rule is shown, and how its update is absorbed."""

from collections.abc import Callable
from typing import Any

from nexting.compiled import strict_helper
from nexting.learners.lazy.folding import clear_trace, keep_precise
from nexting.learners.lazy.moves import Move, Pool
from nexting.learners.lazy.panel import Panel, look, release
from nexting.learners.rule import Rule, Transition, Update, update


def transition_for(rule: Rule, lone: bool) -> Callable[[Panel, Pool, Move, bool], None]:
    """The compiled helper that takes a panel through a move, or opens an episode with it."""
    decide, _, replacing = rule

    @strict_helper
    def transition(panel: Panel, pool: Pool, move: Move, starts: bool) -> None:
        left = pool.indices[move.left : move.left_end], pool.values[move.left : move.left_end]
        if replacing:
            clear_trace(panel, left[0], left[1])
        by_changes = not lone and move.by_changes
        first, end = (move.end, move.changes_end) if by_changes else (move.first, move.end)
        seen = pool.indices[first:end], pool.values[first:end]
        look(panel, seen[0], seen[1], lone and move.whole)
        _complete_products(panel, move, by_changes)
        if starts:
            for j in range(panel.width):
                _absorb(panel, move, j, update(0.0, 0.0, 0.0))
                panel.p.delta[j] = 0.0
        else:
            for j in range(panel.width):
                _absorb(panel, move, j, decide(_shown(panel.p, move, j)))
        keep_precise(panel)
        if by_changes:
            release(panel, seen[0], seen[1], False, -1.0)
        else:
            release(panel, left[0], left[1], lone and move.left_whole, 1.0)
        _arrive(panel, by_changes)

    return transition


@strict_helper
def _complete_products(panel: Panel, move: Move, by_changes: bool) -> None:
    """Turn what `look` found into w·x′, h·x′ and e·x′."""
    p, w, h = panel.p, panel.p.w, panel.p.h
    with_x = move.x_next - move.x_x if by_changes else move.x_next
    for j in range(panel.width):
        w.at_next[j] += w.S[j] * p.e_next[j] + w.U[j] * with_x + (w.at_x[j] if by_changes else 0.0)
        if panel.auxiliary:
            lazy = h.s[j] * h.at_next[j] + h.S[j] * p.e_next[j] + h.U[j] * with_x
            h.at_next[j] = lazy + (h.at_x[j] if by_changes else 0.0)
        p.e_next[j] = p.g[j] * p.e_next[j] + p.E[j] * with_x + (p.e_x[j] if by_changes else 0.0)


@strict_helper
def _shown(p: Any, move: Move, j: int) -> Transition:
    p.delta[j] = p.cumulant[j] + p.gamma_next[j] * p.w.at_next[j] - p.w.at_x[j]
    return Transition(
        delta=p.delta[j],
        v=p.w.at_x[j],
        v_old=p.v_old[j],
        alpha=p.alpha[j],
        gamma=p.gamma[j],
        lam=p.lam[j],
        gamma_next=p.gamma_next[j],
        lam_next=p.lam_next[j],
        rho=p.rho[j],
        interest=p.interest[j],
        e_x=p.e_x[j],
        x_x=move.x_x,
        h_x=p.h.at_x[j],
        beta=p.beta[j] * p.learn[j],
        carried=(p.carried_0[j], p.carried_1[j]),
    )


@strict_helper
def _absorb(panel: Panel, move: Move, j: int, u: Update) -> None:
    """Absorb an update in the scalars, and bring the products with x′ up to date."""
    p, w, h, learn = panel.p, panel.p.w, panel.p.h, panel.p.learn[j]
    decay, increment, along_e, along_x, along_next, h_kept, h_along_e, h_along_x = u[:8]
    g = p.g[j] = decay * p.g[j]
    E = p.E[j] = decay * p.E[j] + increment
    e_next = p.e_x[j] = decay * p.e_next[j] + increment * move.x_next
    along_e, along_x, along_next = learn * along_e, learn * along_x, learn * along_next
    w.S[j] += along_e * g
    w.U[j] += along_e * E + along_x
    change = along_e * e_next + along_x * move.x_next + along_next * move.next_next
    p.v_old[j], w.at_x[j], p.along_next[j] = w.at_next[j], w.at_next[j] + change, along_next
    if panel.auxiliary:
        h.s[j] *= h_kept
        h.S[j] = h_kept * h.S[j] + h_along_e * g
        h.U[j] = h_kept * h.U[j] + h_along_e * E + h_along_x
        h.at_x[j] = h_kept * h.at_next[j] + h_along_e * e_next + h_along_x * move.x_next
    p.carried_0[j], p.carried_1[j] = u[8:]


@strict_helper
def _arrive(panel: Panel, by_changes: bool) -> None:
    """x′ becomes x. Unless only changes were released, nothing is owed along it any more."""
    p = panel.p
    for j in range(panel.width):
        if not by_changes:
            p.E[j] = p.w.U[j] = p.h.U[j] = 0.0
        p.w.U[j] += p.along_next[j]
        p.gamma[j], p.lam[j], p.interest[j] = p.gamma_next[j], p.lam_next[j], p.interest_next[j]
