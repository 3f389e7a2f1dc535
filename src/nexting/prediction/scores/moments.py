"""The most surprising moments of a stream, found as it goes by."""

from collections.abc import Sequence
from dataclasses import dataclass

from nexting.arrays import Floats

N_MOMENTS = 8
WARM_UP = 100  # rows. Until then, the usual size of an error is not known well enough to rank by.


@dataclass(frozen=True)
class Moment:
    """A row on which a prediction was surprised."""

    row: int
    stamp: str
    prediction: int
    surprise: float


class Moments:
    """The highest peaks of surprise, greatest first, more than `apart` rows from each other."""

    def __init__(self, apart: int) -> None:
        self._apart = apart
        self._rows = 0
        self.peaks: list[Moment] = []

    def add(self, surprise: Floats, stamps: Sequence[object] | None) -> None:
        """Take in the next rows, with one column of surprise for each prediction."""
        found = [*self.peaks, *self._peaks_in(surprise, stamps)]
        self._rows += len(surprise)
        self.peaks = []
        for moment in sorted(found, key=lambda moment: -moment.surprise):
            if all(abs(moment.row - higher.row) > self._apart for higher in self.peaks):
                self.peaks.append(moment)
        # A later peak can replace two of these, so one more is kept than is shown.
        del self.peaks[N_MOMENTS + 1 :]

    def _peaks_in(self, surprise: Floats, stamps: Sequence[object] | None) -> list[Moment]:
        heights = surprise.max(axis=1)
        heights[: max(WARM_UP - self._rows, 0)] = 0
        peaks: list[Moment] = []
        while len(peaks) <= N_MOMENTS and heights.any():
            at = int(heights.argmax())
            prediction = int(surprise[at].argmax())
            stamp = "" if stamps is None else str(stamps[at])
            peaks.append(Moment(self._rows + at, stamp, prediction, float(heights[at])))
            heights[max(at - self._apart, 0) : at + self._apart + 1] = 0
        return peaks
