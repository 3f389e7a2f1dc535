"""Reading recordings, against each format's own library; and at ten times the length.

We read one of three topics, all the way to resampled blocks. The library only decodes that topic.
From the files that are stored topic by topic, both read all three.
"""

import json
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import edfio
import h5py
import numpy as np
import pandas as pd
import pyulog
import pyxdf
import scipy.io
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from rosbags.highlevel import AnyReader

from nexting.arrays import Floats
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request
from tests.data.recordings import writers

_RATE = 100  # Hz
_TOPICS = ("used", "second", "third")
_ROUNDS = 3


class Format(NamedTuple):
    """How to write some samples of each topic, and how the library decodes the one that is used."""

    write: Callable[[Path, int], Path]
    decode: Callable[[Path], object]
    n_samples: int
    is_streamed: bool = True
    series: str | None = None
    inputs: str = "used*"


def _seconds(n: int) -> Floats:
    return writers.EPOCH + np.arange(n) / _RATE


def _noise(n: int) -> Floats:
    return np.random.default_rng(0).normal(size=(n, 3)).round(3)


def _write_bag(kind: str, folder: Path, n: int, by_topic: bool = False) -> Path:
    with writers.Bag(folder, kind, keeps_order=True) as bag:
        bag.chunk_bytes = 768 * 1024  # as ROS records
        for second, value in zip(_seconds(n).tolist(), _noise(n)[:, 0].tolist(), strict=True):
            for topic in _TOPICS:
                bag.imu(f"/{topic}", second, second, value)
        if by_topic:
            bag.messages.sort(key=lambda message: message[1])
    return bag.path


def _decode_bag(path: Path, topics: Sequence[str] = ("used",)) -> None:
    with AnyReader([path]) as reader:
        used = [own for own in reader.connections if own.topic[1:] in topics]
        for connection, _, content in reader.messages(used):
            reader.deserialize(content, connection.msgtype)


def _write_json(folder: Path, n: int, by_topic: bool = False) -> Path:
    rows = zip(_seconds(n).tolist(), _noise(n).tolist(), strict=True)
    messages = [(t, s, dict(zip("xyz", row, strict=True))) for s, row in rows for t in _TOPICS]
    if by_topic:
        messages.sort(key=lambda message: message[0])
    return writers.write_json_mcap(folder / "a.mcap", messages)


def _decode_json(path: Path, topics: Sequence[str] = ("used",)) -> None:
    with path.open("rb") as file:
        for _, _, message in make_reader(file).iter_messages(topics):
            json.loads(message.data)


def _write_protobuf(folder: Path, n: int) -> Path:
    rows = zip(_seconds(n).tolist(), _noise(n).tolist(), strict=True)
    messages = [(second, {"speed": row[0], "phases": row}) for second, row in rows]
    return writers.write_protobuf_mcap(folder / "a.mcap", messages, _TOPICS)


def _decode_protobuf(path: Path) -> None:
    with path.open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        for _ in reader.iter_decoded_messages(["used"]):
            pass


def _write_ulog(folder: Path, n: int) -> Path:
    stamps = 10**6 + np.arange(n) * 10**6 // _RATE
    return writers.write_ulog(folder / "a.ulg", {(t, 0): (stamps, _noise(n)) for t in _TOPICS})


def _write_edf(folder: Path, n: int) -> Path:
    signals = [
        edfio.EdfSignal(values, _RATE, label=f"{topic}/{axis}")
        for topic in _TOPICS
        for axis, values in zip("xyz", _noise(n).T, strict=True)
    ]
    edfio.Edf(signals).write(folder / "a.edf")
    return folder / "a.edf"


def _decode_edf(path: Path) -> object:
    return [signal.data for signal in edfio.read_edf(path).signals[:3]]


def _write_xdf(folder: Path, n: int) -> Path:
    offsets = [(second, 0.0) for second in _seconds(n)[:: 5 * _RATE]]
    streams = [(topic, _RATE, "xyz", _seconds(n), _noise(n), offsets) for topic in _TOPICS]
    return writers.write_xdf(folder / "a.xdf", streams)


