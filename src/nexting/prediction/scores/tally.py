"""Scoring one prediction. Rows wait until their realised value is known, and are then dropped."""

from collections import deque
from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import kernel
from nexting.prediction.baselines import Known
from nexting.prediction.scores.history import History
from nexting.prediction.scores.notes import Census, note_on
from nexting.prediction.scores.score import Score
from nexting.prediction.targets.prediction import Prediction

BATCH_ROWS = 8192
"""Rows are scored in batches of at most this many."""

# Realised values are computed again once the waiting rows have grown by this factor, so the work
# stays in proportion to the length of the log.
_GROWTH = 1.25

# A rule can be the best only if it had a prediction of its own on this share of the scored rows.
_LEAST_SHARE = 0.5

_UNUSED = np.empty(0)


class Rows(NamedTuple):
    """One prediction's column of each field of an `Outcome`. A field that it lacks is empty."""

    signal: Floats
    predicted: Floats
    cuts: Bools
    ends: Bools = np.empty(0, bool)
    mean_so_far: Floats = _UNUSED
    low: Floats = _UNUSED
    high: Floats = _UNUSED

    def part(self, rows: slice) -> "Rows":
        """A view of some of the rows."""
        return Rows._make(array[rows] for array in self)


def waiting_bytes(prediction: Prediction, has_interval: bool, most_rows: int | None) -> float:
    """The most memory that a prediction's waiting rows can take, in a log of `most_rows`."""
    rows = _GROWTH * prediction.rows_to_settle
    if most_rows is not None:
        rows = min(rows, most_rows)
    n_numbers = 4 if has_interval else 2
    return rows * (8 * n_numbers + 1)


class Tally:
    """Adds up the errors of one prediction and of its simple rules, on the same rows.

    Attributes:
        rules: The names of the simple rules.
        history: What the report draws, if this prediction is `drawn`.
    """

    def __init__(self, prediction: Prediction, rate: float | None, *, drawn: bool = False) -> None:
        self.prediction = prediction
        self._baselines = prediction.baselines(rate)
        self.rules = [name for baseline in self._baselines for name in baseline.names]
        self.history = History(prediction, self.rules) if drawn else None
        self._census = Census()
        self._waiting: deque[Rows] = deque()
        self._n_waiting = 0
        self._n_left_waiting = 0  # After the last attempt to settle them.
        self._n_scored = 0
        self._n_covered: int | None = None
        self._losses = np.zeros(1 + len(self.rules))  # The prediction's, and then each rule's.
        self._n_own_guesses = np.zeros(len(self.rules))

    def add(self, rows: Rows) -> None:
        """Take in the next rows. They are kept, not copied."""
        self._waiting.append(rows)
        self._n_waiting += len(rows.signal)
        if self._n_waiting >= _GROWTH * self._n_left_waiting:
            self._settle(is_last=False)

    def finish(self) -> None:
        """The log has ended: score the rows that are still waiting."""
        if self._waiting:
            self._settle(is_last=True)

    def score(self) -> Score:
        """The score of the rows that have been settled."""
        name = self.prediction.name
        n = self._n_scored
        note = note_on(self.prediction, self._census, n)
        if not n:
            return Score(0, None, None, name, note=note)
        loss, *rule_losses = (self._losses / n).tolist()
        has_enough = self._n_own_guesses >= _LEAST_SHARE * n
        best = int(np.where(has_enough, rule_losses, np.inf).argmin())
        rule = self.rules[best]
        if self.prediction.is_chance:
            return Score(n, None, None, name, rule, brier=loss, baseline_brier=rule_losses[best])
        coverage = None if self._n_covered is None else self._n_covered / n
        return Score(n, loss, rule_losses[0], name, rule, rule_losses[best], coverage, note=note)

    def _settle(self, is_last: bool) -> None:
        realised, n_settled = self.prediction.realised(
            np.concatenate([rows.signal for rows in self._waiting]),
            np.concatenate([rows.cuts for rows in self._waiting]),
            np.concatenate([rows.ends for rows in self._waiting]),
        )
        if not is_last:
            realised = realised[:n_settled]
        self._n_waiting -= len(realised)
        self._n_left_waiting = self._n_waiting
        while len(realised):
            rows = self._waiting.popleft()
            if len(rows.signal) > len(realised):
                self._waiting.appendleft(rows.part(slice(len(realised), None)))
                rows = rows.part(slice(len(realised)))
            self._count(rows, realised[: len(rows.signal)])
            realised = realised[len(rows.signal) :]

    def _count(self, rows: Rows, realised: Floats) -> None:
        guesses = np.empty((1 + len(self.rules), len(realised)))
        guesses[0] = rows.predicted
        known = Known(rows.signal, realised, rows.cuts, rows.mean_so_far)
        first = 1
        for baseline in self._baselines:
            baseline.fill(known, guesses[first : first + len(baseline.names)])
            first += len(baseline.names)
        scored = ~np.isnan(realised + guesses[0] + guesses[1])
        realised = np.where(scored, realised, np.nan)
        is_squared = self.prediction.is_chance
        _add_losses(guesses, realised, is_squared, self._losses, self._n_own_guesses)
        self._n_scored += int(np.count_nonzero(scored))
        if len(rows.low):
            is_covered = (rows.low <= realised) & (realised <= rows.high)
            self._n_covered = (self._n_covered or 0) + int(np.count_nonzero(is_covered))
        if not self._n_scored:
            self._census.add(rows.signal, rows.predicted, rows.cuts)
        if self.history:
            self.history.add(rows.signal, realised, guesses, rows.low, rows.high)


@kernel
def _add_losses(
    guesses: Floats, realised: Floats, is_squared: bool, losses: Floats, n_own_guesses: Floats
) -> None:
    """`guesses` has a line for the prediction, and one for each rule, `[1 + rule, row]`.

    Where a rule has no guess, it is given that of the first rule.
    """
    for j in range(len(guesses)):
        total = 0.0
        n_own = 0
        for t in range(len(realised)):
            is_scored = realised[t] == realised[t]
            own = guesses[j, t]
            fallback = guesses[1, t]
            error = abs((own if own == own else fallback) - realised[t])
            loss = error * error if is_squared else error
            total += loss if is_scored else 0.0
            n_own += is_scored & (own == own)
        losses[j] += total
        if j > 0:
            n_own_guesses[j - 1] += n_own
