import numpy as np
import pytest

from nexting.prediction.alarms.detector import Detector
from nexting.prediction.alarms.log import AlarmLog


@pytest.mark.parametrize(
    ("value", "kind"), [(50.0, "unexpected"), (0.5, "stuck"), (np.nan, "no data")]
)
def test_a_fault_is_found_with_its_signal_and_kind(value, kind):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    values[2900:, 1] = value
    log = AlarmLog(["a", "b"])
    log.add(Detector(np.arange(2), 10_000)(values, np.zeros(3000, bool), True), None)
    first = next(alarm for alarm in log.alarms if alarm.start_row >= 2900)
    assert (first.signal, first.kind) == ("b", kind)
