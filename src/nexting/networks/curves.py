"""Learning curves: the RMSE of a network's answers, over bins of steps."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel

SOLVED = 0.05  # The RMSE below which Tanner and Sutton (2005) count a world as solved.


class Curve:
    """Sums squared errors, a block of steps at a time. The last bin may be short.

    Attributes:
        squares: The sum of the squared errors, `[bin, question]`.
        counts: How many errors are in each sum.
        n_steps: How many steps have been added.
    """

    def __init__(self, steps: int, bin_steps: int, n_questions: int) -> None:
        self.ends: Ints = np.minimum(np.arange(bin_steps, steps + bin_steps, bin_steps), steps)
        self.squares = np.zeros((len(self.ends), n_questions))
        self.counts = np.zeros_like(self.squares)
        self.n_steps = 0
        self._bin_steps = bin_steps

    def add(self, answers: Floats, truth: Floats) -> None:
        """Score the next steps. Both are `[step, question]`, and a NaN truth is not scored."""
        assert truth.shape == answers.shape == (len(answers), self.squares.shape[1])
        assert self.n_steps + len(answers) <= self.ends[-1]
        _add(self.squares, self.counts, self._bin_steps, self.n_steps, answers, truth)
        self.n_steps += len(answers)

    def finish_early(self) -> None:
        """Drop the bins that no step has reached."""
        n_bins = -(-self.n_steps // self._bin_steps)
        self.ends = np.minimum(self.ends[:n_bins], self.n_steps)
        self.squares = self.squares[:n_bins]
        self.counts = self.counts[:n_bins]

    @np.errstate(invalid="ignore")
    def errors(self) -> Floats:
        """For each bin, the mean of the RMSEs of the questions that were scored in it."""
        each = np.sqrt(self.squares / self.counts)
        mean: Floats = np.nansum(each, axis=1) / (self.counts > 0).sum(axis=1)
        return mean

    @np.errstate(invalid="ignore")
    def pooled_errors(self) -> Floats:
        """For each bin, one RMSE over all its answers. This gives large errors more weight."""
        pooled: Floats = np.sqrt(self.squares.sum(axis=1) / self.counts.sum(axis=1))
        return pooled

    @np.errstate(invalid="ignore")
    def errors_by_question(self, first_bin: int = 0) -> Floats:
        """Each question's RMSE from a bin on, or NaN if it was never scored."""
        squares = self.squares[first_bin:].sum(axis=0)
        each: Floats = np.sqrt(squares / self.counts[first_bin:].sum(axis=0))
        return each


def steps_to_solve(ends: Ints, errors: Floats) -> float:
    """The end of the first bin whose error is below 0.05, or infinity.

    >>> steps_to_solve(np.array([500, 1000]), np.array([0.3, 0.04]))
    1000.0
    """
    return float(min(ends[errors < SOLVED], default=np.inf))


def steps_to_stay_solved(ends: Ints, errors: Floats) -> float:
    """The end of the first bin from which the error stays below 0.05, or infinity.

    >>> steps_to_stay_solved(np.array([100, 200, 300]), np.array([0.04, 0.06, 0.03]))
    300.0
    """
    later = ends > max(ends[errors >= SOLVED], default=0)
    return steps_to_solve(ends[later], errors[later])


@kernel
def _add(
    squares: Floats, counts: Floats, bin_steps: int, first: int, answers: Floats, truth: Floats
) -> None:
    for t in range(len(answers)):
        bin_index = (first + t) // bin_steps
        for i in range(answers.shape[1]):
            error = answers[t, i] - truth[t, i]
            is_scored = not np.isnan(error)
            squares[bin_index, i] += error * error if is_scored else 0.0
            counts[bin_index, i] += is_scored
