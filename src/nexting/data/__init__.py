"""Recordings, streams, frames and rows in; blocks of numbers out.

```text
a table:    formats/ → cells → Schema (detection) → decoding, with the Clock → [resampling] → Block
channels:   recordings/ or long_format → merged by time (channels)           → resampling   → Block
```
"""
