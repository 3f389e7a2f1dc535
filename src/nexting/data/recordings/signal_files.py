"""Files of sampled signals: PX4 flight logs, Lab Streaming Layer files, and EDF or BDF."""

import gzip
import io
import itertools
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.channels import MAX_DISORDER, Channel, Selection, stamped_channel, wild_stamps
from nexting.data.names import MAX_ITEMS, distinct
from nexting.data.recordings.recording import (
    STALE_SECONDS,
    Recording,
    RecordingFile,
    check_beginning,
    chunk_ranges,
    tell_of_loss,
)
from nexting.data.resampling import Samples
from nexting.data.time import GAP_FACTOR
from nexting.errors import InputError
from nexting.extras import require


class _LoadedRecording(Recording):
    """A recording that is in memory. The key of a channel is the array of its values."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._seconds: dict[str, Floats] = {}

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        seconds = self._seconds[selection.group]
        for rows in chunk_ranges(len(seconds), len(selection.keys)):
            values = np.array([column[rows] for column in selection.keys], np.float64).T
            yield Samples(seconds[rows], values, selection.columns)


# https://docs.px4.io/main/en/dev_log/ulog_file_format.html

_FILE_HEADER = 16  # bytes
_MESSAGE_HEADER = 3  # bytes: two of size, and one of type
_MOSTLY_SORTED = 0.01  # share of the steps that may run back
_INDEX = re.compile(r"\[(\d+)\]")


class ULog(_LoadedRecording):
    """A channel is `topic/field`. Further instances of a topic are `topic_1`, `topic_2`, …"""

    def __init__(self, source: RecordingFile) -> None:
        super().__init__("PX4 ULog")
        source.refuse_choice_of_time()
        pyulog = require("pyulog", "px4", "reading a ULog")
        content = source.path.read_bytes()
        check_beginning(content, "a ULog", b"ULog")
        with redirect_stdout(io.StringIO()):  # The library prints what it finds wrong.
            log = pyulog.ULog(io.BytesIO(content))
        is_cut = not log.has_data_appended and _ends_inside_a_message(content)
        has_samples = bool(log.data_list)
        tell_of_loss(
            source.path, has_samples=has_samples, is_cut=is_cut, is_damaged=log.file_corruption
        )
        for topic in log.data_list:
            name = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
            self._add_topic(name, topic, log.start_timestamp / 1e6)

    def _add_topic(self, name: str, topic: Any, start: float) -> None:
        stamps = topic.data["timestamp"]
        if stamps.min() == stamps.max() and (len(stamps) > 1 or not stamps.any()):
            self._left_out[name] = "the stamps never move"
            return
        seconds = _seconds(stamps, start)
        order = _storage_to_time_order(seconds)
        self._seconds[name] = seconds[order]
        fields = [field.field_name for field in topic.field_data if field.type_str != "char"]
        columns = {field: topic.data[field][order] for field in fields if "_padding" not in field}
        clock = stamped_channel(seconds[order], name)
        sizes = Counter(_INDEX.sub("", field) for field in columns)
        for field, values in columns.items():
            ending = _INDEX.sub(lambda index: f".{int(index[1]) + 1}", field)
            is_optional = sizes[_INDEX.sub("", field)] > MAX_ITEMS or "timestamp" in field
            self._add(replace(clock, name=f"{name}/{ending}", optional=is_optional, key=values))


def _seconds(microseconds: Any, start: float) -> Floats:
    """A stamp of 0 was never set. One from long before the start is of a value that still holds."""
    seconds = np.where(microseconds == 0, np.nan, microseconds / 1e6)
    is_stale = (seconds < start - STALE_SECONDS) & (np.arange(len(seconds)) == 0)
    return np.where(is_stale, start, seconds)


def _storage_to_time_order(seconds: Floats) -> Any:
    """The clock of a log is never reset. Sorting would hide wild stamps, so it is avoided."""
    known = seconds[np.isfinite(seconds)]
    steps = np.diff(known[~wild_stamps(known)])
    runs_back = len(steps) and steps.min() < -MAX_DISORDER
    is_shuffled = runs_back or np.count_nonzero(steps < 0) > _MOSTLY_SORTED * len(steps)
    return np.argsort(seconds, kind="stable") if is_shuffled else slice(None)


def _ends_inside_a_message(content: bytes) -> bool:
    """The library drops such a message without a word."""
    place = _FILE_HEADER
    last = len(content) - _MESSAGE_HEADER
    while place <= last:
        place += _MESSAGE_HEADER + content[place] + 256 * content[place + 1]
    return place != len(content)


# https://github.com/sccn/xdf/wiki/Specifications

_MAX_JITTER = 0.2  # seconds. The library evens out a shorter pause between samples.


class Xdf(_LoadedRecording):
    """A channel is `stream/label`, or `stream/1` and so on where there are no labels.

    The library puts all streams on the recorder's clock, also across resets of their own.
    """

    def __init__(self, source: RecordingFile) -> None:
        super().__init__("XDF")
        source.refuse_choice_of_time()
        streams, has_errors = _load(source)
        is_cut = not streams or any("footer" not in stream for stream in streams)
        has_samples = any(len(stream["time_stamps"]) for stream in streams)
        is_damaged = has_errors and not is_cut
        tell_of_loss(source.path, has_samples=has_samples, is_cut=is_cut, is_damaged=is_damaged)
        names = distinct([_text(stream["info"], "name") for stream in streams])
        for name, stream in zip(names, streams, strict=True):
            if not len(stream["time_stamps"]):
                self._left_out[name] = "there are no samples"
            elif _text(stream["info"], "channel_format") == "string":
                self._left_out[name] = "the samples are text"
            else:
                self._add_stream(name, stream)

    def _add_stream(self, name: str, stream: Any) -> None:
        self._seconds[name] = stream["time_stamps"]
        clock = stamped_channel(stream["time_stamps"], name)
        columns = stream["time_series"].T
        described = _child(_child(stream["info"], "desc"), "channels").get("channel", [])
        if len(described) != len(columns):
            described = [None] * len(columns)
        labels = [_text(entry, "label") for entry in described]
        is_long_array = len(columns) > MAX_ITEMS and not any(labels)
        if is_long_array:
            self._notes.append(f"The {len(columns)} items of {name!r} are left out unless named")
        for label, entry, values in zip(distinct(labels), described, columns, strict=True):
            channel = replace(clock, name=f"{name}/{label}", unit=_text(entry, "unit"))
            self._add(replace(channel, optional=is_long_array, key=values))


def _load(source: RecordingFile) -> tuple[list[Any], bool]:
    """The streams, and whether the library skipped a damaged part, which it only logs."""
    pyxdf = require("pyxdf", "biosignals", "reading XDF")
    if source.path.suffix.lower() != ".xdf":
        source = source.unpacked(gzip.open)
    levels: list[int] = []

    def keep_quiet(record: logging.LogRecord) -> bool:
        levels.append(record.levelno)
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(keep_quiet)
    try:
        streams, _ = pyxdf.load_xdf(
            str(source.path),
            jitter_break_threshold_seconds=_MAX_JITTER,
            jitter_break_threshold_samples=GAP_FACTOR,
        )
    finally:
        logger.removeFilter(keep_quiet)
    return streams, logging.ERROR in levels


def _child(element: Any, tag: str) -> Any:
    """The first child of an XML element, as the library gives it. A missing one is empty."""
    children = element.get(tag) if isinstance(element, dict) else None
    return (children and children[0]) or {}


def _text(element: Any, tag: str) -> str:
    return str(_child(element, tag) or "").strip()


# https://www.edfplus.info/specs/edfplus.html and https://www.biosemi.com/faq/file_format.htm

_HEADER_BYTES = 256  # of the file, and again of each signal
_RECORD_COUNT = slice(236, 244)  # bytes of the header
_RECORD_SECONDS = slice(244, 252)  # bytes of the header
_SIGNAL_COUNT = slice(252, 256)  # bytes of the header
_MIN_PAUSE = 1e-3  # seconds. A record that begins less late has only a rounded onset.
_LABEL_BYTES = 16
_BYTES_BEFORE_SIZES = 216  # for each signal, before the numbers of samples in a record
_SIZE_BYTES = 8
_TRIGGER_BITS = 0xFFFF  # of BioSemi's `Status`. The bits above them are about the amplifier.


class Edf(Recording):
    """A channel has its label as its name. Time counts from the start of the recording."""

    def __init__(self, source: RecordingFile) -> None:
        source.refuse_choice_of_time()
        edfio = require("edfio", "biosignals", "reading EDF or BDF")
        with source.path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        check_beginning(header, "EDF or BDF", b"0 ", b"\xffBIOSEMI")
        is_bdf = header.startswith(b"\xff")
        super().__init__("BDF" if is_bdf else "EDF")
        if len(header) == _HEADER_BYTES and not float(header[_RECORD_SECONDS]):
            raise InputError(
                "its records have a duration of 0, so it holds only annotations or single events, "
                "and no sampled signal"
            )
        with warnings.catch_warnings(action="ignore"):
            read = edfio.read_bdf if is_bdf else edfio.read_edf
            edf = read(source.path, header_encoding="latin-1")
        self._n_records = edf.num_data_records
        self._record_seconds = edf.data_record_duration
        is_cut = not self._n_records or self._n_records < int(header[_RECORD_COUNT])
        tell_of_loss(source.path, has_samples=self._n_records > 0, is_cut=is_cut)
        self._onsets = np.arange(self._n_records) * self._record_seconds
        if edf.reserved.endswith("+D"):
            self._onsets = _onsets(source.path, header, self._n_records, 3 if is_bdf else 2)
        # The records that begin a stretch without a pause, and the end of the last stretch.
        shortest_step = min((1 / signal.sampling_frequency for signal in edf.signals), default=0)
        pauses = np.diff(self._onsets) - self._record_seconds > max(shortest_step, _MIN_PAUSE)
        self._stretches = [0, *(np.flatnonzero(pauses) + 1).tolist(), self._n_records]
        names = distinct([signal.label for signal in edf.signals])
        for name, signal in zip(names, edf.signals, strict=True):
            self._add_signal(name, signal)

    def _add_signal(self, name: str, signal: Any) -> None:
        size = signal.samples_per_data_record
        channel = Channel(
            name=name,
            rate=float(signal.sampling_frequency),
            unit=signal.physical_dimension,
            count=size * self._n_records,
            first=float(self._onsets[0]),
            last=float(self._onsets[-1] + (size - 1) / signal.sampling_frequency),
            optional=self._is_status(signal),
            group=size,
            key=signal,
        )
        self._add(channel)
        if channel.optional:
            self._notes.append(f"{name!r} holds trigger codes, and is left out unless it is named")

    def _is_status(self, signal: Any) -> bool:
        return self.kind == "BDF" and signal.label == "Status"

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        size, signals, columns = selection
        within_record = np.arange(size) / signals[0].sampling_frequency
        for pauses, (first, end) in enumerate(itertools.pairwise(self._stretches)):
            for rows in chunk_ranges(end - first, size * len(signals)):
                records = slice(first + rows.start, first + rows.stop)
                seconds = (self._onsets[records, np.newaxis] + within_record).ravel()
                values = np.array([self._values(signal, records) for signal in signals]).T
                yield Samples(seconds, values, columns, resets=pauses)

    def _values(self, signal: Any, records: slice) -> Any:
        span = records.start * self._record_seconds, records.stop * self._record_seconds
        if self._is_status(signal):
            return (signal.get_digital_slice(*span) & _TRIGGER_BITS).astype(float)
        return signal.get_data_slice(*span)


def _onsets(path: Path, header: bytes, n_records: int, sample_bytes: int) -> Floats:
    """When each record of a file with gaps begins. The library does not give this.

    It is the number that opens the record's first annotation, as in `+12.5`.
    """
    n_signals = int(header[_SIGNAL_COUNT])
    content = np.memmap(path, np.uint8, "r", offset=_HEADER_BYTES)
    labels = content[: n_signals * _LABEL_BYTES].view(f"S{_LABEL_BYTES}")
    sizes = content[n_signals * _BYTES_BEFORE_SIZES :][: n_signals * _SIZE_BYTES]
    ends = np.cumsum([0, *map(int, sizes.view(f"S{_SIZE_BYTES}"))]) * sample_bytes
    signal = [label[1:].strip() for label in labels].index(b"DF Annotations")
    records = content[n_signals * _HEADER_BYTES :][: n_records * ends[-1]].reshape(n_records, -1)
    annotations = np.asarray(records[:, ends[signal] : ends[signal + 1]])
    return np.array([float(bytes(text).partition(b"\x14")[0]) for text in annotations])
