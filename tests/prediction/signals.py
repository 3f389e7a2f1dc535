"""Made-up logs for the tests of the predictor."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nexting as nx


def smooth(noise, kept=0.95):
    """Noise filtered along its first axis, with about unit variance."""
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise, axis=0)


def delayed(signal, rows):
    return np.concatenate([np.zeros(rows), signal[:-rows]])


def plant(n_rows=600, n_inputs=2, seed=0):
    """`y` follows the last of the inputs `x0`, `x1`, … a few rows late."""
    rng = np.random.default_rng(seed)
    inputs = smooth(rng.normal(size=(n_rows, n_inputs)))
    y = delayed(inputs[:, -1], 4) + 0.02 * rng.normal(size=n_rows)
    return pd.DataFrame({"y": y, **{f"x{i}": x for i, x in enumerate(inputs.T)}})


def untidy(n_rows=600, n_inputs=2, seed=0):
    """A plant with a clock, trials, holes, a spike and a long gap."""
    frame, rng = plant(n_rows, n_inputs, seed), np.random.default_rng(seed)
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    frame.loc[300:330, "y"] = np.nan
    frame.loc[150, ["y", "x0"]] = 1e9
    rows = np.arange(n_rows)
    return frame.assign(time=rows / 40 + 5 * (rows > 420), trial=rows // 250)


def ratio(frame, horizon, rows=slice(None), **options):
    """The error over persistence's on `y`, counted over some rows."""
    frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame({"y": frame})
    predicted = nx.Predictor("y", horizon, list(frame), **options).run(frame).iloc[:, 0]
    return nx.score(frame["y"][rows], predicted[rows], horizon).ratio


def stepped(predictor, frame, **options):
    """What `run` gives, made a row at a time."""
    rows = [predictor.step(row, **options) for row in frame.to_dict("records")]
    return pd.DataFrame(rows, frame.index)


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
