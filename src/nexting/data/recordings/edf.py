"""EDF, EDF+ and BDF biosignals (https://www.edfplus.info/specs/edfplus.html)."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.names import distinct
from nexting.data.recordings.recording import (
    Channel,
    Recording,
    Selection,
    Source,
    check_beginning,
    cut_before_samples,
    row_ranges,
    varies,
    warn_of_cut,
)
from nexting.data.resampling import Samples
from nexting.extras import require

_FIRST_RECORDS = 100  # that are looked at to see whether a channel varies
_HEADER_BYTES = 256  # of the file, and again of each signal
_RECORD_COUNT = slice(236, 244)  # bytes of the header
_SIGNAL_COUNT = slice(252, 256)  # bytes of the header
_LABEL_BYTES = 16
_BYTES_BEFORE_SIZES = 216  # for each signal, before the numbers of samples in a record
_SIZE_BYTES = 8


class Edf(Recording):
    """A channel has its label as its name. Time counts from the start of the recording."""

    def __init__(self, source: Source) -> None:
        source.refuse_choice_of_time()
        edfio = require("edfio", "biosignals", "reading EDF or BDF")
        with source.path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        check_beginning(header, "EDF or BDF", b"0 ", b"\xffBIOSEMI")
        is_bdf = header.startswith(b"\xff")
        super().__init__("BDF" if is_bdf else "EDF")
        with warnings.catch_warnings(action="ignore"):
            read = edfio.read_bdf if is_bdf else edfio.read_edf
            edf = read(source.path, header_encoding="latin-1")
        self._n_records = edf.num_data_records
        self._record_seconds = edf.data_record_duration
        if not self._n_records:
            raise cut_before_samples()
        if self._n_records < int(header[_RECORD_COUNT]):
            warn_of_cut(source.path)
        self._onsets = np.arange(self._n_records) * self._record_seconds
        if edf.reserved.endswith("+D"):
            self._onsets = _onsets(source.path, header, self._n_records, 3 if is_bdf else 2)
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
            varies=varies(self._values(signal, slice(0, min(self._n_records, _FIRST_RECORDS)))),
        )
        self._add(channel, f"{size} samples a record", signal)

    def _read(self, selections: Mapping[str, Selection]) -> list[Iterator[Samples]]:
        return [self._chunks(selection) for selection in selections.values()]

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        signals = selection.keys
        size = signals[0].samples_per_data_record
        within_record = np.arange(size) / signals[0].sampling_frequency
        for records in row_ranges(self._n_records, size * len(signals)):
            seconds = (self._onsets[records, np.newaxis] + within_record).ravel()
            values = np.array([self._values(signal, records) for signal in signals]).T
            yield Samples(seconds, values, selection.columns)

    def _values(self, signal: Any, records: slice) -> Any:
        duration = self._record_seconds
        return signal.get_data_slice(records.start * duration, records.stop * duration)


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
