"""Running the independent parts of a model on several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nexting.checkpoint import Section, State
from nexting.state import restore


def run_jobs(jobs: Sequence[Callable[[], object]], threads: int, n_rows: int) -> None:
    """Run jobs that write to no common state or scratch array, and wait for all of them.

    A single row always runs on the calling thread, where its kernel calls can be recorded.
    """
    if threads == 1 or len(jobs) == 1 or n_rows == 1:
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def joined_state(states: Sequence[State]) -> State:
    """One state from those of several parts, whose arrays all have predictions as first axis."""
    joined = {}
    for name, first in states[0].items():
        parts = [state[name] for state in states]
        joined[name] = joined_state(parts) if isinstance(first, dict) else np.concatenate(parts)
    return joined


def load_joined_state(states: Sequence[State], section: Section) -> None:
    """Fill the arrays of several parts in place, from a stored `joined_state`."""
    for name, first in states[0].items():
        parts = [state[name] for state in states]
        if isinstance(first, dict):
            load_joined_state(parts, section.section(name))
            continue
        joined = np.concatenate(parts)
        restore({name: joined}, section)
        ends = np.cumsum([len(part) for part in parts])
        for part, stored in zip(parts, np.split(joined, ends[:-1]), strict=True):
            part[...] = stored
