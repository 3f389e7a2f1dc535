"""Files of named arrays: HDF5, the frames that pandas keeps in it, NetCDF and MATLAB.

Nothing is read from any other file that one refers to, and nothing is unpickled.
"""

import pickletools
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np

from nexting.data.formats.text import check_expansion
from nexting.data.names import Members, json_members, leaves
from nexting.data.recordings.arrays import ArrayRecording, Contents, as_text
from nexting.data.recordings.recording import RecordingFile, check_beginning
from nexting.errors import InputError
from nexting.extras import require

_HDF5_MAGIC = b"\x89HDF"
_NETCDF_FILL = 9.969209968386869e36  # What NetCDF leaves where no number was written.
_OBJECT = "MATLAB tables and other objects have no open format; save a struct (table2struct)"
_ELSEWHERE = "links to other files are not followed"


# HDF5, which is read in pieces

_CACHE_BYTES = 2**23  # for each dataset, so that a compressed chunk is unpacked only once


def open_hdf5(source: RecordingFile, kind: str = "HDF5") -> ArrayRecording:
    """An HDF5 file. MATLAB 7.3 is one in which every array is stored transposed."""
    h5py = require("h5py", "hdf5", f"reading {kind}")
    file = h5py.File(source.path, "r", locking=False, rdcc_nbytes=_CACHE_BYTES)
    source.stack.enter_context(file)
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    contents = Contents()
    contents.add_attributes("", _attributes(file))
    datasets = {}
    frames = {}
    for name, link in links.items():
        if isinstance(link, h5py.ExternalLink):
            contents.left_out[name] = _ELSEWHERE
        # A soft link is only a second name, and it could lead through an external link.
        if not isinstance(link, h5py.HardLink) or name.startswith(("#refs#", "#subsystem#")):
            continue
        node = file[name]
        attributes = _attributes(node)
        contents.add_attributes(f"{name}/", attributes)
        if "pandas_type" in attributes:
            frames[name] = attributes
        elif not isinstance(node, h5py.Dataset) or not node.size:
            continue
        elif reason := _why_unreadable(node, attributes):
            contents.left_out[name] = reason
        elif not _is_placeholder(attributes):
            chunk_bytes = np.prod(node.chunks or 1) * node.dtype.itemsize
            check_expansion(int(chunk_bytes), source.path.stat().st_size)
            datasets[name] = node
    for key, attributes in frames.items():
        inside = [name for name in datasets if name.startswith(f"{key}/")]
        parts = {name.removeprefix(f"{key}/"): datasets.pop(name) for name in inside}
        prefix = f"{key}/" if len(frames) > 1 else ""
        for name, column, kind_of_column in _frame_columns(parts, attributes):
            contents.add(prefix + name, column, _time_attributes(kind_of_column))
    for name, dataset in datasets.items():
        _add_dataset(contents, name, dataset, kind)
    return ArrayRecording(kind, contents, source)


def _add_dataset(contents: Contents, name: str, dataset: Any, kind: str) -> None:
    fields = dataset.dtype.names
    if fields and fields != ("real", "imag") and dataset.ndim == 1:
        table = _SharedDataset(dataset)
        for field in fields:
            contents.add(f"{name}/{field}", _Column(table, field), {})
        return
    attributes = _attributes(dataset)
    if dataset.dtype.kind == "f" and dataset.fillvalue > _NETCDF_FILL / 2:
        attributes.setdefault("_FillValue", dataset.fillvalue)
    is_bits = dataset.ndim and attributes.get("CLASS") in (b"ARRAY", b"EARRAY", b"CARRAY")
    stored = _Column(_SharedDataset(dataset)) if is_bits and dataset.dtype == np.uint8 else dataset
    contents.add(name, stored, attributes, is_transposed=kind.startswith("MATLAB"))


def _attributes(node: Any) -> dict[str, Any]:
    attributes = {}
    for name in node.attrs:
        with suppress(OSError, TypeError):  # The library cannot read every type.
            attributes[name] = node.attrs[name]
    return attributes


def _why_unreadable(dataset: Any, attributes: Mapping[str, Any]) -> str | None:
    if dataset.external or dataset.is_virtual:
        return _ELSEWHERE
    if "MATLAB_object_decode" in attributes:
        return _OBJECT
    settings = dataset.id.get_create_plist()
    for number in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(number)
        if not require("h5py", "hdf5", "reading HDF5").h5z.filter_avail(code):
            return (
                f"h5py lacks the compression {as_text(name) or code!r}; save it with gzip or zlib"
            )
    return None


