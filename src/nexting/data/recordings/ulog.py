"""PX4 flight logs (https://docs.px4.io/main/en/dev_log/ulog_file_format.html), loaded whole."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.recordings.recording import (
    MAX_ITEMS,
    STALE_SECONDS,
    Channel,
    LoadedRecording,
    Source,
    check_beginning,
    cut_before_samples,
    stamped_channel,
    varies,
    warn_of_cut,
    warn_of_damage,
)
from nexting.extras import require

_FILE_HEADER = 16  # bytes
_MESSAGE_HEADER = 3  # bytes: two of size, and one of type
_INDEX = re.compile(r"\[(\d+)\]")


class ULog(LoadedRecording):
    """A channel is `topic/field`. Further instances of a topic are `topic_1`, `topic_2`, …"""

    def __init__(self, source: Source) -> None:
        super().__init__("PX4 ULog")
        source.refuse_choice_of_time()
        pyulog = require("pyulog", "px4", "reading a ULog")
        content = source.path.read_bytes()
        check_beginning(content, "a ULog", b"ULog")
        with redirect_stdout(io.StringIO()):  # The library prints what it finds wrong.
            log = pyulog.ULog(io.BytesIO(content))
        is_cut = not log.has_data_appended and _ends_inside_a_message(content)
        if is_cut and not log.data_list:
            raise cut_before_samples()
        if log.file_corruption:
            warn_of_damage(source.path)
        elif is_cut:
            warn_of_cut(source.path)
        for topic in log.data_list:
            name = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
            self._add_topic(name, topic, log.start_timestamp / 1e6)

    def _add_topic(self, name: str, topic: Any, start: float) -> None:
        stamps = topic.data["timestamp"]
        if not varies(stamps) and (len(stamps) > 1 or not stamps.any()):
            self._leave_out(name, "the stamps never move")
            return
        seconds = _seconds(stamps, start)
        self._seconds[name] = seconds
        fields = [field.field_name for field in topic.field_data if field.type_str != "char"]
        columns = {field: topic.data[field] for field in fields if "_padding" not in field}
        self._add_fields(name, stamped_channel(seconds), columns)

    def _add_fields(self, topic: str, clock: Channel, columns: Mapping[str, Any]) -> None:
        sizes = Counter(_INDEX.sub("", field) for field in columns)
        for field, values in columns.items():
            array = _INDEX.sub("", field)
            name = _INDEX.sub(lambda index: f".{int(index[1]) + 1}", field)
            is_optional = sizes[array] > MAX_ITEMS or "timestamp" in field
            channel = replace(clock, name=f"{topic}/{name}", varies=varies(values))
            self._add(replace(channel, optional=is_optional), topic, values)


def _seconds(microseconds: Any, start: float) -> Floats:
    """A stamp of 0 was never set. One from long before the start is of a value that still holds."""
    seconds = np.where(microseconds == 0, np.nan, microseconds / 1e6)
    is_stale = (seconds < start - STALE_SECONDS) & (np.arange(len(seconds)) == 0)
    return np.where(is_stale, start, seconds)


def _ends_inside_a_message(content: bytes) -> bool:
    """The library drops such a message without a word."""
    place = _FILE_HEADER
    last = len(content) - _MESSAGE_HEADER
    while place <= last:
        place += _MESSAGE_HEADER + content[place] + 256 * content[place + 1]
    return place != len(content)
