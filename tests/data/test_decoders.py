"""The row decoder and the vectorised one give the same blocks."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nexting.data.decoding import Decoder, RowDecoder
from nexting.data.detection import decide_schema
from nexting.data.log_warnings import WarningCounter, handled_by
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import Chunk, Sample, Schema
from nexting.data.stamps import TimeFormat
from nexting.data.time import Clock
from nexting.data.values import LabelNumbers

HEADER = ["time", "a", "b", "trial"]
ODD_CELLS = ["", " ", "NaN", "n/a", "ERR", "-9", "-0", "inf", "1e200", "true", " 7 ", None, 3, 2.5]
STAMPS = {
    "seconds": lambda second: f"{second:.3f}",
    "typed seconds": float,
    "epoch milliseconds": lambda second: str(1_700_000_000_000 + round(1000 * second)),
    "dates": lambda second: str(
        np.datetime64("2024-03-30T23:59") + np.timedelta64(int(second), "s")
    ),
    "times of day": lambda second: str(np.datetime64(86_300 + int(second), "s"))[-8:],
}


def random_rows(random, stamp, decimal):
    """Mostly plain cells, on a clock that now and then repeats, jumps or runs backward."""
    steps = random.choice([1, 0, 2, 40, -30], 300, p=[0.9, 0.03, 0.03, 0.02, 0.02])
    rows = []
    for second in 500 + np.cumsum(steps):
        a, b = (f"{value:.4f}".replace(".", decimal) for value in random.normal(size=2))
        time = stamp(second)
        row = [
            time.replace(".", decimal) if isinstance(time, str) else time,
            a,
            b,
            f"t{len(rows) // 70}",
        ]
        if random.random() < 0.3:
            place = random.integers(4)
            row[place] = ODD_CELLS[random.integers(len(ODD_CELLS) if place else 3)]
        rows.append(row)
    return rows


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", STAMPS)
def test_rows_and_chunks_of_any_size_give_the_same_block(kind, seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, STAMPS[kind], ".,"[seed % 2])
    columns = list(np.array(rows, object).T)
    lines = np.arange(len(rows))
    options = ReadOptions(episode="trial", missing=[-9, "ERR"])
    n_sampled = [len(rows), 5][seed // 2]
    schema = decide_schema(Sample(HEADER, [c[:n_sampled] for c in columns]), options, Request())
    assert (schema.time_name, schema.numbers) == ("time", ("a", "b"))

    by_row = RowDecoder(
        schema,
        schema.numbers,
        Clock(schema, WarningCounter()),
        1e100,
        LabelNumbers(schema),
        range(4),
    )
    by_chunk = Decoder(
        schema, schema.numbers, Clock(schema, WarningCounter()), 1e100, LabelNumbers(schema)
    )
    parts = np.split(lines, np.unique(random.integers(1, len(rows), 6)))
    with warnings.catch_warnings(action="ignore"):
        singles = [by_row.block(row, line) for line, row in enumerate(rows)]
        chunks = [by_chunk.decode(Chunk([c[part] for c in columns], part)) for part in parts]
    for field in ("values", "seconds", "starts"):
        expected = np.concatenate([getattr(block, field) for block in singles])
        assert_array_equal(np.concatenate([getattr(b, field) for b in chunks]), expected, field)


@pytest.mark.parametrize("seed", range(10))
def test_the_clock_judges_and_reports_the_same_for_rows_and_for_blocks(seed):
    """Some runs of one kind of step, or of new labels, are long enough to count as lasting."""
    random = np.random.default_rng(seed)
    kinds = random.choice([1, 1, 1, 0, 2, 5, 40, 900, -1, -30, np.nan], 60)
    steps = kinds.repeat(random.choice([1, 2, 19, 25], 60))
    seconds = np.where(np.isnan(steps), np.nan, np.nancumsum(steps))
    lines = np.arange(len(seconds))
    episodes = random.choice(["", "a", "b"], len(lines)).astype(object)
    episodes[100:] = np.where(lines[100:] < 130, lines[100:].astype(str), "a")
    schema = Schema(time=TimeFormat("t", ("t",)), step=1.0)

    def judged(parts):
        clock = Clock(schema, WarningCounter())
        starts = [clock.next_rows(seconds[rows], episodes[rows], rows) for rows in parts]
        messages = []
        with handled_by(messages.append):
            clock.warnings.report()
        return np.concatenate(starts).tolist(), clock.state(), messages

    by_row = judged(lines[:, np.newaxis])
    assert len(by_row[2]) == 3
    assert judged(np.split(lines, np.unique(random.integers(1, len(lines), 3)))) == by_row
