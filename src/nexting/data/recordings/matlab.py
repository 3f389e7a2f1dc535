"""MATLAB files. Those before version 7.3 are loaded whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nexting.data.recordings.array_clocks import Array, long_axes
from nexting.data.recordings.arrays import ArrayRecording
from nexting.data.recordings.hdf5 import open_hdf5
from nexting.data.recordings.recording import Source

_HDF5_MAGIC = b"\x89HDF"
_HEADER_BYTES = 512  # of version 7.3, before HDF5 begins


def open_matlab(source: Source) -> ArrayRecording:
    """A `.mat` file. The fields of a struct are `struct/field`."""
    from scipy.io import loadmat  # It is slow to import.

    with source.path.open("rb") as file:
        start = file.read(_HEADER_BYTES + len(_HDF5_MAGIC))
        if start.startswith(_HDF5_MAGIC) or start[_HEADER_BYTES:] == _HDF5_MAGIC:
            return open_hdf5(source, is_matlab=True)
        file.seek(0)
        variables = loadmat(file, simplify_cells=True)
    arrays = []
    scalars = {}
    for variable, value in variables.items():
        for name, numbers in () if variable.startswith("__") else _numbers(variable, value):
            if numbers.size == 1:
                scalars[name] = float(numbers.item())
            elif numbers.size:
                arrays.append(Array(name, numbers, long_axes(numbers.shape)))
    return ArrayRecording("MATLAB", arrays, scalars, source, {})


def _numbers(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The real arrays in a variable, through structs and cells."""
    if isinstance(value, dict):
        for field, child in value.items():
            yield from _numbers(f"{name}/{field}", child)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for place, child in enumerate(value if isinstance(value, list) else value.ravel()):
            yield from _numbers(f"{name}.{place + 1}", child)
    elif np.asarray(value).dtype.kind in "biuf":
        yield name, np.asarray(value)
