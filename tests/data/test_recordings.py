import shlex

import pytest

from nexting.data.log_warnings import Topic
from tests.data.logs import read_all

pytestmark = pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")

# Rows, time column, rate, and the number of signals.
RECORDINGS = {
    "air-quality/AirQualityUCI.csv": (9357, "Time", 0.00028, 13),
    "critterbot/wandering.crtrlog": (9999, "LocalTime", 100, 63),
    "grip/grip_emg_40hz.csv.gz": (60_000, None, None, 10),
    "opensignals/accelerometer.txt": (30_450, None, 1000, 4),
    "tiago/tiago_position.csv": (8022, "t", 100, 8),
    "vicon/analogs.csv": (11_600, None, None, 38),
    "vicon/analogs.xlsx": (994, None, None, 2),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_real_log_is_read_as_it_stands(data, name):
    log, schema, values, *_ = read_all(data / name)
    rate = schema.rate and float(f"{schema.rate:.2g}")
    assert (len(values), schema.time_name, rate, len(schema.signals)) == RECORDINGS[name]
    assert log.warnings.count(Topic.SKIPPED) == log.warnings.count(Topic.TEXT) == 0


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_command_that_inspect_prints_runs_as_printed(data, command, name):
    program, *arguments = shlex.split(command("inspect", data / name).out.splitlines()[-1])
    outcome = command(*arguments)
    assert (program, arguments[0], outcome.code) == ("nexting", "predict", 0), outcome.err
