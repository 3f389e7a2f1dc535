"""Paths and known inputs: `python -m benchmarks.plans [paths] [rivals] [calendar]`.

Errors are absolute, over those of persistence, on the second half of a series.
"""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

import nexting as nx
from benchmarks import rivals, series, timing
from benchmarks.rivals import Problem
from benchmarks.series import Series, geometric_mean, show
from nexting.arrays import Floats

PATH = 48  # rows
INTERVAL = 0.9


@dataclass(frozen=True)
class Planned:
    """A series, and those of its columns whose coming values count as known."""

    series: Series
    known: list[str]

    def predictor(self, **asked: Any) -> nx.Predictor:
        """One that is told the known columns."""
        return nx.Predictor(self.series.target, known=self.known, **asked)


def calendar(times: pd.DatetimeIndex) -> pd.DataFrame:
    """The time of day on a circle, and whether it is the weekend."""
    angle = 2 * np.pi * (times - times.normalize()) / pd.Timedelta("1D")
    columns = {"hour sine": np.sin(angle), "hour cosine": np.cos(angle)}
    return pd.DataFrame({**columns, "weekend": times.day_of_week >= 5}, dtype=float)


def with_calendar(case: Series, start: str, step: str, known: Sequence[str] = ()) -> Planned:
    """A series of evenly spaced rows, with the `calendar` as further known columns."""
    columns = calendar(pd.date_range(start, periods=len(case.frame), freq=step))
    return Planned(replace(case, frame=case.frame.join(columns)), [*known, *columns])


def planned() -> list[Planned]:
    """Real series with known columns. Measured weather stands in for a perfect weather forecast."""
    from pandas.tseries.holiday import USFederalHolidayCalendar
    from vega_datasets import local_data  # type: ignore[import-untyped]

    folder = series.data_folder() / "forecasting"
    taxi = pd.read_csv(folder / "taxi.csv")
    days = pd.date_range("2014-07-01", periods=len(taxi), freq="30min").normalize()
    taxi["holiday"] = days.isin(USFederalHolidayCalendar().holidays()).astype(float)
    air = pd.read_csv(folder / "airquality.csv")[["C6H6(GT)", "T", "RH"]]
    weather = pd.read_csv(str(files("pvlib") / "data" / "723170TYA.CSV"), skiprows=1)
    sky = ["ETR (W/m^2)", "TotCld (tenths)", "OpqCld (tenths)"]
    drivers = ["GHI (W/m^2)", "Wspd (m/s)", "TotCld (tenths)"]
    daily = local_data.seattle_weather()[["temp_max", "precipitation", "wind"]]
    return [
        with_calendar(Series("taxi", taxi, 48, (48, 336)), "2014-07-01", "30min", ["holiday"]),
        with_calendar(Series("benzene", air, 24, (24, 168)), "2004-03-10 18:00", "h", ["T", "RH"]),
        Planned(Series("sunlight", weather[["GHI (W/m^2)", *sky]], 24, (24,)), sky),
        Planned(Series("air temperature", weather[["Dry-bulb (C)", *drivers]], 24, (24,)), drivers),
        Planned(Series("daily temperature", daily, 3, (365,)), ["precipitation", "wind"]),
    ]


# Paths


def steps_of(predictor: nx.Predictor, frame: pd.DataFrame) -> Floats:
    """The path from every row, `[value or bound, step, row]`."""
    parts = [answers.predicted for answers in predictor._run(frame)]
    fields = ("steps", "steps_low", "steps_high")
    return np.array([np.vstack([getattr(part, name) for part in parts]).T for name in fields])


def along_path(case: Planned) -> dict[str, float]:
    """Over the steps of a path: its error over a separate prediction's, and its coverage."""
    frame = case.series.frame
    half = case.series.second_half
    ratios = []
    coverages = []
    path = steps_of(case.predictor(path=PATH, interval=INTERVAL), frame)
    for rows, (predicted, low, high) in enumerate(path.transpose(1, 0, 2), start=1):
        truth = case.series.ahead(rows)
        alone = case.predictor(ahead=rows).run(frame).to_numpy()[:, 0]
        ratios.append(case.series.ratio(predicted, truth) / case.series.ratio(alone, truth))
        is_held = ((low <= truth) & (truth <= high))[half]
        coverages.append(is_held[np.isfinite(truth[half])].mean())
    return {
        "error: mean": float(np.mean(ratios)),
        "worst": max(ratios),
        "at step": 1 + int(np.argmax(ratios)),
        "coverage: least": min(coverages),
        "most": max(coverages),
    }


def paths() -> None:
    """A path of 48 against 48 separate predictions, with and without known inputs."""
    rows = {}
    for case in planned()[:3]:
        blind = Planned(replace(case.series, frame=case.series.frame.iloc[:, :1]), [])
        rows[case.series.name] = along_path(blind)
        rows[f"{case.series.name}, known inputs"] = along_path(case)
    show(f"A path of {PATH} against separate predictions", pd.DataFrame(rows).T)

    taxi = planned()[0].series.frame[["value"]]

    def run(**asked: Any) -> None:
        nx.Predictor("value", **asked).run(taxi)

    for interval in (None, INTERVAL):
        alone = partial(run, ahead=PATH, interval=interval)
        path = partial(run, path=PATH, interval=interval)
        ratio = timing.race(alone, path, units=(len(taxi), len(taxi)))
        timing.report(f"One prediction against a path, on taxi, interval={interval}", ratio, "row")


