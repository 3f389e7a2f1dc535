"""The series on which forecasts are compared, and the truth that they are scored against."""

import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.prediction.targets import realised_returns


@dataclass(frozen=True)
class Series:
    """A table whose first column is the target.

    Attributes:
        periods: The seasons that a skilled user would know, in rows. Only rivals are told them.
    """

    name: str
    frame: pd.DataFrame
    horizon: int
    periods: tuple[int, ...] = ()

    @property
    def target(self) -> str:
        """The target's name."""
        return str(self.frame.columns[0])

    @property
    def y(self) -> Floats:
        """The target's values."""
        return self.frame[self.target].to_numpy(float)

    @property
    def second_half(self) -> slice:
        """The rows that are scored."""
        return slice(len(self.frame) // 2, None)

    def mean(self) -> Floats:
        """Each row's realised return at the horizon, NaN near the end."""
        no_cuts = np.zeros(len(self.frame), bool)
        return realised_returns(self.y, 1 - 1 / self.horizon, no_cuts)[0]

    def ahead(self, rows: int) -> Floats:
        """The value so many rows after each row, NaN near the end."""
        return np.append(self.y[rows:], np.full(rows, np.nan))

    def ratio(self, predicted: Floats, truth: Floats, power: int = 1) -> float:
        """The error over persistence's on the second half: absolute, or with `power=2` squared."""
        errors = np.abs(np.stack([predicted, self.y]) - truth)[:, self.second_half] ** power
        ours, of_persistence = errors[:, np.isfinite(truth[self.second_half])].mean(axis=1)
        return float(ours / of_persistence)


_REAL = {
    "demo": (33, ()),
    "critterbot": (33, ()),
    "airquality": (6, (24, 168)),
    "taxi": (12, (48, 336)),
    "ecg": (20, ()),
    "sunspots": (24, (132,)),
    "laser": (8, ()),
    "silverbox": (5, ()),
    "exchange": (10, ()),
}
_SYNTHETIC = {"mackey": (20, ()), "delay50": (10, ()), "trace": (30, ())}


def data_folder() -> Path:
    """The folder of real recordings. Without one, the benchmark ends with that reason."""
    if not os.environ.get("NEXTING_TEST_DATA"):
        print("Skipped: NEXTING_TEST_DATA does not name a folder of real recordings.")
        raise SystemExit(0)
    return Path(os.environ["NEXTING_TEST_DATA"])


def real() -> list[Series]:
    """The nine real series on which the constants were chosen."""
    return _read(_REAL)


def synthetic() -> list[Series]:
    """A chaotic system, an input delayed by 50 rows, and a cue among distractors."""
    return _read(_SYNTHETIC)


def held_out() -> list[Series]:
    """Real series that come with other packages. No constant was chosen on them."""
    from pmdarima.datasets import load_msft, load_taylor  # type: ignore[import-untyped]
    from statsmodels.datasets import co2  # type: ignore[import-untyped]
    from vega_datasets import local_data  # type: ignore[import-untyped]

    weather = pd.read_csv(str(files("pvlib") / "data" / "723170TYA.CSV"), skiprows=1)
    outdoors = ["Dry-bulb (C)", "RHum (%)", "Pressure (mbar)", "TotCld (tenths)"]
    daily = ["temp_max", "temp_min", "precipitation", "wind"]
    return [
        Series("electricity", pd.DataFrame({"demand": load_taylor()}), 12, (48, 336)),
        Series("share price", load_msft()[["Close", "High", "Low", "Volume"]], 10),
        Series("CO2", co2.load_pandas().data.ffill().reset_index(drop=True), 8, (52,)),
        Series("hourly temperature", local_data.seattle_temps()[["temp"]], 6, (24,)),
        Series("daily temperature", local_data.seattle_weather()[daily], 7, (365,)),
        Series("sunlight", weather[["GHI (W/m^2)", *outdoors]], 6, (24,)),
        Series("wind", weather[["Wspd (m/s)", *outdoors]], 6, (24,)),
    ]


def geometric_mean(ratios: "pd.DataFrame") -> "pd.Series[float]":
    """Of each column."""
    return pd.Series(np.exp(np.log(ratios).mean(axis=0)), ratios.columns)


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table to three decimals."""
    print(f"\n{title}\n{table.to_string(float_format='%.3f')}", flush=True)


def _read(settings: dict[str, tuple[int, tuple[int, ...]]]) -> list[Series]:
    folder = data_folder() / "forecasting"
    return [
        Series(name, pd.read_csv(folder / f"{name}.csv"), horizon, periods)
        for name, (horizon, periods) in settings.items()
    ]
