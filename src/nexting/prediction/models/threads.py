"""Running the independent parts of a model on several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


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
