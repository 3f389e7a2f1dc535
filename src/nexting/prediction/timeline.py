"""Where episodes open: at a new label, after a long gap in time, or when the caller says so."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.checkpoint import Section, State
from nexting.data.cells import label
from nexting.data.episodes import episode_changes, labels
from nexting.data.roles import Roles


class Timeline:
    """Follows the time and episode columns. Rows that come without them open nothing."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._episode, self._second, self._opening = "", math.nan, True

    def start(self) -> None:
        """Let the next row open an episode."""
        self._opening = True

    def starts(self, frame: pd.DataFrame) -> Bools:
        """Which of the next rows open episodes."""
        roles, starts = self._roles, np.zeros(len(frame), bool)
        if not len(frame):
            return starts
        if roles.episode in frame:
            starts, self._episode = episode_changes(labels(frame[roles.episode]), self._episode)
        timed = roles.step and roles.time in frame
        seconds = roles.seconds(frame[roles.time]) if timed else np.full(1, np.nan)
        with np.errstate(over="ignore"):
            starts |= roles.long_gap(np.diff(seconds, prepend=self._second))
        starts[0] |= self._opening
        self._second, self._opening = float(seconds[-1]), False
        return starts

    def opens(self, row: Mapping[Any, Any]) -> bool:
        """As `starts`, for one row."""
        roles, opens = self._roles, self._opening
        if roles.episode is not None and (episode := label(row.get(roles.episode))):
            opens |= self._episode not in ("", episode)
            self._episode = episode
        if roles.step:
            second = roles.second(row.get(roles.time, math.nan))
            opens |= bool(roles.long_gap(second - self._second))
            self._second = second
        self._opening = False
        return opens

    def state(self) -> State:
        """What a checkpoint keeps."""
        second = None if math.isnan(self._second) else self._second
        return {"episode": self._episode, "second": second, "opening": self._opening}

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
        self._episode, self._opening = state.value("episode", str), state.value("opening", bool)
        self._second = state.value("second", float) if "second" in state else math.nan
