"""What a run gives its results to. Each output is one module here, and `loop.py` lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import IO

from nexting.data.log import Log
from nexting.data.options import ReadOptions
from nexting.files import PathLike
from nexting.prediction.alarms.log import AlarmEvent
from nexting.prediction.intake import Answers
from nexting.prediction.predictor import Predictor
from nexting.prediction.scores import Scoreboard

DEFAULT_SAVE_INTERVAL = 60.0  # seconds

Destination = PathLike | IO[str] | IO[bytes]


@dataclass(frozen=True)
class Job:
    """The arguments of `run`, checked. `drawn` keeps what a figure needs, even without a report."""

    options: ReadOptions = field(default_factory=ReadOptions)
    out: Sequence[Destination] = ()
    report: PathLike | None = None
    events: PathLike | None = None
    serve: int | None = None
    save: PathLike | None = None
    save_every: float = DEFAULT_SAVE_INTERVAL
    overwrite: bool = False
    learn: bool = True
    repeat: bool = False
    surprise: bool = True
    progress: Callable[[float], object] | None = None
    drawn: bool = False


@dataclass
class Run:
    """What outputs may read of a run. `log` and `board` are there from `Output.begin` on.

    Attributes:
        notes: What was decided about the log, and the first warnings about it.
        board_lock: Another thread holds this while it reads the board, and only for a moment.
    """

    job: Job
    predictor: Predictor
    notes: list[str] = field(default_factory=list)
    board_lock: Lock = field(default_factory=Lock)
    log: Log = field(init=False)
    board: Scoreboard = field(init=False)


class Output:
    """An output is made before the log is opened. That is when it refuses what cannot work."""

    def begin(self) -> None:
        """The columns are known. A stream's first row may be yet to come."""

    def add(self, answers: Answers) -> None:
        """Take the next rows, which have been scored."""

    def announce(self, event: AlarmEvent) -> None:
        """Take an event, before the rows that hold it. A silence comes from another thread."""

    def finish(self) -> None:
        """The rows have ended, and the board is finished. Write what is left."""

    def close(self) -> None:
        """Release all that is held. This comes last, also after a failure."""
