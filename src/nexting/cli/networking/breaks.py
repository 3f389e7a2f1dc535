"""The rows of a recording that open episodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nexting import checks
from nexting.arrays import Bools
from nexting.checkpoint import Section
from nexting.logs.roles import Roles


@dataclass
class Breaks:
    """What is known of the last row read: whether it had no blank, its episode and its time."""

    whole: bool = False
    episode: str | None = None
    second: float | None = None

    @classmethod
    def restore(cls, state: Section) -> Self:
        """As it was saved."""
        second = checks.number("second", state.value("second")) if "second" in state else None
        return cls(state.value("whole", bool), state.value("episode", (str, type(None))), second)

    @np.errstate(over="ignore")
    def starts(self, frame: pd.DataFrame, whole: Bools, roles: Roles) -> Bools:
        """Which of the next rows follow a blank, a change of episode, or a long gap in time."""
        starts: Bools = ~np.append(self.whole, whole[:-1])
        self.whole = bool(whole[-1])
        if roles.episode:
            rows = np.flatnonzero(frame[roles.episode].notna())
            names = np.array([self.episode, *frame[roles.episode].iloc[rows]], object)
            starts[rows] |= names[1:] != names[:-1]
            self.episode = names[-1]
        if roles.time:
            seconds = roles.seconds(frame[roles.time])
            before = np.nan if self.second is None else self.second
            starts |= roles.long_gap(np.diff(seconds, prepend=before))
            self.second = float(seconds[-1]) if np.isfinite(seconds[-1]) else None
        return starts
