"""`full` on hard signals, and without each of its parts: `python -m benchmarks.robustness`."""

import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import forecasting, rivals, series
from benchmarks.series import Series, geometric_mean, show
from benchmarks.timing import seconds
from nexting.prediction.models.full.neighbours import Neighbours
from nexting.prediction.models.full.network import Network
from nexting.prediction.models.full.ridge import Ridge
from nexting.prediction.models.full.seasons import Seasons

MINUTES_A_DAY = 1440
PARTS: dict[str, Any] = {
    "neighbours": Neighbours,
    "seasons": Seasons,
    "network": Network,
    "ridge": Ridge,
}


def error(own: Series, learner: str = "full") -> float:
    """Over persistence's, on the second half."""
    return own.ratio(forecasting.ours(own, learner, horizons=own.horizon), own.mean())


def ablation(group: list[Series]) -> pd.DataFrame:
    """A part that is left out predicts no change, and gives ridge no features."""
    table = pd.DataFrame()
    n_rows = sum(len(own.frame) for own in group)
    error(group[0])
    for left_out in ("nothing", *PARTS):
        errors: dict[str, float] = {}
        with ExitStack() as stack:
            if left_out in PARTS:
                stack.enter_context(patch.object(PARTS[left_out], "__call__", lambda *_: None))
            taken = seconds(lambda found=errors: found.update({s.name: error(s) for s in group}))
        table[left_out] = pd.Series(errors | {"µs a row": 1e6 * taken / n_rows})
    table.loc["geometric mean"] = geometric_mean(table.drop("µs a row"))
    return table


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
    show("Error without one part, long patterns", ablation(made_up()))
    show("Error without one part, real series", ablation(series.real()))
    show("Error without one part, synthetic series", ablation(series.synthetic()))


if __name__ == "__main__":
    main()
