"""Reading a log to its end, for tests."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request


class Read(NamedTuple):
    log: object
    schema: object
    values: pd.DataFrame  # Indexed by line.
    seconds: np.ndarray
    starts: np.ndarray
    blocks: list


def read_all(source, request=Request(), earlier=None, **options):
    with open_log(source, ReadOptions(**options), request, earlier) as log:
        blocks = list(log.blocks())

    def joined(field, *width):
        return np.concatenate(
            [getattr(block, field) for block in blocks] or [np.empty((0, *width))]
        )

    names = list(log.schema.numbers)
    values = pd.DataFrame(joined("values", len(names)), joined("lines"), names)
    return Read(log, log.schema, values, joined("seconds"), joined("starts"), blocks)


def read_live(content, request=Request(), **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_all(stream, request, **options)
