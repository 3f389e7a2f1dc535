"""Recordings in the native formats of robots and loggers, as channels that each have a clock.

A new format is one subclass of `Recording`, and one line in `_FORMATS`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nexting.data.recordings.array_files import open_hdf5, open_matlab, open_netcdf
from nexting.data.recordings.bags import METADATA, is_bag_folder, open_mcap, open_ros1, open_ros2
from nexting.data.recordings.recording import Recording, RecordingFile, library_errors
from nexting.data.recordings.signal_files import Edf, ULog, Xdf
from nexting.errors import InputError

_FORMATS: dict[tuple[str, ...], Callable[[RecordingFile], Recording]] = {
    (".bag", ".bag.active"): open_ros1,
    (".db3", METADATA): open_ros2,
    (".mcap",): open_mcap,
    (".ulg", ".ulog"): ULog,
    (".edf", ".bdf"): Edf,
    (".xdf", ".xdfz", ".xdf.gz"): Xdf,
    (".h5", ".hdf5", ".hdf", ".he5"): open_hdf5,
    (".nc", ".nc4", ".netcdf"): open_netcdf,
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
            recording = adapter(RecordingFile(file, stack, rate, time, time_unit))
        recording.check_not_empty()
        yield recording


def _adapter(path: Path) -> Callable[[RecordingFile], Recording] | None:
    if is_bag_folder(path):
        return open_ros2
    name = path.name.lower()
    return next((adapter for ends, adapter in _FORMATS.items() if name.endswith(ends)), None)
