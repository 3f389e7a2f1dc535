"""`full` on hard cases, and without each of its parts: `python -m benchmarks.robustness`."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import forecasting, rivals, series
from benchmarks.series import Series, geometric_mean, show
from benchmarks.timing import race, report
from nexting.prediction.models.full import model, searches, ticks

MINUTES_A_DAY = 1440
_OF_NEIGHBOURS = searches.N_SEARCHES * searches.PER_SEARCH

PARTS = {
    "nothing": range(0),
    "neighbours": range(_OF_NEIGHBOURS),
    "seasonal": range(_OF_NEIGHBOURS, ticks.SEARCH_FEATURES),
    "network": range(0),
    "ridge": range(0),
}
"""A word in the names of a part's experts, and the features that the part gives to the ridge."""


def error(own: Series, learner: str = "full") -> float:
    """Over persistence's, on the second half."""
    return own.ratio(forecasting.ours(own, learner, horizons=own.horizon), own.mean())


@contextmanager
def left_out(part: str) -> Iterator[None]:
    """Meanwhile, a part predicts no change, and gives the ridge no features."""
    experts = [number for number, name in enumerate(ticks.EXPERTS) if part in name]
    regress = model._regress

    def without_part(*arguments: Any) -> None:
        *_, band, _, block = arguments
        block.features[:, [band.n_shared + feature for feature in PARTS[part]]] = 0
        regress(*arguments)
        block.experts[:, :, experts] = 0

    with patch.object(model, "_regress", without_part):
        yield


def ablation(group: list[Series]) -> pd.DataFrame:
    """The error without each part."""
    table = pd.DataFrame()
    for part in PARTS:
        with left_out(part):
            table[part] = pd.Series({own.name: error(own) for own in group})
    table.loc["geometric mean"] = geometric_mean(table)
    return table


def among_others(own: Series) -> dict[str, float]:
    """The error of each value from 1 to 24 rows ahead when all are asked for, over that alone."""
    aheads = range(1, 25)
    together = nx.Predictor(own.target, ahead=list(aheads)).run(own.frame).to_numpy()
    ratios = [
        own.ratio(together[:, rows - 1], own.ahead(rows))
        / own.ratio(forecasting.ours(own, "full", ahead=rows), own.ahead(rows))
        for rows in aheads
    ]
    return {"median": float(np.median(ratios)), "worst": max(ratios)}


def time_many(own: Series) -> None:
    """The time for 24 values ahead, over that for one."""
    ratio = race(
        lambda: nx.Predictor(own.target, ahead=12).run(own.frame),
        lambda: nx.Predictor(own.target, ahead=list(range(1, 25)), threads=1).run(own.frame),
        units=(len(own.frame), len(own.frame)),
    )
    report(f"{own.name}: one value ahead against 24", ratio, "row")


def spiked(group: list[Series]) -> pd.DataFrame:
    """The error after an early spike of 1,000 standard deviations, over that without it."""
    table = pd.DataFrame()
    for own in group:
        y = own.y.copy()
        y[len(y) // 4] += 1000 * y.std()
        with_spike = Series(own.name, own.frame.assign(**{own.target: y}), own.horizon)
        for learner in forecasting.LEARNERS:
            table.loc[own.name, learner] = error(with_spike, learner) / error(own, learner)
    return table


def made_up() -> list[Series]:
    """Long seasons, resets and rare events."""
    rng = np.random.default_rng(0)
    days = np.arange(60 * MINUTES_A_DAY) / MINUTES_A_DAY
    daily = np.sin(2 * np.pi * days) + 0.5 * np.sin(4 * np.pi * days + 1)
    weekly = daily * np.where(days % 7 >= 5, 0.4, 1.0) - 1.0 * (days % 7 >= 5)
    seasons = (MINUTES_A_DAY, 7 * MINUTES_A_DAY)
    sawtooth = np.arange(200_000) % 1000 * 0.36
    meter = pd.Series((1.6 + daily) * rng.gamma(2, size=len(days))).groupby(days // 1).cumsum()
    cases = [
        ("60 days of minutes, 6 h", weekly + 0.3 * rng.normal(size=len(days)), 360, seasons),
        ("sawtooth, 250", sawtooth, 250, (1000,)),
        ("sawtooth, 2,000", sawtooth, 2000, (1000,)),
        ("daily meter, 250", meter, 250, seasons),
        ("daily meter, 2,000", meter, 2000, seasons),
    ]
    return [Series(name, pd.DataFrame({"y": y}), h, periods) for name, y, h, periods in cases]


def long_patterns() -> pd.DataFrame:
    """Our models beside the seasonal naive rule, which is told the periods."""
    table = pd.DataFrame()
    for own in made_up():
        problem = rivals.Problem.mean(own)
        table.loc[own.name, "naive"] = own.ratio(rivals.seasonal_naive(problem), problem.truth)
        for learner in forecasting.LEARNERS:
            table.loc[own.name, learner] = error(own, learner)
    return table


def rare_events(n_rows: int = 100_000) -> pd.DataFrame:
    """For random 0/1 events, the mean prediction over their rate, on the second half."""
    table = pd.DataFrame()
    for rate in (0.002, 0.02):
        y = 1.0 * (np.random.default_rng(0).random(n_rows) < rate)
        for horizon in (1, 10, 100):
            own = Series("events", pd.DataFrame({"y": y}), horizon)
            for learner in forecasting.LEARNERS:
                predicted = forecasting.ours(own, learner, horizons=horizon)[own.second_half]
                mean = predicted.mean() / y[own.second_half].mean()
                table.loc[f"rate {rate}, horizon {horizon}", f"{learner}, mean"] = mean
                table.loc[f"rate {rate}, horizon {horizon}", f"{learner}, error"] = error(
                    own, learner
                )
    return table


def state_sizes() -> pd.DataFrame:
    """Megabytes of one prediction's checkpoint, unpacked, with six inputs."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 7))).add_prefix("x")
    table = pd.DataFrame()
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("horizons", "ahead"):
            for rows in (1, 64, 256, 100_000):
                predictor = nx.Predictor("x0", learner="full", **{kind: rows})
                predictor.run(frame)
                predictor.save(path := Path(folder, "model.nx"))
                with zipfile.ZipFile(path) as archive:
                    table.loc[kind, rows] = sum(m.file_size for m in archive.infolist()) / 1e6
    return table


def main() -> None:
    """Print the tables."""
    show("Long patterns", long_patterns())
    show("Rare events", rare_events())
    show("State in MB, by rows ahead", state_sizes())
    show("One spike", spiked(series.real() + series.synthetic()))
    show("Among 23 other predictions", forecasting.table(among_others, series.real()))
    for own in series.real()[2:4]:
        time_many(own)
    show("Error without one part, long patterns", ablation(made_up()))
    show("Error without one part, real series", ablation(series.real()))


if __name__ == "__main__":
    main()
