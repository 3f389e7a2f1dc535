"""The learner that a `Rule` makes."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import entry_point
from nexting.features.rows import NO_INDICES, NO_VALUES, Rows, longest_row
from nexting.features.sparse import Sparse
from nexting.learners.base import Learner
from nexting.learners.block import Block, pieces
from nexting.learners.lazy.driver import DECLINED, kernels_for, plan_block, read
from nexting.learners.lazy.layout import lay_out
from nexting.learners.lazy.store import Store
from nexting.learners.rule import Rule
from nexting.learners.settings import OnDivergence, Settings, resolve

_ENTRIES_PLANNED = 2**19
"""A bank plans this far ahead, so that each panel's weights stay in the cache for many steps."""

_ROWS_POOLED = 4

_WORTH_A_THREAD = 2e6  # nanoseconds


class LazyLearner(Learner):
    """A learner whose step costs in proportion to the active features, however many weights it has.

    Args:
        n_features: The length of a row of features.
        alpha: The step size, used as it stands. With m active tiles, start near 0.1/m.
        gamma: The discount.
        lam: The trace decay, λ.
        n_predictions: Make a bank of this many predictions over the same features. So does giving
            `alpha`, `gamma` or `lam` as an array.
        independent: Give each prediction its own trace, so that a call's overrides may differ
            between them. Otherwise predictions with equal settings share one.
        initial_weights: One number, one row, or a row for each prediction. The default is 0.
        on_divergence: `"raise"` a `DivergenceError`, or `"mark"` the prediction as NaN and go on.
        threads: Threads that share a large bank's blocks. The results are the same for any number.
    """

    _rule: ClassVar[Rule]

    def __init__(
        self,
        n_features: int,
        alpha: ArrayLike = 0.1,
        gamma: ArrayLike = 0.97,
        lam: ArrayLike = 0.9,
        *,
        n_predictions: int | None = None,
        independent: bool = False,
        initial_weights: ArrayLike | None = None,
        on_divergence: OnDivergence = "raise",
        threads: int = 1,
    ) -> None:
        settings = resolve(
            n_features, n_predictions, independent, on_divergence, alpha=alpha, gamma=gamma, lam=lam
        )
        self._build(settings, initial_weights, threads)

    def _build(self, settings: Settings, initial_weights: ArrayLike | None, threads: int) -> None:
        self._threads = checks.whole_number("threads", threads, 1, 1024)
        self._lone, self._layout = settings.n_predictions == 1, lay_out(settings)
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        self._store = Store(self._settings, self._layout, self._rule.auxiliary, weights)

    def _shortcut(self, x: Any, cumulant: Any) -> Any:
        if type(x) is Sparse and x._indices.ndim == 1:
            indices, values = x._indices, NO_VALUES if x._values is None else x._values
        elif _is_plain_row(x, self._settings.n_features):
            indices, values = NO_INDICES, x
        else:
            return None
        if type(cumulant) is int and abs(cumulant) < 1e15:
            cumulant = float(cumulant)
        is_number = isinstance(cumulant, float)
        result: float | Floats
        if is_number and not self._settings.is_bank:
            first = result = self._step(self._store.arrays, indices, values, cumulant, NO_VALUES)
        elif not self._lone and (is_number or _is_plain_row(cumulant, len(self._diverged_at))):
            result = np.full(len(self._diverged_at), cumulant)
            first = self._step(self._store.arrays, indices, values, 0.0, result)
        else:
            return None
        if first < DECLINED:
            self._rows_seen += 1
            return result
        if first == DECLINED:
            return None
        self._primed = False
        self._account_for(np.atleast_2d(result), np.empty((1, 0, 1)))
        return result

    @functools.cached_property
    def _step(self) -> Callable[..., float]:
        step = kernels_for(self._rule, self._lone).step
        return entry_point(step, self._store.arrays, NO_INDICES, NO_VALUES, 0.0, NO_VALUES)

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_step"}

    def _row_cost(self, n_active: int) -> float:
        return 100 + self._settings.n_predictions * (10 + n_active / 4)

    def _learn(self, block: Block) -> None:
        if self._lone:
            self._store.make_room(1, _ROWS_POOLED * longest_row(block.rows))
            kernels_for(self._rule, True).learn(self._store.arrays, block.plain())
            return
        n_active = 1 + _n_entries(block.rows) // len(block.starts)
        for piece in pieces(block, 1 + _ENTRIES_PLANNED // (n_active + 16)):
            self._learn_planned(piece, self._row_cost(n_active) * len(piece.starts))

    def _learn_planned(self, block: Block, cost: float) -> None:
        self._store.make_room(len(block.starts), _n_entries(block.rows))
        learn, n_panels = kernels_for(self._rule, False).learn, len(self._layout.panels)
        overlaps = np.empty((len(block.starts), len(block.probes.bounds) - 1))
        arguments = self._store.arrays, block.plain(), overlaps
        plan_block(*arguments)
        if min(self._threads, n_panels) == 1 or cost < _WORTH_A_THREAD:
            learn(*arguments, 0, n_panels)
            return
        with ThreadPoolExecutor(self._threads) as pool:
            # The slowest traces come last, and cost the most, so they are begun first.
            list(pool.map(lambda i: learn(*arguments, i, i + 1), range(n_panels)[::-1]))

    def _read(self, rows: Rows, out: Floats) -> None:
        read(self._store.arrays, tuple(rows), out)

    def _plain_weights(self) -> Floats:
        return self._store.vectors(0)

    def _td_errors(self) -> Floats:
        return self._store.scalar("delta")

    def _options(self) -> State:
        return {"threads": self._threads}

    def _memory(self) -> State:
        return self._store.state()

    def _recall(self, memory: Section, finite: bool) -> None:
        self._store.restore(memory, finite)


def _n_entries(rows: Rows) -> int:
    return int(rows.bounds[-1] - rows.bounds[0])


def _is_plain_row(x: Any, length: int) -> bool:
    is_row = type(x) is np.ndarray and x.shape == (length,)
    return is_row and x.dtype == np.float64 and x.flags.carray
