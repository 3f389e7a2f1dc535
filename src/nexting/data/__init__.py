"""Recordings, streams, frames and rows in; blocks of numbers out.

```text
a format's cells → Schema (detection.py) → a decoder and the Clock → [resampling] → Block
```
"""
