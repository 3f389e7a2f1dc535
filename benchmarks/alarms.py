"""False alarms on noise, and faults that are labelled or planted: `python -m benchmarks.alarms`."""

import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nexting as nx
from benchmarks.recordings import RECORDINGS
from benchmarks.series import data_folder, show
from nexting.arrays import Floats, Ints

PERIODS = (300, 3000, 30_000)  # rows
EXPECTED_ALARMS = 20  # in each run on noise
N_SEEDS = 3
LABELLED_PERIODS = (150, 200, 300, 500, 1000, 2000, 3000, 10_000)  # rows
PLANTED_PERIOD = 10_000  # rows

Noise = Callable[[np.random.Generator, tuple[int, int]], Floats]
NOISES: dict[str, Noise] = {
    "white": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, size=shape),
    "autocorrelated": lambda rng, shape: lfilter([1], [1, -0.95], rng.normal(size=shape), axis=0),
    "seasonal": lambda rng, shape: (
        rng.normal(size=shape) + 5 * np.sin(np.arange(shape[0]) * 2 * np.pi / 288)[:, None]
    ),
}


def alarms_in(frame: pd.DataFrame, period: int) -> list[Any]:
    """The alarms on all of a frame's columns."""
    with warnings.catch_warnings(action="ignore", category=nx.LogWarning):
        scores: Any = nx.run(frame, nx.Predictor(list(frame), alarm=period, time=False))
    return list(scores.alarms)


def starts_in(frame: pd.DataFrame, period: int) -> Ints:
    """The rows on which those alarms start."""
    return np.array([alarm["start_row"] for alarm in alarms_in(frame, period)], np.int64)


def false_alarms() -> pd.DataFrame:
    """Alarms over the number that was asked for, counted from the first row."""
    table = pd.DataFrame()
    for name, noise in NOISES.items():
        for n_signals in (1, 8):
            for period in PERIODS:
                shape = EXPECTED_ALARMS * period, n_signals
                runs = (noise(np.random.default_rng(seed), shape) for seed in range(N_SEEDS))
                counts = [len(starts_in(pd.DataFrame(y).add_prefix("y"), period)) for y in runs]
                table.loc[f"{name}, {n_signals}", period] = np.mean(counts) / EXPECTED_ALARMS
    return table


def nab_file_score(starts: Ints, windows: list[tuple[int, int]], n_rows: int) -> float:
    """The standard profile of Lavin and Ahmad (2015), https://arxiv.org/abs/1510.03336

    A window's first alarm earns up to 1, and a missed window costs 1. An alarm outside the windows
    costs up to 0.11. The first 15% of a file, or 750 rows if that is fewer, are not scored.
    """

    def sigmoid(position: float) -> float:
        return -1.0 if position > 3 else float(2 / (1 + np.exp(5 * position)) - 1)

    probation = min(int(0.15 * n_rows), 750)
    starts = starts[starts >= probation]
    score = 0.0
    is_false = np.ones(len(starts), bool)
    for first, last in windows:
        inside = (first <= starts) & (starts <= last)
        is_false &= ~inside
        if inside.any():
            score += sigmoid(-(last - starts[inside][0] + 1) / (last - first + 1)) / sigmoid(-1)
        elif last >= probation:
            score -= 1
    for row in starts[is_false]:
        first, last = max((w for w in windows if w[1] < row), default=(0, 0))
        score += 0.11 * (sigmoid((row - last) / (last - first)) if last else -1.0)
    return score


def nab(period: int) -> float:
    """The Numenta Anomaly Benchmark, from 0 for no alarms to 100 for perfect ones."""
    folder = data_folder() / "faults" / "nab"
    total = 0.0
    n_windows = 0
    for name, labels in json.loads((folder / "combined_windows.json").read_text()).items():
        frame = pd.read_csv(folder / name, parse_dates=["timestamp"])
        spans = [np.flatnonzero(frame["timestamp"].between(*label)) for label in labels]
        windows = [(int(span[0]), int(span[-1])) for span in spans]
        total += nab_file_score(starts_in(frame[["value"]], period), windows, len(frame))
        n_windows += len(windows)
    return 100 * (total + n_windows) / (2 * n_windows)


def skab(period: int) -> dict[str, float]:
    """Onsets with an alarm in the next 60 s, and false alarms from row 400 until the onset."""
    counts = {"onsets": 0.0, "alarm is on": 0.0, "alarm starts": 0.0, "false alarms": 0.0}
    for path in sorted((data_folder() / "faults" / "skab").glob("*/*.csv")):
        frame = pd.read_csv(path, sep=";", parse_dates=["datetime"])
        if "anomaly" not in frame:
            continue
        onset = int(frame["anomaly"].to_numpy().argmax())
        alarms = alarms_in(frame.drop(columns=["datetime", "anomaly", "changepoint"]), period)
        starts = np.array([alarm["start_row"] for alarm in alarms], np.int64)
        ends = np.array([alarm["end_row"] for alarm in alarms], np.int64)
        seconds = (frame["datetime"] - frame["datetime"][onset]).dt.total_seconds().to_numpy()
        counts["onsets"] += 1
        counts["alarm is on"] += ((ends >= onset) & (seconds[starts] <= 60)).any()
        counts["alarm starts"] += ((starts >= onset) & (seconds[starts] <= 60)).any()
        counts["false alarms"] += np.count_nonzero((starts >= 400) & (starts < onset))
    return counts


def with_fault(y: Floats, fault: str, onset: int) -> Floats:
    """A signal with a fault from one row on. Sizes are in its own standard deviations."""
    faulty = y.copy()
    later = faulty[onset:]
    if fault == "step":
        later += 5 * np.nanstd(y)
    elif fault == "drift":
        later += np.nanstd(y) * np.arange(len(later)) / 50
    elif fault == "tripled noise":
        smooth = pd.Series(y).rolling(5, 1, center=True).mean().to_numpy()
        later += (
            np.sqrt(8) * np.nanstd(y - smooth) * np.random.default_rng(0).normal(size=len(later))
        )
    else:
        later[:] = y[onset] if fault == "stuck" else np.nan
    return faulty


def planted(within: int = 500) -> pd.DataFrame:
    """Rows until an alarm blames the faulty one of three signals. NaN if none does in time."""
    table = pd.DataFrame()
    for log in RECORDINGS:
        whole = log.read().select_dtypes("number")[1:10_000]
        moving = whole.diff().ne(0).mean().drop([log.target, *log.not_signals], errors="ignore")
        is_signal = [not whole[name].is_monotonic_increasing for name in moving.index]
        frame = whole[[log.target, *moving[is_signal].nlargest(2).index]]
        onset = int(0.7 * len(frame))
        for fault in ("step", "drift", "tripled noise", "stuck", "dead"):
            faulty = frame.copy()
            faulty[log.target] = with_fault(frame[log.target].to_numpy(float), fault, onset)
            delays = [
                alarm["start_row"] - onset
                for alarm in alarms_in(faulty, PLANTED_PERIOD)
                if alarm["signal"] == log.target and 0 <= alarm["start_row"] - onset <= within
            ]
            table.loc[log.name, fault] = min(delays, default=np.nan)
    return table


def main() -> None:
    """Print the tables."""
    show("False alarms over those asked for, by noise, signals and period", false_alarms())
    labelled = {period: {"NAB": nab(period), **skab(period)} for period in LABELLED_PERIODS}
    show("NAB's score and SKAB's counts, by period", pd.DataFrame(labelled))
    show("Rows until a planted fault is found", planted())


if __name__ == "__main__":
    main()
