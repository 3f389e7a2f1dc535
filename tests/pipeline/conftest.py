import io
import sys

import numpy as np
import pandas as pd
import pytest

from nexting.data.formats import delimited
from nexting.data.log import TableLog


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    """Three trials at 40 Hz, in which `force` follows `emg` by a few rows."""
    noise = np.random.default_rng(0).normal(size=(2, 1500))
    rows = np.arange(1500)
    return pd.DataFrame(
        {
            "time": rows / 40,
            "trial": np.repeat(["a", "b", "c"], 500),
            "emg": (np.sin((rows + 5) / 9) + 0.05 * noise[0]).round(3),
            "force": (50 + 20 * np.sin(rows / 9) + 0.5 * noise[1]).round(2),
        }
    )


@pytest.fixture
def log(frame):
    frame.to_csv("log.csv", index=False)
    return "log.csv"


@pytest.fixture
def asked():
    return ["--target", "force", "--horizon", "0.25s", "--rate", "40", "--episode", "trial"]


@pytest.fixture
def cut_small(monkeypatch):
    """From this call on, files come in blocks of 130 rows, and then perhaps fail."""
    whole_chunks = delimited.DelimitedReader.chunks
    whole_blocks = TableLog.blocks

    def small_chunks(table, schema):
        for chunk in whole_chunks(table, schema):
            for first in range(0, len(chunk.lines), 130):
                rows = slice(first, first + 130)
                yield chunk._replace(
                    columns=[c[rows] for c in chunk.columns], lines=chunk.lines[rows]
                )

    def cut(failure=None):
        def blocks(log):
            yield from whole_blocks(log)
            if failure:
                raise failure

        monkeypatch.setattr(delimited.DelimitedReader, "chunks", small_chunks)
        monkeypatch.setattr(TableLog, "blocks", blocks)

    return cut


class Lines(io.RawIOBase):
    """A pipe that hands over one line at each read."""

    def __init__(self, lines):
        self._lines = iter(lines)

    def readable(self):
        return True

    def readinto(self, buffer):
        line = next(self._lines, "").encode()
        buffer[: len(line)] = line
        return len(line)


@pytest.fixture
def feed(monkeypatch):
    """Make some lines the standard input."""

    def put(lines):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Lines(lines))))

    return put


@pytest.fixture
def lines(frame):
    return frame.to_csv(index=False).splitlines(keepends=True)


@pytest.fixture
def refused(command):
    """Run `predict`, check that it fails as bad input should, and return its one line."""

    def run(*arguments):
        result = command("predict", *arguments)
        errors = [line for line in result.err.splitlines() if line.startswith("error: ")]
        assert (result.code, result.out, len(errors)) == (2, "", 1), result.err
        assert result.err.endswith(errors[0] + "\n")
        return errors[0]

    return run
