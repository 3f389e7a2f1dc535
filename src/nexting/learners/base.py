"""The interface that every linear learner has, and a base for those with plain weights."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, aligned_empty
from nexting.checkpoint import Saveable, Section, State
from nexting.compiled import helper, kernel
from nexting.errors import DivergenceError, InputError
from nexting.features.sparse import (
    EMPTY_ROW,
    NO_ROWS,
    NO_VALUES,
    Rows,
    Sparse,
    as_rows,
    entry,
    one_row,
    without_zeros,
)
from nexting.learners.arguments import (
    Block,
    Settings,
    checked_signals,
    episode_starts,
    mark_divergence,
    pieces,
)
from nexting.locks import locked
from nexting.state import restore, stored

Features = ArrayLike | Sparse
Override = ArrayLike | None

_LONGEST_KERNEL_CALL = 3e8  # nanoseconds. Python notices Ctrl-C only between calls.


class Probed(NamedTuple):
    """What `run` returns with `probes=`: arrays of shape `(T,)` and `(T, len(probes))`."""

    predictions: Floats
    probes: Floats


class Learner(Saveable):
    """Predicts the discounted sum of a cumulant as a weighted sum of features.

    The prediction at the features xₜ is w·xₜ. It estimates the return

        Gₜ = cₜ₊₁ + γₜ₊₁cₜ₊₂ + γₜ₊₁γₜ₊₂cₜ₊₃ + …

    A *bank* is K predictions from the same features. Its cumulants and results have a last axis
    of length K.
    """

    _defining_members = (*Saveable._defining_members, "_rule", "_learn")
    _overrides: ClassVar[tuple[str, ...]] = ("gamma", "lam", "alpha")
    _divergence_advice: ClassVar[str] = "lower alpha or lam, or scale the features down"

    def __init__(self, settings: Settings, initial_weights: ArrayLike | None) -> None:
        self._settings = settings
        self._rows_seen = 0
        self._diverged_at = np.full(settings.n_predictions, -1)  # The row, or -1 for never
        self._failure: tuple[int, int] | None = None  # The row and prediction to raise an error for
        self._in_episode = False
        self._can_step_fast = False
        self._reset(self._checked_weights("initial_weights", initial_weights))

    @locked
    def start(
        self,
        x: Features,
        *,
        gamma: Override = None,
        lam: Override = None,
        interest: Override = None,
    ) -> Any:
        """Start an episode at `x`, clear the traces, and return the prediction for `x`."""
        given = self._given(cumulant=0.0, learn=True, gamma=gamma, lam=lam, interest=interest)
        return self._advance_one(x, given, starts=True)

    def step(
        self,
        x: Features,
        cumulant: ArrayLike,
        *,
        gamma: Override = None,
        lam: Override = None,
        alpha: Override = None,
        rho: Override = None,
        interest: Override = None,
        learn: ArrayLike = True,
    ) -> Any:
        """Learn from the transition into `x`, and return the prediction for `x` afterwards.

        Outside an episode this acts as `start`. The keywords apply to this call only. In a bank,
        each may be one value or K values.

        Args:
            x: The new features: a dense row, or `Sparse`.
            cumulant: The signal that arrived with them.
            gamma: The discount at `x`. With 0, the return ends there.
            lam: The trace decay at `x`.
            alpha: The step size for this transition.
            rho: This transition's importance ratio, for off-policy learners.
            interest: The interest in `x`, for `EmphaticTD`.
            learn: Where False, the traces are updated but the weights are not.
        """
        has_no_keywords = learn is True and gamma is lam is alpha is rho is interest is None
        with self._lock:  # Quicker than `@locked`.
            if has_no_keywords and self._can_step_fast:
                prediction = self._fast_step(x, cumulant)
                if prediction is not None:
                    return prediction
            given = self._given(
                cumulant, learn, gamma=gamma, lam=lam, alpha=alpha, rho=rho, interest=interest
            )
            return self._advance_one(x, given)

    @locked
    def end(
        self,
        cumulant: ArrayLike,
        *,
        alpha: Override = None,
        rho: Override = None,
        learn: ArrayLike = True,
    ) -> None:
        """Learn from the transition into a terminal state. At a time limit, just call `start`."""
        self._refuse_if_failed()
        if not self._in_episode:
            raise InputError("end needs an open episode; call start or step first")
        given = self._given(cumulant, learn, gamma=0.0, alpha=alpha, rho=rho)
        self._advance(EMPTY_ROW, given, n_rows=None)
        self._in_episode = False
        self._rows_seen -= 1  # A terminal state is not a row.

    @locked
    def run(
        self,
        X: Features,
        cumulants: ArrayLike,
        *,
        starts: Override = None,
        probes: Features | None = None,
        gamma: Override = None,
        lam: Override = None,
        alpha: Override = None,
        rho: Override = None,
        interest: Override = None,
        learn: ArrayLike = True,
    ) -> Any:
        """Take `step` on each of T rows, and return the T predictions.

        `cumulants` and the keywords of `step` are each a scalar, `(T,)`, `(1, K)` or `(T, K)`.

        Args:
            X: The rows: dense, `Sparse` or SciPy CSR.
            cumulants: Row t's cumulant arrives with `X[t]`.
            starts: A mask of the rows that start episodes.
            probes: Rows to predict after each row of `X`. With these, the result is the named
                pair `(predictions, probes)`, the second of shape `(T, len(probes))`.
        """
        rows, is_block = as_rows("X", X, self.n_features)
        if not is_block:
            raise InputError("X is one row, and run takes a block of rows; use step")
        probe_rows = NO_ROWS
        if probes is not None:
            probe_rows = without_zeros(as_rows("probes", probes, self.n_features).rows)
        given = self._given(
            cumulants, learn, gamma=gamma, lam=lam, alpha=alpha, rho=rho, interest=interest
        )
        block = self._advance(rows, given, len(rows.bounds) - 1, starts, probe_rows)
        predictions = self._block_result(block.predictions)
        if probes is None:
            return predictions
        return Probed(predictions, self._block_result(block.probed))

    @locked
    def predict(self, x: Features) -> Any:
        """The prediction for a row, or for each row of a block. Nothing changes."""
        rows, is_block = as_rows("x", x, self._settings.n_features)
        predictions = np.empty((len(rows.bounds) - 1, self._settings.n_predictions))
        self._predict(rows, predictions)
        if not self._can_step_fast:  # Otherwise nothing has diverged.
            predictions[:, self._diverged_at >= 0] = np.nan
        return self._block_result(predictions) if is_block else self._row_result(predictions[0])

    @property
    def n_features(self) -> int:
        """How many features a row has."""
        return self._settings.n_features

    @property
    @locked
    def weights(self) -> Floats:
        """A read-only copy, `(n_features,)` or `(K, n_features)`.

        Assigning replaces the weights, ends the episode and clears any divergence.
        """
        weights = self._plain_weights()
        weights[self._diverged_at >= 0] = np.nan
        weights.flags.writeable = False
        return weights if self._settings.is_bank else weights[0]

    @weights.setter
    @locked
    def weights(self, weights: ArrayLike) -> None:
        self._reset(self._checked_weights("weights", weights))
        self._diverged_at[:] = -1
        self._failure = None
        self._in_episode = False
        self._can_step_fast = False

    @property
    @locked
    def td_error(self) -> Any:
        """The last TD error, δ = c + γ′v′ − v, which is 0 at the start of an episode."""
        return self._row_result(np.where(self._diverged_at < 0, self._td_errors(), np.nan))

    @property
    @locked
    def diverged(self) -> Any:
        """Whether the prediction has diverged; in a bank, a mask."""
        return self._row_result(self._diverged_at >= 0)

    # What a subclass supplies.

    def _reset(self, weights: Floats) -> None:
        """Set the weights, [prediction, feature], and forget everything else that was learned."""
        raise NotImplementedError

    def _learn(self, block: Block) -> None:
        """Step through a block, filling in its results."""
        raise NotImplementedError

    def _row_cost(self, n_active: int) -> float:
        """Roughly the nanoseconds that a row with so many active features takes."""
        raise NotImplementedError

    def _predict(self, rows: Rows, out: Floats) -> None:
        """Fill in `out` [row, prediction], and learn nothing."""
        raise NotImplementedError

    def _plain_weights(self) -> Floats:
        """A copy of the weights, [prediction, feature]."""
        raise NotImplementedError

    def _td_errors(self) -> Floats:
        """Each prediction's last TD error."""
        raise NotImplementedError

    def _options(self) -> State:
        """The constructor's arguments that are not in the settings."""
        return {}

    def _memory(self) -> State:
        """The tree of arrays that a checkpoint needs besides the settings and the weights."""
        raise NotImplementedError

    def _stored_memory(self) -> State:
        return stored(self._memory())

    def _restore_memory(self, section: Section, finite: bool) -> None:
        """`finite` is False if a prediction has diverged."""
        restore(self._memory(), section, finite)

    def _prepare(self, block: Block) -> None:
        """Runs once for each call, before anything changes. It may raise `InputError`."""

    def _fast_step(self, x: Features, cumulant: ArrayLike) -> Any:
        """Do a `step` that has no keywords by a faster path, or return None to use the usual one.

        It is tried only if nothing has diverged and the last call had no keywords either.
        """
        return None

    # From a call to a kernel.

    def _given(self, cumulant: ArrayLike, learn: ArrayLike, **overrides: Override) -> State:
        """The signals that a call gives, by name. The others come from the settings."""
        given = {name: value for name, value in overrides.items() if value is not None}
        for name in given:
            if name not in self._overrides:
                takes = ", ".join(self._overrides)
                raise InputError(f"{type(self).__name__} cannot use {name}=; it takes {takes}")
        given["cumulant"] = cumulant
        if learn is not True:
            given["learn"] = learn
        return given

    @locked
    def _probe_errors(
        self, X: Floats, cumulants: Floats, starts: Bools, probes: Rows, targets: Floats
    ) -> Floats:
        """As `run`, but return the probes' total squared error, [row, prediction]."""
        rows = as_rows("X", X, self.n_features).rows
        given = self._given(cumulants, learn=True)
        return self._advance(rows, given, len(X), starts, probes, targets).probed[:, 0]

    def _advance_one(self, x: Features, given: State, starts: bool | None = None) -> Any:
        row = one_row("x", x, self.n_features)
        block = self._advance(row, given, n_rows=None, starts=starts)
        return self._row_result(block.predictions[0])

    def _advance(
        self,
        rows: Rows,
        given: State,
        n_rows: int | None,
        starts: Any = None,
        probes: Rows = NO_ROWS,
        targets: Floats = NO_VALUES,
    ) -> Block:
        """Check the signals, and learn from the rows. `n_rows` is None in a call for one row."""
        self._refuse_if_failed()
        length = len(rows.bounds) - 1
        n_predictions = self._settings.n_predictions
        n_probed = 1 if len(targets) else len(probes.bounds) - 1
        block = Block(
            rows=rows,
            signals=checked_signals(self._settings, given, n_rows),
            starts=episode_starts(starts, length),
            probes=probes,
            predictions=np.empty((length, n_predictions)),
            probed=aligned_empty((length, n_probed, n_predictions)),
            targets=targets,
        )
        if not length:
            return block
        if not self._in_episode:
            block.starts[0] = True
        self._prepare(block)

        self._in_episode = True
        self._can_step_fast = False
        n_active = int(rows.bounds[-1]) // length
        row_cost = self._row_cost(n_active) + n_predictions * len(probes.indices)
        for piece in pieces(block, 1 + int(_LONGEST_KERNEL_CALL / row_cost)):
            self._learn(piece)
            has_diverged = self._count_rows(piece.predictions, piece.probed)
        gives_only_cumulant = len(given) == 1
        self._can_step_fast = gives_only_cumulant and not has_diverged
        return block

    def _count_rows(self, predictions: Floats, probed: Floats) -> bool:
        """Count new rows, and mark or raise any divergence. Returns whether there is some."""
        has_diverged = mark_divergence(predictions, probed, self._diverged_at, self._rows_seen)
        self._rows_seen += len(predictions)
        if has_diverged and self._settings.on_divergence == "raise":
            failures = [(int(row), k) for k, row in enumerate(self._diverged_at) if row >= 0]
            self._failure = min(failures)
            self._refuse_if_failed()
        return has_diverged

    def _refuse_if_failed(self) -> None:
        if self._failure:
            raise DivergenceError(*self._failure, self._divergence_advice)

    def _checked_weights(self, name: str, weights: ArrayLike | None) -> Floats:
        given = 0.0 if weights is None else weights
        return checks.table(name, given, self._settings.n_predictions, self.n_features)

    def _row_result(self, values: np.ndarray[Any, Any]) -> Any:
        """A bank returns an array, and a single prediction returns a number."""
        return values if self._settings.is_bank else values.item()

    def _block_result(self, values: Floats) -> Floats:
        """Only a bank keeps the axis of predictions."""
        return values if self._settings.is_bank else values[..., 0]

    # Checkpoints.

    def _state(self) -> State:
        self._refuse_if_failed()
        settings = self._settings
        weights = self._plain_weights()
        weights[self._diverged_at >= 0] = 0.0
        is_finite = np.isfinite(weights).all(axis=1)
        if not is_finite.all():
            prediction = int(is_finite.argmin())
            raise DivergenceError(self._rows_seen - 1, prediction, self._divergence_advice)
        return {
            "settings": {
                "n_features": settings.n_features,
                "n_predictions": settings.n_predictions if settings.is_bank else None,
                "independent": settings.independent,
                "on_divergence": settings.on_divergence,
                **{name: self._row_result(rate[0]) for name, rate in settings.rates.items()},
                **self._options(),
            },
            "rows_seen": self._rows_seen,
            "in_episode": self._in_episode,
            "diverged_at": self._diverged_at,
            "weights": weights,
            "memory": self._stored_memory(),
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        weights = state.array("weights", (None, None))
        try:
            learner = cls(**state.value("settings", dict), initial_weights=weights)
        except TypeError as error:
            raise InputError(f"its settings do not fit a {cls.__name__} ({error})") from error
        learner._rows_seen = state.integer("rows_seen")
        learner._in_episode = state.value("in_episode", bool)
        learner._diverged_at = state.array("diverged_at", (len(weights),), np.int64, low=-1).copy()
        learner._restore_memory(state.section("memory"), finite=not np.any(learner.diverged))
        return learner


@helper
def probe(w: Floats, probes: Rows, targets: Floats, probed: Floats, k: int) -> None:
    """Fill in prediction k's part of one row of `Block.probed`, from its weights w."""
    if len(targets):
        error = 0.0
        for q in range(len(targets)):
            error += (_product(w, probes, q) - targets[q]) ** 2
        probed[0, k] = error
    else:
        for q in range(len(probed)):
            probed[q, k] = _product(w, probes, q)


@helper
def _product(w: Floats, rows: Rows, t: int) -> float:
    """w times row t."""
    total = 0.0
    for place in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], place)
        total += value * w[i]
    return total


@kernel
def _predict_rows(weights: Floats, plain_rows: tuple[Any, ...], out: Floats) -> None:
    rows = Rows(*plain_rows)
    for k in range(len(weights)):
        for t in range(len(out)):
            out[t, k] = _product(weights[k], rows, t)


class PlainLearner(Learner):
    """Keeps `_w` as [prediction, feature], and each prediction's last TD error in `_delta`."""

    def _reset(self, weights: Floats) -> None:
        self._w = weights.copy()
        self._delta = np.zeros(len(weights))

    def _predict(self, rows: Rows, out: Floats) -> None:
        _predict_rows(self._w, tuple(rows), out)

    def _plain_weights(self) -> Floats:
        return self._w.copy()

    def _td_errors(self) -> Floats:
        return self._delta

    def _memory(self) -> State:
        return {"td_error": self._delta}
