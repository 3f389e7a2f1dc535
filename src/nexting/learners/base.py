"""The interface that every linear learner has."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, aligned_empty
from nexting.checkpoint import Saveable, Section, State
from nexting.errors import DivergenceError, InputError
from nexting.features.rows import (
    EMPTY_ROW,
    NO_ROWS,
    NO_VALUES,
    Rows,
    as_rows,
    one_row,
    without_zeros,
)
from nexting.features.sparse import Sparse
from nexting.learners.block import Block, mark_divergence, pieces
from nexting.learners.settings import Settings
from nexting.learners.signals import episode_starts, gather
from nexting.locks import locked

Features = ArrayLike | Sparse
Override = ArrayLike | None


class Probed(NamedTuple):
    """What `run` returns with `probes=`: arrays of shape `(T,)` and `(T, len(probes))`."""

    predictions: Floats
    probes: Floats


class Learner(Saveable):
    """Predicts the discounted sum of a cumulant as a weighted sum of features.

    In a bank of K predictions, cumulants and results have a last axis of K.
    """

    _defining_members = (*Saveable._defining_members, "_rule", "_learn")
    _overrides: ClassVar[tuple[str, ...]] = ("gamma", "lam", "alpha")
    _advice: ClassVar[str] = "lower alpha or lam, or scale the features down"

    def __init__(self, settings: Settings, initial_weights: ArrayLike | None) -> None:
        self._settings = settings
        self._rows_seen = 0
        self._diverged_at = np.full(settings.n_predictions, -1)
        self._failure: tuple[int, int] | None = None
        self._in_episode = self._primed = False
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
        """Open an episode at `x` with cleared traces, and return the prediction for it."""
        given = self._given(0.0, True, gamma=gamma, lam=lam, interest=interest)
        return self._advance_one(x, given, True)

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

        With no episode open this acts as `start`. The keywords hold for this call only, and in a
        bank each may be one value or K.

        Args:
            x: The features arrived at: a dense row, or `Sparse`.
            cumulant: The signal that arrived with them.
            gamma: The discount at `x`. With 0, the return ends there.
            lam: The trace decay at `x`.
            alpha: The step size for this transition.
            rho: This transition's importance ratio, for off-policy learners.
            interest: The interest in `x`, for `EmphaticTD`.
            learn: Where False, the weights stay as they are while the traces advance.
        """
        usual = learn is True and gamma is lam is alpha is rho is interest is None
        with self._lock:  # Quicker than `@locked`.
            if usual and self._primed and (prediction := self._shortcut(x, cumulant)) is not None:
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
        self._advance(
            EMPTY_ROW, self._given(cumulant, learn, gamma=0.0, alpha=alpha, rho=rho), None
        )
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
            starts: A mask of the rows that open episodes.
            probes: Rows to predict after each row of `X`. With these, the result is the named
                pair `(predictions, probes)`, the second of shape `(T, len(probes))`.
        """
        rows, is_block = as_rows("X", X, self.n_features)
        if not is_block:
            raise InputError("X is one row, and run takes a block of rows; use step")
        asked = (
            NO_ROWS
            if probes is None
            else without_zeros(as_rows("probes", probes, self.n_features)[0])
        )
        given = self._given(
            cumulants, learn, gamma=gamma, lam=lam, alpha=alpha, rho=rho, interest=interest
        )
        block = self._advance(rows, given, len(rows.bounds) - 1, starts, asked)
        predictions = self._many(block.predictions)
        return predictions if probes is None else Probed(predictions, self._many(block.probed))

    @locked
    def predict(self, x: Features) -> Any:
        """The prediction for a row, or for each row of a block. Nothing changes."""
        rows, is_block = as_rows("x", x, self._settings.n_features)
        predictions = np.empty((len(rows.bounds) - 1, self._settings.n_predictions))
        self._read(rows, predictions)
        if not self._primed:
            predictions[:, self._diverged_at >= 0] = np.nan
        return self._many(predictions) if is_block else self._one(predictions[0])

    @property
    def n_features(self) -> int:
        """How many features a row has."""
        return self._settings.n_features

    @property
    @locked
    def weights(self) -> Floats:
        """A read-only copy, `(n_features,)` or `(K, n_features)`.

        Assigning replaces the weights, closes the episode and clears any divergence.
        """
        weights = self._plain_weights()
        weights[self._diverged_at >= 0] = np.nan
        weights.flags.writeable = False
        return weights if self._settings.is_bank else weights[0]

    @weights.setter
    @locked
    def weights(self, weights: ArrayLike) -> None:
        self._reset(self._checked_weights("weights", weights))
        self._diverged_at[:], self._failure = -1, None
        self._in_episode = self._primed = False

    @property
    @locked
    def td_error(self) -> Any:
        """The last δ = c + γ′v′ − v, which is 0 at the start of an episode."""
        return self._one(np.where(self._diverged_at < 0, self._td_errors(), np.nan))

    @property
    @locked
    def diverged(self) -> Any:
        """Whether the prediction has diverged; in a bank, a mask."""
        return self._one(self._diverged_at >= 0)

    # What a subclass supplies.

    def _reset(self, weights: Floats) -> None:
        """Take these (K, n_features) weights, and forget all else that was learned."""
        raise NotImplementedError

    def _learn(self, block: Block) -> None:
        """Step through a block, filling in its results."""
        raise NotImplementedError

    def _row_cost(self, n_active: int) -> float:
        """Roughly the nanoseconds that a row with so many active features takes."""
        raise NotImplementedError

    def _read(self, rows: Rows, out: Floats) -> None:
        raise NotImplementedError

    def _plain_weights(self) -> Floats:
        raise NotImplementedError

    def _td_errors(self) -> Floats:
        raise NotImplementedError

    def _options(self) -> State:
        """The constructor's arguments that are not in the settings."""
        return {}

    def _memory(self) -> State:
        """All that a checkpoint needs besides the settings and the weights."""
        raise NotImplementedError

    def _recall(self, memory: Section, finite: bool) -> None:
        """Take up a `_memory`. It may hold infinities only where a prediction has diverged."""
        raise NotImplementedError

    def _prepare(self, block: Block) -> None:
        """Make ready for a whole call, or refuse it."""

    def _shortcut(self, x: Features, cumulant: ArrayLike) -> Any:
        """Take a usual step more cheaply, or return None to decline.

        It is tried only while `_primed`: nothing has diverged, and the last call had no overrides.
        """
        return None

    # The way from a call to a kernel.

    def _given(self, cumulant: ArrayLike, learn: ArrayLike, **overrides: Override) -> State:
        given = {name: value for name, value in overrides.items() if value is not None}
        for name in given.keys() - self._overrides:
            takes = ", ".join(self._overrides)
            raise InputError(f"{type(self).__name__} cannot use {name}=; it takes {takes}")
        return given | {"cumulant": cumulant} | ({} if learn is True else {"learn": learn})

    @locked
    def _probe_errors(
        self, X: Floats, cumulants: Floats, starts: Bools, probes: Rows, targets: Floats
    ) -> Floats:
        """As `run`, but return the probes' total squared error, as [row, prediction]."""
        rows, given = as_rows("X", X, self.n_features)[0], self._given(cumulants, True)
        return self._advance(rows, given, len(X), starts, probes, targets).probed[:, 0]

    def _advance_one(self, x: Features, given: State, starts: bool | None = None) -> Any:
        block = self._advance(one_row("x", x, self.n_features), given, None, starts)
        return self._one(block.predictions[0])

    def _advance(
        self,
        rows: Rows,
        given: State,
        n_rows: int | None,
        starts: Any = None,
        probes: Rows = NO_ROWS,
        targets: Floats = NO_VALUES,
    ) -> Block:
        self._refuse_if_failed()
        length, count = len(rows.bounds) - 1, self._settings.n_predictions
        signals, starts = gather(self._settings, given, n_rows), episode_starts(starts, length)
        probed = aligned_empty((length, 1 if len(targets) else len(probes.bounds) - 1, count))
        block = Block(rows, signals, starts, probes, np.empty((length, count)), probed, targets)
        if not length:
            return block
        starts[0] |= not self._in_episode
        self._prepare(block)
        self._in_episode, self._primed = True, False
        # Return from the kernel several times a second, so that Ctrl-C is heard.
        cost = self._row_cost(int(rows.bounds[-1]) // length) + count * len(probes.indices)
        for piece in pieces(block, 1 + int(3e8 / cost)):
            self._learn(piece)
            sound = self._account_for(piece.predictions, piece.probed)
        self._primed = sound and len(given) == 1
        return block

    def _account_for(self, predictions: Floats, probed: Floats) -> bool:
        """Count rows, and deal with any divergence in them. Returns whether all is sound."""
        diverged = mark_divergence(predictions, probed, self._diverged_at, self._rows_seen)
        self._rows_seen += len(predictions)
        if diverged and self._settings.on_divergence == "raise":
            self._failure = min((int(r), k) for k, r in enumerate(self._diverged_at) if r >= 0)
            self._refuse_if_failed()
        return not diverged

    def _refuse_if_failed(self) -> None:
        if self._failure:
            raise DivergenceError(*self._failure, self._advice)

    def _checked_weights(self, name: str, weights: ArrayLike | None) -> Floats:
        given = 0.0 if weights is None else weights
        return checks.table(name, given, self._settings.n_predictions, self.n_features)

    def _one(self, values: np.ndarray[Any, Any]) -> Any:
        return values if self._settings.is_bank else values.item()

    def _many(self, values: Floats) -> Floats:
        return values if self._settings.is_bank else values[..., 0]

    # Checkpoints.

    def _state(self) -> State:
        self._refuse_if_failed()
        settings, weights = self._settings, self._plain_weights()
        weights[self._diverged_at >= 0] = 0.0
        if not (sound := np.isfinite(weights).all(axis=1)).all():
            raise DivergenceError(self._rows_seen - 1, int(sound.argmin()), self._advice)
        return {
            "settings": {
                "n_features": settings.n_features,
                "n_predictions": settings.n_predictions if settings.is_bank else None,
                "independent": settings.independent,
                "on_divergence": settings.on_divergence,
                **{name: self._one(rate[0]) for name, rate in settings.rates.items()},
                **self._options(),
            },
            "rows_seen": self._rows_seen,
            "in_episode": self._in_episode,
            "diverged_at": self._diverged_at,
            "weights": weights,
            "memory": self._memory(),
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
        learner._recall(state.section("memory"), finite=not np.any(learner.diverged))
        return learner
