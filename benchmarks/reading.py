"""Reading a clean log in blocks, against `pandas.read_csv` on the whole of it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import race, report
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions

_CELLS = 4_000_000


def signals(count: int) -> pd.DataFrame:
    """Noise, with four decimals as a logger might write it."""
    values = np.random.default_rng(0).normal(size=(_CELLS // count, count))
    return pd.DataFrame(values.round(4)).add_prefix("signal")


def read_blocks(path: Path) -> int:
    """Decide the layout, then read and check every row, as each command does."""
    with open_log(path, ReadOptions()) as log:
        return sum(len(block.lines) for block in log.blocks_without_codes())


def main() -> None:
    """Print each ratio. One below 1 means that we are the slower."""
    narrow = signals(8)
    dates = pd.date_range("2024-01-01", periods=len(narrow), freq="10ms")
    tables = {
        "8 signals": narrow,
        "64 signals": signals(64),
        "8 signals and seconds": narrow.assign(time=np.arange(len(narrow)) / 100),
        "8 signals and ISO 8601 dates": narrow.assign(time=dates),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, table in tables.items():
            table.to_csv(path, index=False)
            dated = list(table.select_dtypes("datetime"))
            theirs = partial(pd.read_csv, path, parse_dates=dated)
            ratio = race(partial(read_blocks, path), theirs, (len(table), len(table)), rounds=5)
            report(f"{name}, against read_csv", ratio, "row")


if __name__ == "__main__":
    main()
