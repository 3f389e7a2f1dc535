"""The table of recording formats. A new format is one adapter, and one line here."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nexting.data.recordings.edf import Edf
from nexting.data.recordings.hdf5 import open_hdf5
from nexting.data.recordings.matlab import open_matlab
from nexting.data.recordings.mcap import open_mcap
from nexting.data.recordings.recording import Recording, Source, library_errors
from nexting.data.recordings.ros1 import open_ros1
from nexting.data.recordings.ros2 import METADATA, is_bag_folder, open_ros2
from nexting.data.recordings.ulog import ULog
from nexting.data.recordings.xdf import Xdf
from nexting.errors import InputError

_FORMATS: dict[tuple[str, ...], Callable[[Source], Recording]] = {
    (".bag", ".bag.active"): open_ros1,
    (".db3", METADATA): open_ros2,
    (".mcap",): open_mcap,
    (".ulg", ".ulog"): ULog,
    (".edf", ".bdf"): Edf,
    (".xdf", ".xdfz", ".xdf.gz"): Xdf,
    (".h5", ".hdf5", ".hdf", ".he5"): open_hdf5,
    (".mat",): open_matlab,
}


def is_recording(path: str | os.PathLike[str]) -> bool:
    """Whether a file's extension, or what a folder holds, shows a recording."""
    return _adapter(Path(path).expanduser()) is not None


@contextmanager
def open_recording(
    path: str | os.PathLike[str],
    rate: float | None = None,
    time: str | bool | None = None,
    time_unit: float | None = None,
) -> Iterator[Recording]:
    """Open a recording, and list its channels.

    Args:
        rate: Samples a second, for arrays that have no clock.
        time: The name of the clock, where there is a choice. False ignores the arrays of time.
        time_unit: The seconds in one unit of an array of time.
    """
    file = Path(path).expanduser()
    adapter = _adapter(file)
    if adapter is None:
        raise InputError("its extension is not that of a recording")
    with ExitStack() as stack:
        with library_errors():
            if file.stat().st_size == 0 and file.is_file():
                raise InputError("it is empty")
            recording = adapter(Source(file, stack, rate, time, time_unit))
        recording.check_not_empty()
        yield recording


def _adapter(path: Path) -> Callable[[Source], Recording] | None:
    if is_bag_folder(path):
        return open_ros2
    name = path.name.lower()
    return next((adapter for ends, adapter in _FORMATS.items() if name.endswith(ends)), None)