def _is_placeholder(attributes: Mapping[str, Any]) -> bool:
    """MATLAB stores text and empty arrays as numbers, and so does NetCDF a bare dimension."""
    is_dimension = as_text(attributes.get("NAME")).startswith("This is a netCDF dimension")
    is_text = as_text(attributes.get("MATLAB_class")) == "char"
    return is_dimension or is_text or "MATLAB_empty" in attributes


class _SharedDataset:
    """A dataset that several columns share. Each range of its rows is read once."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._range: slice | None = None
        self._rows: Any = None

    def __getitem__(self, rows: slice) -> Any:
        if rows != self._range:
            self._rows = self.dataset[rows] if self.dataset.dtype.hasobject else self._raw(rows)
            self._range = rows
        return self._rows

    def _raw(self, rows: slice) -> Any:
        """The bytes as they are stored, since h5py cannot convert the booleans of PyTables."""
        first, end, _ = rows.indices(len(self.dataset))
        table = np.empty((end - first, *self.dataset.shape[1:]), self.dataset.dtype)
        stored_type = self.dataset.id.get_type()
        if stored_type.get_size() != table.itemsize:
            return self.dataset[rows]
        space = self.dataset.id.get_space()
        space.select_hyperslab((first, *[0] * (table.ndim - 1)), table.shape)
        memory = require("h5py", "hdf5", "reading HDF5").h5s.create_simple(table.shape)
        self.dataset.id.read(memory, space, table, stored_type)
        return table


class _Column:
    """One field of a table of records, or one item of that, as an array."""

    def __init__(
        self, table: _SharedDataset, field: str | None = None, item: int | None = None
    ) -> None:
        self._table = table
        self._field = field
        self._item = item
        example = self._select(np.empty((0, *table.dataset.shape[1:]), table.dataset.dtype))
        self.shape = (len(table.dataset), *example.shape[1:])
        self.dtype = example.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        rows, *others = index or (slice(None),)
        return self._select(self._table[rows])[(slice(None), *others)]

    def _select(self, rows: Any) -> Any:
        values = rows if self._field is None else rows[self._field]
        return values if self._item is None or values.ndim == 1 else values[:, self._item]


# The frames and series of pandas, in its fixed format and its table format

_NO_NAME = "N."  # None, pickled
_FrameColumn = tuple[str, _Column, str]  # with its name, and its type in pandas' words


def _frame_columns(parts: Mapping[str, Any], frame: Mapping[str, Any]) -> list[_FrameColumn]:
    """The index and the columns, in the frame's order. Of the times, only the first is kept."""
    if "table" in parts:
        order = _pickled_items(frame.get("non_index_axes", b"."))[1:]
        columns = list(_table_columns(parts["table"], frame))
    else:
        order = _labels(parts["axis0"]) if "axis0" in parts else []
        columns = list(_fixed_columns(parts, frame))
    places = {name: place for place, name in enumerate(order)}
    columns.sort(key=lambda column: places.get(column[0], -1))
    later_times = [column for column in columns if _time_attributes(column[2])][1:]
    return [
        (name or "time", column, kind)
        for name, column, kind in columns
        if (name or _time_attributes(kind)) and (name, column, kind) not in later_times
    ]


def _fixed_columns(parts: Mapping[str, Any], frame: Mapping[str, Any]) -> Iterator[_FrameColumn]:
    if (index := parts.get("axis1", parts.get("index"))) is not None:
        attributes = _attributes(index)
        name = as_text(attributes.get("name")).replace(_NO_NAME, "")
        yield name, _Column(_SharedDataset(index)), as_text(attributes.get("kind"))
    if "values" in parts:
        name = as_text(frame.get("name")).replace(_NO_NAME, "")
        yield name or "value", _Column(_SharedDataset(parts["values"])), ""
    for number in range(int(frame.get("nblocks", 0))):
        block = parts.get(f"block{number}_values")
        if block is None or block.ndim != 2:  # Text is a pickle.
            continue
        if f"block{number}_items" not in parts:
            raise InputError("its frame has several levels of column names; save it with one")
        rows = _SharedDataset(block)
        kind = as_text(_attributes(block).get("value_type"))
        for item, name in enumerate(_labels(parts[f"block{number}_items"])):
            yield name, _Column(rows, item=item), kind


def _table_columns(table: Any, frame: Mapping[str, Any]) -> Iterator[_FrameColumn]:
    rows = _SharedDataset(table)
    attributes = _attributes(table)
    info = _pickled_items(frame.get("info", b"."))
    index_name = info[info.index("index_name") + 1] if "index_name" in info else ""
    yield index_name, _Column(rows, "index"), as_text(attributes.get("index_kind"))
    for field in table.dtype.names[1:]:
        kind = as_text(attributes.get(f"{field}_dtype"))
        for item, name in enumerate(_pickled_items(attributes[f"{field}_kind"])):
            yield name, _Column(rows, field, item), kind