def _arrays(n: int) -> dict[str, Floats]:
    return {"time": _seconds(n)} | {topic: _noise(n) for topic in _TOPICS}


def _write_hdf5(compression: str | None, folder: Path, n: int) -> Path:
    with h5py.File(folder / "a.h5", "w") as file:
        for name, array in _arrays(n).items():
            file.create_dataset(name, data=array, compression=compression)
    return folder / "a.h5"


def _decode_hdf5(path: Path) -> object:
    with h5py.File(path) as file:
        return file["time"][:], file["used"][:]


def _write_matlab(folder: Path, n: int) -> Path:
    scipy.io.savemat(folder / "a.mat", _arrays(n), do_compression=True)
    return folder / "a.mat"


def _write_long(folder: Path, n: int) -> Path:
    columns = {"time": _seconds(n).repeat(3), "sensor": [f"{topic}/x" for topic in _TOPICS] * n}
    pd.DataFrame(columns | {"value": _noise(n).ravel()}).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


FORMATS = {
    "ROS 1 bag": Format(partial(_write_bag, "ros1"), _decode_bag, 50_000),
    "ROS 2, SQLite": Format(partial(_write_bag, "sqlite"), _decode_bag, 50_000),
    "ROS 2, MCAP": Format(partial(_write_bag, "mcap"), _decode_bag, 50_000),
    "MCAP, JSON": Format(_write_json, _decode_json, 100_000),
    "MCAP, protobuf": Format(_write_protobuf, _decode_protobuf, 100_000),
    "bag by topic": Format(
        partial(_write_bag, "ros1", by_topic=True),
        partial(_decode_bag, topics=_TOPICS),
        50_000,
        inputs="*",
    ),
    "MCAP by topic": Format(
        partial(_write_json, by_topic=True),
        partial(_decode_json, topics=_TOPICS),
        200_000,
        inputs="*",
    ),
    "HDF5, gzip": Format(partial(_write_hdf5, "gzip"), _decode_hdf5, 2_000_000),
    "HDF5, plain": Format(partial(_write_hdf5, None), _decode_hdf5, 2_000_000),
    "long CSV": Format(_write_long, pd.read_csv, 1_000_000, series="sensor"),
    "EDF": Format(_write_edf, _decode_edf, 2_000_000),
    "ULog": Format(_write_ulog, lambda path: pyulog.ULog(str(path), ["used"]), 100_000, False),
    "XDF": Format(_write_xdf, partial(pyxdf.load_xdf, select_streams=1), 30_000, False),
    "MATLAB 5": Format(
        _write_matlab, partial(scipy.io.loadmat, variable_names=["time", "used"]), 500_000, False
    ),
}


def read(path: Path, form: Format) -> int:
    """The number of rows, after reading as each command does."""
    with open_log(path, ReadOptions(series=form.series), Request(inputs=[form.inputs])) as log:
        return sum(len(block.lines) for block in log.blocks())


def _processor_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _ratio(first: Callable[[], object], second: Callable[[], object]) -> float:
    """The median of the first's time over the second's. They take turns."""
    rounds = range(_ROUNDS)
    return statistics.median(_processor_seconds(first) / _processor_seconds(second) for _ in rounds)


def _peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure(name: str, folder: Path) -> str:
    """One line of figures."""
    form = FORMATS[name]
    path = form.write(Path(tempfile.mkdtemp(dir=folder)), form.n_samples)
    long = partial(read, path, form)
    assert abs(long() - form.n_samples) <= 1
    line = f"{name:<16}{_ratio(long, partial(form.decode, path)):6.2f}× the library's time"
    if form.is_streamed:
        tenth = form.write(Path(tempfile.mkdtemp(dir=folder)), form.n_samples // 10)
        short = partial(read, tenth, form)
        line += f"; at ten times the length, {_ratio(long, short):4.1f}× the time"
        line += f" and {_peak_megabytes(long):.1f} MB against {_peak_megabytes(short):.1f} MB"
    return line


def main() -> None:
    """Measure the formats whose names begin with an argument, or all."""
    for name in FORMATS:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            with tempfile.TemporaryDirectory() as folder:
                print(measure(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
