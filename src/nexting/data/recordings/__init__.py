"""Recordings in the native formats of robots and loggers, as channels that each have a clock."""

from nexting.data.recordings.opening import is_recording, open_recording
from nexting.data.recordings.recording import Channel, Recording

__all__ = ["Channel", "Recording", "is_recording", "open_recording"]
