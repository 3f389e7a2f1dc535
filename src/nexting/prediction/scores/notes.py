"""The note that goes with a score: why no row was scored, or which rows were left out."""

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.prediction.question import Question
from nexting.prediction.targets.prediction import Prediction

TOO_SHORT = "too short to score"


class Census:
    """Counts that tell why the rows so far could not be scored."""

    def __init__(self) -> None:
        self.rows = 0
        self.values = 0
        self.predictions = 0
        self.longest_episode = 0  # rows
        self._episode_start = 0  # row

    def add(self, signal: Floats, predicted: Floats, cuts: Bools) -> None:
        """Take in the next rows."""
        starts = np.append(self._episode_start, self.rows + np.flatnonzero(cuts))
        self.rows += len(signal)
        self.values += int(np.count_nonzero(~np.isnan(signal)))
        self.predictions += int(np.count_nonzero(~np.isnan(predicted)))
        lengths = np.diff(starts, append=self.rows)
        self.longest_episode = max(self.longest_episode, int(lengths.max()))
        self._episode_start = int(starts[-1])


def note_on(prediction: Prediction, census: Census, n_scored: int) -> str | None:
    """The note for a prediction of which `n_scored` rows were scored."""
    if prediction.question:
        condition = _condition(prediction.question)
        if not n_scored:
            return f"cannot be scored: there is no row after which {condition}"
        against = ", against the mean so far," if prediction.is_sum else ""
        return f"scored{against} only on rows after which {condition}; these may not be typical"
    if n_scored:
        return None
    needed = prediction.rows_to_score + 1
    if census.rows < needed:
        return f"{TOO_SHORT}: it needs {needed:,} rows, and has {census.rows:,}"
    if not census.values:
        return f"cannot be scored: {prediction.target!r} has no value on any row"
    if census.longest_episode < needed:
        return (
            f"cannot be scored: it needs {needed:,} rows with no new episode or gap in time, "
            f"and the longest such stretch has {census.longest_episode:,}"
        )
    if not census.predictions:
        return "cannot be scored: no row has a prediction"
    return (
        f"cannot be scored: {prediction.target!r} has a value on {census.values:,} of "
        f"{census.rows:,} rows, and no prediction is followed by one soon enough; "
        "look further ahead"
    )


def _condition(question: Question) -> str:
    """What must follow a row for a question to be scored on it."""
    needs = []
    if question.until is not None:
        within = "" if question.horizon is None else ", or the horizon ran out,"
        needs.append(f"{question.until!r} came{within} before the episode ended")
    if question.keep is not None:
        needs.append(f"{question.keep!r} really was kept for the whole return")
    return " and ".join(needs)
