"""Lab Streaming Layer files (https://github.com/sccn/xdf/wiki/Specifications), loaded whole."""

import logging
from dataclasses import replace
from typing import Any

from nexting.data.names import distinct
from nexting.data.recordings.recording import (
    MAX_ITEMS,
    LoadedRecording,
    Source,
    cut_before_samples,
    stamped_channel,
    varies,
    warn_of_cut,
    warn_of_damage,
)
from nexting.extras import require


class Xdf(LoadedRecording):
    """A channel is `stream/label`, or `stream/1` and so on where there are no labels.

    The library puts all streams on the recorder's clock, also across resets of their own.
    """

    def __init__(self, source: Source) -> None:
        super().__init__("XDF")
        source.refuse_choice_of_time()
        streams, is_damaged = _load(source)
        is_cut = not streams or any("footer" not in stream for stream in streams)
        if is_cut and not any(len(stream["time_stamps"]) for stream in streams):
            raise cut_before_samples()
        if is_cut:
            warn_of_cut(source.path)
        elif is_damaged:
            warn_of_damage(source.path)
        names = distinct([_text(stream["info"], "name") for stream in streams])
        for name, stream in zip(names, streams, strict=True):
            if not len(stream["time_stamps"]):
                self._leave_out(name, "there are no samples")
            elif _text(stream["info"], "channel_format") == "string":
                self._leave_out(name, "the samples are text")
            else:
                self._add_stream(name, stream)

    def _add_stream(self, name: str, stream: Any) -> None:
        self._seconds[name] = stream["time_stamps"]
        clock = stamped_channel(stream["time_stamps"])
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
            self._add(replace(channel, optional=is_long_array, varies=varies(values)), name, values)


def _load(source: Source) -> tuple[list[Any], bool]:
    """The streams, and whether the library skipped a damaged part, which it only logs."""
    pyxdf = require("pyxdf", "biosignals", "reading XDF")
    levels: list[int] = []

    def keep_quiet(record: logging.LogRecord) -> bool:
        levels.append(record.levelno)
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(keep_quiet)
    try:
        streams, _ = pyxdf.load_xdf(str(source.path))
    finally:
        logger.removeFilter(keep_quiet)
    return streams, logging.ERROR in levels


def _child(element: Any, tag: str) -> Any:
    """The first child of an XML element, as the library gives it. A missing one is empty."""
    children = element.get(tag) if isinstance(element, dict) else None
    return (children and children[0]) or {}


def _text(element: Any, tag: str) -> str:
    return str(_child(element, tag) or "").strip()
