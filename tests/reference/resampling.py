"""The reference implementation of resampling, for channels that have no long gap."""

import numpy as np
import pandas as pd


def resample(channels, period):
    """Ticks and rows for channels of (whole-number stamps, values), and a whole-number period."""
    first = min(stamps[0] for stamps, _ in channels)
    last = max(stamps[-1] for stamps, _ in channels)
    rows = pd.DataFrame({"time": np.arange(first, last + 1, period)})
    for number, (stamps, values) in enumerate(channels):
        samples = pd.DataFrame({"time": stamps, number: values}).dropna()
        rows = pd.merge_asof(rows, samples, on="time")
    return rows.pop("time").to_numpy(), rows.to_numpy()
