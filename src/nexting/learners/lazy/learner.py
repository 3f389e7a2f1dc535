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
from nexting.features.sparse import NO_INDICES, NO_VALUES, Rows, Sparse, count_entries, longest_row
from nexting.learners.arguments import Block, OnDivergence, Settings, pieces, resolve
from nexting.learners.base import Learner
from nexting.learners.lazy import kernels
from nexting.learners.lazy.store import Store
from nexting.learners.rule import Rule

_ENTRIES_PER_PIECE = 2**19
"""Each panel of a bank goes through about this many entries while its weights are in the cache."""

_ROW_PAIR_SIZE = 16  # entries: a row pair takes about as much memory as so many.
_ROWS_BUFFERED = 4  # for a single prediction
_LEAST_THREADED_COST = 2e6  # nanoseconds
_LARGEST_EXACT_INT = 1e15


class LazyLearner(Learner):
    """A learner whose step costs in proportion to the active features, however many weights it has.

    Args:
        n_features: The length of a row of features.
        alpha: The step size. It is not scaled, so with m active tiles start near 0.1/m.
        gamma: The discount, γ.
        lam: The trace decay, λ.
        n_predictions: Make a *bank*: this many predictions from the same features. An array as
            `alpha`, `gamma` or `lam` makes a bank too.
        independent: Give each prediction its own trace, so that a call's overrides may differ
            between them. Otherwise predictions with equal settings share one.
        initial_weights: One number, one row, or a row for each prediction. The default is 0.
        on_divergence: `"raise"` a `DivergenceError`, or `"mark"` the prediction as NaN and go on.
        threads: How many threads work on a large bank's blocks. It changes no result.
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
        self._is_single = settings.n_predictions == 1
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        self._store = Store(self._settings, self._rule.auxiliary, weights)

    def _fast_step(self, x: Any, cumulant: Any) -> Any:
        settings = self._settings
        if type(x) is Sparse and x._indices.ndim == 1:
            indices = x._indices
            values = NO_VALUES if x._values is None else x._values
        elif _is_plain_row(x, settings.n_features):
            indices = NO_INDICES
            values = x
        else:
            return None

        if type(cumulant) is int and abs(cumulant) < _LARGEST_EXACT_INT:
            cumulant = float(cumulant)
        is_number = isinstance(cumulant, float)
        result: float | Floats
        if is_number and not settings.is_bank:
            result = outcome = self._step(self._store.arrays, indices, values, cumulant, NO_VALUES)
        elif not self._is_single and (is_number or _is_plain_row(cumulant, settings.n_predictions)):
            result = np.full(settings.n_predictions, cumulant)
            outcome = self._step(self._store.arrays, indices, values, 0.0, result)
        else:
            return None

        if outcome < kernels.DECLINED:
            self._rows_seen += 1
            return result
        if outcome == kernels.DECLINED:
            return None
        # The outcome is NaN, so a prediction has diverged.
        self._can_step_fast = False
        self._count_rows(np.atleast_2d(result), probed=np.empty((1, 0, 1)))
        return result

    def _kernels(self) -> kernels.Kernels:
        if self._is_single:
            return kernels.single_kernels(self._rule)
        return kernels.bank_kernels(self._rule)

    @functools.cached_property
    def _step(self) -> Callable[..., float]:
        step = self._kernels().step
        return entry_point(step, self._store.arrays, NO_INDICES, NO_VALUES, 0.0, NO_VALUES)

    def __getstate__(self) -> State:
        """Leave out `_step`, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_step"}

    def _row_cost(self, n_active: int) -> float:
        return 100 + self._settings.n_predictions * (10 + n_active / 4)

    def _learn(self, block: Block) -> None:
        if self._is_single:
            self._store.make_room(1, _ROWS_BUFFERED * longest_row(block.rows))
            self._kernels().learn(self._store.arrays, block.plain())
            return
        n_active = 1 + count_entries(block.rows) // len(block.starts)
        for piece in pieces(block, 1 + _ENTRIES_PER_PIECE // (n_active + _ROW_PAIR_SIZE)):
            self._learn_bank(piece, cost=self._row_cost(n_active) * len(piece.starts))

    def _learn_bank(self, block: Block, cost: float) -> None:
        n_rows = len(block.starts)
        n_panels = len(self._store.panels)
        self._store.make_room(n_rows, count_entries(block.rows))
        x_r = np.empty((n_rows, len(block.probes.bounds) - 1))
        arguments = (self._store.arrays, block.plain(), x_r)
        kernels.pair_rows(*arguments)
        learn = functools.partial(self._kernels().learn, *arguments)
        if self._threads == 1 or n_panels == 1 or cost < _LEAST_THREADED_COST:
            learn(0, n_panels)
            return
        with ThreadPoolExecutor(self._threads) as pool:
            # The last panels have the longest traces and cost the most, so they start first.
            tasks = [pool.submit(learn, index, index + 1) for index in reversed(range(n_panels))]
            for task in tasks:
                task.result()

    def _predict(self, rows: Rows, out: Floats) -> None:
        kernels.predict_rows(self._store.arrays, tuple(rows), out)

    def _plain_weights(self) -> Floats:
        return self._store.weights()

    def _td_errors(self) -> Floats:
        return self._store.per_prediction(self._store.memory.scalars["delta"])

    def _options(self) -> State:
        return {"threads": self._threads}

    def _stored_memory(self) -> State:
        return self._store.state()

    def _restore_memory(self, section: Section, finite: bool) -> None:
        self._store.load_state(section, finite)


def _is_plain_row(x: Any, length: int) -> bool:
    """Whether a kernel can take `x` as it is."""
    is_row = type(x) is np.ndarray and x.shape == (length,)
    return is_row and x.dtype == np.float64 and x.flags.carray
