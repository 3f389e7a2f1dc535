"""A runner whose finished parts are kept on disk until the whole study has ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nexting.pipeline.notes import logger
from nexting.pipeline.studies.options import WorkerOptions
from nexting.sweeps.executors import open_executor
from nexting.sweeps.parts import Parts
from nexting.sweeps.runner import Runner

Progress = Callable[[int, int], None]


@contextmanager
def resumable(folder: Path | None, where: WorkerOptions, progress: Progress) -> Iterator[Runner]:
    """Yield a runner that keeps its parts in `folder` until the block has ended well."""
    with open_executor(where.workers, where.scheduler) as executor:
        parts = Parts(folder) if folder else None
        try:
            yield Runner(executor, parts, progress)
            if parts:
                parts.discard()
        except KeyboardInterrupt:
            raise KeyboardInterrupt("interrupted") from None
        finally:
            if parts and (kept := parts.close()):
                advice = "the same command does the rest"
                logger.info("%d finished parts are kept in %s; %s", kept, folder, advice)
