"""The real logs on which accuracy is measured."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import nexting as nx
from nexting.data.demo_recording import RECORDING


@dataclass(frozen=True)
class Recording:
    """A log, the prediction by which it is usually judged, and a short, middle and long horizon.

    Attributes:
        path: Within the folder that `NEXTING_TEST_DATA` names. The demo has none.
        not_signals: Counters and status codes.
    """

    name: str
    path: str | None
    target: str
    horizons: tuple[int, int, int] = (3, 33, 300)
    options: dict[str, Any] = field(default_factory=dict)
    not_signals: tuple[str, ...] = ()

    @property
    def episode(self) -> str | None:
        """The column of episodes, if there is one."""
        return self.options.get("episode")

    def read(self) -> pd.DataFrame:
        """The log, as `read_log` reads it."""
        path = Path(os.environ["NEXTING_TEST_DATA"], self.path) if self.path else RECORDING
        with warnings.catch_warnings(action="ignore", category=nx.LogWarning):
            frame: pd.DataFrame = nx.read_log(path, **self.options)
        return frame


_STATUS = ("PowerSource", "ChargeState", "ErrorFlags", "MonitorState", "ActionMode", "optionIndex")

RECORDINGS = [
    Recording("demo", None, "amplitude"),
    Recording("grip", "grip/grip_emg_40hz.csv.gz", "force", options={"episode": "trial"}),
    Recording("critterbot", "critterbot/wandering.crtrlog", "Light0", not_signals=_STATUS),
    Recording("tiago", "tiago/tiago_position.csv", "- arm_2_joint_position"),
    Recording("air quality", "air-quality/AirQualityUCI.csv", "T", (2, 6, 24), {"missing": -200}),
    Recording("vicon", "vicon/analogs.csv", "EMG1"),
    Recording("accelerometer", "opensignals/accelerometer.txt", "3"),
]