def _labels(dataset: Any) -> list[str]:
    check_expansion(dataset.nbytes, 0)
    return [as_text(label) or str(label) for label in dataset[()]]


def _pickled_items(pickled: bytes) -> list[str]:
    """The text and the whole numbers in a pickle. It is only parsed, and never run."""
    literals = ("UNICODE", "STRING", "INT", "LONG")
    opcodes = pickletools.genops(bytes(pickled))
    return [str(argument) for opcode, argument, _ in opcodes if opcode.name in literals]


def _time_attributes(kind: str) -> dict[str, Any]:
    """The unit of a type such as `datetime64[us, UTC]`, as NetCDF would give it."""
    if not kind.startswith(("datetime64", "timedelta64")):
        return {}
    unit = kind.partition("[")[2].replace(",", "]").partition("]")[0] or "ns"
    return {"units": f"{unit} since 1970-01-01", "_FillValue": np.iinfo(np.int64).min}


# NetCDF


def open_netcdf(source: RecordingFile) -> ArrayRecording:
    """Version 4 is HDF5. A classic file is loaded whole."""
    from scipy.io import netcdf_file  # It is slow to import.

    with source.path.open("rb") as file:
        start = file.read(len(_HDF5_MAGIC))
    if start == b"CDF\x05":
        raise InputError("it is NetCDF's CDF-5; convert it with 'nccopy -k nc4'")
    check_beginning(start, "NetCDF", _HDF5_MAGIC, b"CDF")
    if start == _HDF5_MAGIC:
        return open_hdf5(source, "NetCDF")
    contents = Contents()
    with source.path.open("rb") as file, netcdf_file(file, mmap=False) as classic:
        contents.add_attributes("", classic._attributes)
        for name, variable in classic.variables.items():
            fill = {"_FillValue": _NETCDF_FILL} if variable.data.dtype.kind == "f" else {}
            contents.add_attributes(f"{name}/", variable._attributes)
            contents.add(name, variable.data, fill | variable._attributes)
    return ArrayRecording("NetCDF", contents, source)


# MATLAB: https://www.mathworks.com/help/pdf_doc/matlab/matfile_format.pdf

_HDF5_PLACE = 512  # bytes, in version 7.3
_MAT_HEADER = 128  # bytes
_COMPRESSED = 15  # the type of such an element
_FIRST_PACKED_BYTES = 1024  # of an element, that hold its tag


def open_matlab(source: RecordingFile) -> ArrayRecording:
    """A `.mat` file. The fields of a struct are `struct/field`. Before 7.3, it is loaded whole."""
    from scipy.io import loadmat  # It is slow to import.
    from scipy.io.matlab import MatlabOpaque

    with source.path.open("rb") as file:
        start = file.read(_HDF5_PLACE + len(_HDF5_MAGIC))
        if start.startswith(_HDF5_MAGIC) or start[_HDF5_PLACE:] == _HDF5_MAGIC:
            return open_hdf5(source, "MATLAB 7.3")
        if order := {b"IM": "<", b"MI": ">"}.get(start[_MAT_HEADER - 2 : _MAT_HEADER]):
            check_expansion(sum(_element_sizes(file, order)), source.path.stat().st_size)
        file.seek(0)
        variables = loadmat(file, simplify_cells=True)
    contents = Contents()
    for path, value in leaves(variables, _matlab_members).items():
        parts = (f"/{step}" if isinstance(step, str) else f".{step + 1}" for step in path)
        name = "".join(parts).removeprefix("/")
        if isinstance(value, MatlabOpaque):
            stored_name = as_text(np.ravel(value)[0][0]) if name == "None" else ""
            contents.left_out[stored_name or name] = _OBJECT
        elif not name.startswith("__"):
            contents.add(name, np.asarray(value), {})
    return ArrayRecording("MATLAB", contents, source)


def _element_sizes(file: IO[bytes], byte_order: str) -> Iterator[int]:
    """The bytes of each variable when it is unpacked, as its tag states them."""
    tag = struct.Struct(f"{byte_order}II")  # type, size
    place = file.seek(_MAT_HEADER)
    while len(start := file.read(tag.size)) == tag.size:
        kind, size = tag.unpack(start)
        if kind == _COMPRESSED:
            inner = zlib.decompressobj().decompress(file.read(_FIRST_PACKED_BYTES), tag.size)
            yield tag.unpack(inner)[1]
        place = file.seek(place + tag.size + size)


def _matlab_members(value: Any) -> Members:
    """Structs and cells."""
    if type(value) is np.ndarray and value.dtype == object:
        return enumerate(value.ravel())
    return json_members(value)
