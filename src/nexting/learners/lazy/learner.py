"""The learner that a `Rule` makes."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.features.rows import NO_INDICES, NO_VALUES, Rows
from nexting.features.sparse import Sparse
from nexting.learners.base import Learner
from nexting.learners.block import DIVERGED, Block, pieces
from nexting.learners.lazy.driver import DECLINED, kernels_for, read
from nexting.learners.lazy.store import Store
from nexting.learners.rule import Rule
from nexting.learners.settings import OnDivergence, Settings, resolve

_LONE_PLAN, _BANK_PLAN = 2**13, 2**19
"""Entries planned at once. A lone prediction's plan stays in the cache; a bank's weights do."""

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
        self._lone = settings.n_predictions == 1
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        self._store = Store(self._settings, self._rule.auxiliary, weights)

    def _shortcut(self, x: Any, cumulant: Any) -> float | None:
        if type(x) is Sparse and x._indices.ndim == 1:
            indices, values = x._indices, NO_VALUES if x._values is None else x._values
        elif _is_dense_row(x, self._settings.n_features):
            indices, values = NO_INDICES, x
        else:
            return None
        if not isinstance(cumulant, float) and not (type(cumulant) is int and abs(cumulant) < 1e15):
            return None
        step = kernels_for(self._rule, True).step
        prediction = step(self._store.arrays, indices, values, float(cumulant))
        if -DIVERGED < prediction < DIVERGED:
            self._rows_seen += 1
            return prediction
        if prediction == DECLINED:
            return None
        self._primed = False
        self._account_for(np.full((1, 1), np.nan), np.empty((1, 0, 1)))
        return np.nan

    def _row_cost(self, n_active: int) -> float:
        return 100 + self._settings.n_predictions * (10 + n_active / 4)

    def _learn(self, block: Block) -> None:
        n_active = 1 + _n_entries(block.rows) // len(block.starts)
        length = 1 + (_LONE_PLAN if self._lone else _BANK_PLAN) // n_active
        for piece in pieces(block, length):
            self._learn_planned(piece, self._row_cost(n_active) * len(piece.starts))

    def _learn_planned(self, block: Block, cost: float) -> None:
        self._store.make_room(len(block.starts), _n_entries(block.rows))
        learn, n_panels = kernels_for(self._rule, self._lone).learn, len(self._store.layout.panels)
        inputs = tuple(block.rows), tuple(block.signals), block.starts, tuple(block.probes)
        outputs = block.predictions, block.probed, np.empty(block.probed.shape[:2])
        arguments = self._store.arrays, inputs, outputs
        if min(self._threads, n_panels) == 1 or cost < _WORTH_A_THREAD:
            learn(*arguments, (0, n_panels), False)
            return
        learn(*arguments, (0, 0), False)
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(lambda i: learn(*arguments, (i, i + 1), True), range(n_panels)))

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


def _is_dense_row(x: Any, n_features: int) -> bool:
    is_row = type(x) is np.ndarray and x.shape == (n_features,)
    return is_row and x.dtype == np.float64 and x.flags.carray
