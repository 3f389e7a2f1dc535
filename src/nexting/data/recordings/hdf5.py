"""HDF5 files, which are read in pieces. Nothing is read from any other file that one refers to."""

from typing import Any

import numpy as np

from nexting.data.recordings.array_clocks import Array, long_axes
from nexting.data.recordings.arrays import ArrayRecording
from nexting.data.recordings.recording import Source
from nexting.extras import require

_NUMBER_KINDS = "biuf"
_UNIT_NAMES = ("unit", "units", "Unit", "Units")
_CACHE_BYTES = 2**23  # for each dataset, so that a compressed chunk is unpacked only once


def open_hdf5(source: Source, is_matlab: bool = False) -> ArrayRecording:
    """An HDF5 file. MATLAB 7.3 is one in which every array is stored transposed."""
    kind = "MATLAB 7.3" if is_matlab else "HDF5"
    h5py = require("h5py", "hdf5", f"reading {kind}")
    file = h5py.File(source.path, "r", locking=False, rdcc_nbytes=_CACHE_BYTES)
    source.stack.enter_context(file)
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    arrays: list[Array] = []
    scalars = _attributes("", file)
    elsewhere = []
    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            elsewhere.append(name)
        # A soft link is only a second name, and it could lead through an external link.
        if not isinstance(link, h5py.HardLink) or name.startswith(("#refs#", "#subsystem#")):
            continue
        node = file[name]
        scalars |= _attributes(f"{name}/", node)
        if not isinstance(node, h5py.Dataset) or not node.size or _is_matlab_text(node):
            continue
        if node.external or node.is_virtual:
            elsewhere.append(name)
        elif node.size > 1:
            arrays += _arrays(name, node, is_matlab)
        elif node.dtype.kind in _NUMBER_KINDS:
            scalars[name] = float(np.ravel(node[()])[0])
    left_out = dict.fromkeys(elsewhere, "links to other files are not followed")
    return ArrayRecording(kind, arrays, scalars, source, left_out)


class _Field:
    """One field of a table of records, as an array."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.shape = (*dataset.shape, *dataset.dtype[name].shape)
        self._stored = dataset.fields(name)

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self._stored[index[0]][(slice(None), *index[1:])]


def _arrays(name: str, dataset: Any, is_transposed: bool) -> list[Array]:
    if dataset.dtype.kind in _NUMBER_KINDS:
        axes = long_axes(dataset.shape)
        return [Array(name, dataset, axes[::-1] if is_transposed else axes, _unit(dataset))]
    names = dataset.dtype.names or ()
    numeric = [own for own in names if dataset.dtype[own].base.kind in _NUMBER_KINDS]
    fields = {own: _Field(dataset, own) for own in numeric if dataset.ndim == 1}
    return [Array(f"{name}/{own}", field, long_axes(field.shape)) for own, field in fields.items()]


def _attributes(prefix: str, node: Any) -> dict[str, float]:
    """The attributes that are one number, also as text."""
    numbers = {}
    for name in node.attrs:
        try:
            numbers[prefix + name] = float(np.asarray(node.attrs[name]).item())
        except (OSError, TypeError, ValueError):
            continue
    return numbers


def _unit(dataset: Any) -> str:
    unit = next((dataset.attrs[name] for name in _UNIT_NAMES if name in dataset.attrs), "")
    if isinstance(unit, bytes):
        return unit.decode(errors="replace")
    return unit if isinstance(unit, str) else ""


def _is_matlab_text(dataset: Any) -> bool:
    """MATLAB stores text, empty arrays and objects as integers."""
    attributes = dataset.attrs
    is_special = "MATLAB_empty" in attributes or "MATLAB_object_decode" in attributes
    return is_special or attributes.get("MATLAB_class") in (b"char", "char")
