"""Tomorrow's electricity use, hour by hour: `python examples/day_ahead.py`.

An office's load depends on the weather and on whether it is open. Both are known a day ahead, so
each midnight the predictor learns from the day that has passed, and is given tomorrow's as a plan.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nexting as nx

DAY = 24  # rows
KNOWN = ["outside", "open"]


def office(days: int, seed: int = 0) -> pd.DataFrame:
    """Stands in for a real log: heating that lags behind the weather, and some days off."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2025-01-06", periods=days * DAY, freq="h")
    weather = lfilter([1], [1, -0.98], rng.normal(0, 0.8, len(time)))
    outside = 6 + weather - 4 * np.cos(2 * np.pi * (time.hour.to_numpy() - 3) / DAY)
    is_holiday = np.repeat(rng.random(days) < 0.15, DAY)
    is_open = (time.hour >= 8) & (time.hour < 18) & (time.day_of_week < 5) & ~is_holiday
    heating = lfilter([0.3], [1, -0.7], 2 * np.maximum(16 - outside, 0))
    load = 20 + heating + 30 * is_open + rng.normal(0, 1.5, len(time))
    return pd.DataFrame({"time": time, "load": load, "outside": outside, "open": 1.0 * is_open})


def forecasts(log: pd.DataFrame, known: list[str], n_days: int) -> pd.DataFrame:
    """Forecast each of the log's last days at the midnight before it."""
    predictor = nx.Predictor("load", path="24h", known=known, interval=0.9)
    first = len(log) - n_days * DAY
    predictor.run(log.iloc[:first])
    days = []
    for start in range(first, len(log), DAY):
        tomorrow = log.iloc[start : start + DAY]
        plan = tomorrow[["time", *known]] if known else None
        days.append(predictor.forecast(plan).set_axis(tomorrow.index))
        predictor.run(tomorrow)
    return pd.concat(days)


def compare(days: int = 120, n_days: int = 21) -> pd.DataFrame:
    """The mean error in kW, and the share of hours inside the 90% interval."""
    log = office(days)
    truth = log["load"].iloc[-n_days * DAY :]
    scores = {}
    for name, known in {"without a plan": [], "with a plan": KNOWN}.items():
        forecast = forecasts(log, known, n_days)
        scores[name] = {
            "error": (forecast["load"] - truth).abs().mean(),
            "inside": truth.between(forecast["load:low"], forecast["load:high"]).mean(),
        }
    return pd.DataFrame(scores).T


if __name__ == "__main__":
    print(compare().round(2))
