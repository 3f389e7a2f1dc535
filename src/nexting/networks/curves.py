"""Learning curves: the paper's error, over bins of steps."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel

SOLVED = 0.05  # The error below which the paper calls a model good.


class Curve:
    """Gathers errors a block at a time. A last bin may be short."""

    def __init__(self, steps: int, bin_steps: int, n_questions: int) -> None:
        self.ends: Ints = np.minimum(np.arange(bin_steps, steps + bin_steps, bin_steps), steps)
        self.squares = np.zeros((len(self.ends), n_questions))
        self.counts = np.zeros_like(self.squares)
        self._bin_steps, self._steps = bin_steps, 0

    def add(self, answers: Floats, truth: Floats) -> None:
        """Score the next steps. Where the truth is NaN, the question was not put."""
        assert truth.shape == answers.shape == (len(answers), self.squares.shape[1])
        assert self._steps + len(answers) <= self.ends[-1]
        _add(self.squares, self.counts, self._bin_steps, self._steps, answers, truth)
        self._steps += len(answers)

    def errors(self) -> Floats:
        """For each bin, the mean over the questions that were put of each one's RMSE."""
        with np.errstate(invalid="ignore"):
            each = np.sqrt(self.squares / self.counts)
            mean: Floats = np.nansum(each, axis=1) / (self.counts > 0).sum(axis=1)
        return mean

    def errors_by_question(self, first_bin: int = 0) -> Floats:
        """Each question's RMSE from a bin on, or NaN if it was never put."""
        squares, counts = self.squares[first_bin:], self.counts[first_bin:]
        with np.errstate(invalid="ignore"):
            each: Floats = np.sqrt(squares.sum(axis=0) / counts.sum(axis=0))
        return each


def steps_to_solve(ends: Ints, errors: Floats) -> float:
    """The end of the first bin whose error is below 0.05, or infinity.

    >>> steps_to_solve(np.array([500, 1000]), np.array([0.3, 0.04]))
    1000.0
    """
    return float(min(ends[errors < SOLVED], default=np.inf))


@kernel
def _add(
    squares: Floats, counts: Floats, bin_steps: int, first: int, answers: Floats, truth: Floats
) -> None:
    for t in range(len(answers)):
        place = (first + t) // bin_steps
        for i in range(answers.shape[1]):
            error = answers[t, i] - truth[t, i]
            put = not np.isnan(error)
            squares[place, i] += error * error if put else 0.0
            counts[place, i] += put
