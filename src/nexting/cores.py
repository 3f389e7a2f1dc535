"""How many processor cores there are to work on."""

import os
import sys


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset` or a job scheduler may limit."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
