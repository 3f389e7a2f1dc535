"""The executors that a study can run on: local threads, or a Dask cluster."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from nexting import checks
from nexting.errors import InputError
from nexting.extras import require

MAX_WORKERS = 1024
_PATIENCE = 4  # seconds


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield the executor of the scheduler at this address, or else threads: one a core if None."""
    if scheduler is None:
        count = os.cpu_count() if workers is None else workers
        with ThreadPoolExecutor(checks.whole_number("workers", count, 1, MAX_WORKERS)) as threads:
            yield threads
    elif workers is None:
        with _cluster(scheduler) as executor:
            yield executor
    else:
        raise InputError("give workers or a scheduler, not both: a cluster has workers of its own")


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask", "a scheduler")
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except OSError as error:
        raise InputError(
            f"no Dask scheduler answered at {address} within {_PATIENCE} s; "
            "check the address, or start one with: dask scheduler"
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(
            f"scheduler is {address!r}; give an address like tcp://HOST:8786"
        ) from error
    with client:
        # A pure task would be hashed once more, and its result shared with other clients.
        yield client.get_executor(pure=False)