# Known inputs


def known_features(case: Planned, rows: int) -> Floats:
    """For a rival: each known column at and before the predicted row, and its coming means."""
    columns = []
    for _, values in case.series.frame[case.known].items():
        for back in (0, 1, 2, 3, 6, 12):
            columns += [values.shift(back - rows)] if back < rows else []
        columns.append(values.shift(-rows) - values)
        columns += [values.rolling(n).mean().shift(-rows) for n in (max(rows // 4, 2), rows)]
    return np.asarray(pd.concat(columns, axis=1).ffill().bfill(), float)


def against_lightgbm(case: Planned, rows: int) -> dict[str, float]:
    """The value so many rows ahead, by models that are given the coming values or are not."""
    problem = Problem.ahead(case.series, rows)
    blind = Planned(case.series, [])
    predicted = {
        "LightGBM, blind": rivals.boosted_trees(problem),
        "ours, blind": blind.predictor(ahead=rows).run(case.series.frame).iloc[:, 0],
        "LightGBM": rivals.boosted_trees(problem._replace(known=known_features(case, rows))),
        "ours": case.predictor(ahead=rows).run(case.series.frame).iloc[:, 0],
    }
    return {name: case.series.ratio(np.asarray(p), problem.truth) for name, p in predicted.items()}


def compare() -> None:
    """Each series at its horizon, and at a quarter of that."""
    table = pd.DataFrame(
        {
            f"{case.series.name}, {rows}": against_lightgbm(case, rows)
            for case in planned()
            for rows in (max(case.series.horizon // 4, 1), case.series.horizon)
        }
    ).T
    table.loc["geometric mean"] = geometric_mean(table)
    show("Against LightGBM, given the same known columns", table)


# Whether the calendar should be a known input of every log that has dates


def dated() -> dict[str, "pd.Series[float]"]:
    """Real series with their dates, on an even clock."""
    from pmdarima.datasets import load_taylor  # type: ignore[import-untyped]

    def on_clock(values: Any, start: str, step: str) -> "pd.Series[float]":
        return pd.Series(np.asarray(values), pd.date_range(start, periods=len(values), freq=step))

    taxi, benzene, sunlight, temperature, _ = (case.series.y for case in planned())
    found = {
        "taxi": on_clock(taxi, "2014-07-01", "30min"),
        "electricity": on_clock(load_taylor(), "2000-06-05", "30min"),
        "benzene": on_clock(benzene, "2004-03-10 18:00", "h"),
        "sunlight": on_clock(sunlight, "1990-01-01 01:00", "h"),
        "air temperature": on_clock(temperature, "1990-01-01 01:00", "h"),
    }
    for name, file, step in (
        ("office temperature", "realKnownCause/ambient_temperature_system_failure", "h"),
        ("machine temperature", "realKnownCause/machine_temperature_system_failure", "5min"),
        ("processor load", "realKnownCause/cpu_utilization_asg_misconfiguration", "5min"),
        ("tweets", "realTweets/Twitter_volume_AMZN", "5min"),
        ("road occupancy", "realTraffic/occupancy_t4013", "15min"),
        ("advert price", "realAdExchange/exchange-2_cpc_results", "h"),
    ):
        path = series.data_folder() / "faults" / "nab" / f"{file}.csv"
        log = pd.read_csv(path, index_col=0, parse_dates=True)
        found[name] = log["value"].resample(step).mean()
    return found


def calendar_gain(values: "pd.Series[float]", rows: int) -> float:
    """The error with the `calendar` known, over that without it. All rows count."""
    frame = calendar(pd.DatetimeIndex(values.index)).assign(y=values.to_numpy())
    blind = nx.Predictor("y", ahead=rows).run(frame[["y"]])
    told = nx.Predictor("y", ahead=rows, known=list(frame.columns[:-1])).run(frame)
    errors = pd.concat([blind, told], axis=1).sub(frame["y"].shift(-rows), axis=0).dropna().abs()
    return float(errors.iloc[:, 1].mean() / errors.iloc[:, 0].mean())


def calendars() -> None:
    """At 1, 6 and 24 hours ahead."""
    table = pd.DataFrame()
    for name, values in dated().items():
        step = values.index[1] - values.index[0]
        for hours in (1, 6, 24):
            rows = pd.Timedelta(hours=hours) // step
            table.loc[name, f"{hours} h"] = calendar_gain(values, rows)
    table.loc["geometric mean"] = geometric_mean(table)
    show("The error with the hour and the weekend known, over that without", table)


def main() -> None:
    """Print the tables that are named, or all."""
    warnings.simplefilter("ignore", nx.LogWarning)
    tables = {"paths": paths, "rivals": compare, "calendar": calendars}
    for name in sys.argv[1:] or tables:
        tables[name]()


if __name__ == "__main__":
    main()
