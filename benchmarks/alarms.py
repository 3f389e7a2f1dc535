"""False alarms on noise, and faults that are labelled or planted: `python -m benchmarks.alarms`."""

import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nexting as nx
from benchmarks.recordings import RECORDINGS, Recording
from benchmarks.series import data_folder, show
from nexting.arrays import Bools, Floats, Ints

PERIODS = (300, 3000, 30_000)  # rows
EXPECTED_ALARMS = 20  # in each run on noise
N_SEEDS = 3
LABELLED_PERIODS = (300, 1000, 2000, 3000, 10_000)  # rows
REAL_PERIODS = (300, 1000, 3000, 10_000, 30_000)  # rows
PLANTED_PERIODS = (3000, 10_000)  # rows
LONG_PERIOD = 10_000  # rows
SKAB_START = 400  # Earlier rows are not scored.
TENNESSEE_ONSET = 160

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


def alarm_column(frame: pd.DataFrame, period: int, frozen_from: int | None = None) -> Bools:
    """Whether an alarm is on in each row."""
    predictor = nx.Predictor(list(frame), alarm=period, time=False)
    parts = [predictor.run(frame[:frozen_from])]
    if frozen_from:
        parts.append(predictor.run(frame[frozen_from:], learn=False))
    return np.asarray(pd.concat(parts)["alarm"] > 0)


def skab(period: int, frozen: bool) -> dict[str, float]:
    """F1 over the rows of all files, and the share of normal rows in alarm."""
    found, labels = [], []
    for path in sorted((data_folder() / "faults" / "skab").glob("*/*.csv")):
        frame = pd.read_csv(path, sep=";")
        if "anomaly" in frame:
            signals = frame.drop(columns=["datetime", "anomaly", "changepoint"])
            found.append(alarm_column(signals, period, SKAB_START if frozen else None)[SKAB_START:])
            labels.append(frame["anomaly"].to_numpy(bool)[SKAB_START:])
    on, is_faulty = np.concatenate(found), np.concatenate(labels)
    name = "SKAB, frozen" if frozen else "SKAB"
    return {
        f"{name}: F1": 2 * (on & is_faulty).sum() / (on.sum() + is_faulty.sum()),
        f"{name}: normal rows in alarm": on[~is_faulty].mean(),
    }


def tennessee() -> pd.DataFrame:
    """The share of rows in alarm, before each fault and during it."""
    folder = data_folder() / "faults" / "tennessee"
    normal = pd.read_csv(folder / "normal.csv.gz")
    table = {}
    for path in sorted(folder.glob("fault_*")):
        frame = pd.concat([normal, pd.read_csv(path)], ignore_index=True)
        before, during = np.split(alarm_column(frame, LONG_PERIOD), [len(normal) + TENNESSEE_ONSET])
        table[path.name.split(".")[0]] = {"before": before.mean(), "during": during.mean()}
    return pd.DataFrame(table).assign(mean=lambda shares: shares.mean(axis=1))


def disagreements(onset: int = 4000, within: int = 400) -> pd.DataFrame:
    """Rows until the faulty one of five related sensors is blamed first. NaN if it is not."""
    table = pd.DataFrame()
    for seed in range(4):
        rng = np.random.default_rng(seed)
        shared = lfilter([1], [1, -0.98], rng.normal(size=(onset + within, 1)), axis=0)
        values = shared / shared.std() * rng.uniform(0.7, 1.3, 5)
        values += 0.1 * rng.normal(size=values.shape)
        later = values[onset:, seed]
        faults = {"offset": later + 0.5, "gain": 0.6 * later, "swap": later[::-1]}
        for fault, faulty in faults.items():
            frame = pd.DataFrame(values.copy()).add_prefix("y")
            frame.loc[onset:, f"y{seed}"] = faulty
            found = [a for a in alarms_in(frame, LONG_PERIOD) if a["start_row"] >= onset]
            is_right = found and found[0]["signal"] == f"y{seed}"
            table.loc[fault, seed] = found[0]["start_row"] - onset if is_right else np.nan
    return table


def moving_signals(log: Recording, most: int) -> pd.DataFrame:
    """A log's target, and the other signals that change most often."""
    whole = log.read().select_dtypes("number")[1:]
    moving = whole.diff().ne(0).mean().drop([log.target, *log.not_signals], errors="ignore")
    is_signal = [not whole[name].is_monotonic_increasing for name in moving.index]
    return whole[[log.target, *moving[is_signal].nlargest(most - 1).index]]


def normal_logs() -> dict[str, pd.DataFrame]:
    """Real logs in which nobody has labelled a fault."""
    folder = data_folder() / "faults"
    logs = {log.name: moving_signals(log, 8) for log in RECORDINGS}
    circuit = next((folder / "skab" / "anomaly-free").glob("*.csv"))
    logs["SKAB"] = pd.read_csv(circuit, sep=";").drop(columns="datetime")
    for name, labels in json.loads((folder / "nab" / "combined_windows.json").read_text()).items():
        if name.startswith("real") and not labels:
            logs[Path(name).stem] = pd.read_csv(folder / "nab" / name)[["value"]]
    return logs


def real_false_alarms() -> pd.DataFrame:
    """Alarms of the kind "unexpected" over the number asked for, in each log and in all."""
    logs = normal_logs()
    counts = pd.DataFrame()
    for name, frame in logs.items():
        for period in REAL_PERIODS:
            kinds = [alarm["kind"] for alarm in alarms_in(frame, period)]
            counts.loc[name, period] = kinds.count("unexpected")
    rows = pd.Series({name: len(frame) for name, frame in logs.items()})
    counts.loc["all"], rows["all"] = counts.sum(), rows.sum()
    return counts.div(rows, axis=0) * np.array(REAL_PERIODS)


def row_times(n_rows: int = 20_000) -> pd.DataFrame:
    """Microseconds for each row, by the number of targets."""
    times = {}
    for n_signals in (1, 8, 50, 200, 800):
        values = np.random.default_rng(0).normal(size=(n_rows, n_signals))
        start = time.process_time()
        alarm_column(pd.DataFrame(values).add_prefix("y"), LONG_PERIOD)
        times[n_signals] = [1e6 * (time.process_time() - start) / n_rows]
    return pd.DataFrame(times)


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


def planted(period: int, within: int = 500) -> pd.DataFrame:
    """Rows until a new alarm blames the faulty one of three signals. NaN if none does in time."""
    table = pd.DataFrame()
    for log in RECORDINGS:
        frame = moving_signals(log, 3)[:10_000]
        onset = int(0.7 * len(frame))
        without_fault = starts_in(frame, period)
        for fault in ("step", "drift", "tripled noise", "stuck", "dead"):
            faulty = frame.copy()
            faulty[log.target] = with_fault(frame[log.target].to_numpy(float), fault, onset)
            delays = [
                alarm["start_row"] - onset
                for alarm in alarms_in(faulty, period)
                if alarm["signal"] == log.target
                and 0 <= alarm["start_row"] - onset <= within
                and alarm["start_row"] not in without_fault
            ]
            table.loc[log.name, fault] = min(delays, default=np.nan)
    return table


def main() -> None:
    """Print the tables."""
    show("False alarms over those asked for, by noise, signals and period", false_alarms())
    show("The same in real logs with no labelled fault", real_false_alarms())
    labelled = {p: {"NAB": nab(p), **skab(p, False), **skab(p, True)} for p in LABELLED_PERIODS}
    show("Labelled faults, by period", pd.DataFrame(labelled))
    show("Tennessee Eastman: the share of rows in alarm", tennessee())
    show("Rows until a sensor that disagrees is blamed first, by seed", disagreements())
    show("Microseconds for each row, by targets", row_times())
    for period in PLANTED_PERIODS:
        show(f"Rows until a planted fault is found, at a period of {period:,}", planted(period))


if __name__ == "__main__":
    main()
