import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nexting as nx
from nexting.prediction.alarms import statistics, tail
from tests.prediction.signals import smooth
from tests.reference import alarms as reference

ONSET = 4000
NOISES = {
    "white": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, size=shape),
    "autocorrelated": lambda rng, shape: smooth(rng.normal(size=shape)),
    "seasonal": lambda rng, shape: (
        rng.normal(size=shape) + 5 * np.sin(np.arange(shape[0]) / 40)[:, None]
    ),
}
FAULTS = {
    "step": (lambda y: y + 5, "unexpected", 10),
    "drift": (lambda y: y + np.arange(len(y)) / 100, "unexpected", 300),
    "tripled noise": (lambda y: 3 * y, "unexpected", 30),
    "stuck": (lambda y: 0 * y + 0.5, "stuck", 30),
    "dead": (lambda y: np.nan * y, "no data", 30),
}


def noise(n_rows=6000):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 3)), columns=[*"abc"])


def with_fault(fault):
    frame = noise()
    frame.loc[ONSET:, "b"] = FAULTS[fault][0](frame["b"][ONSET:].to_numpy())
    return frame


def alarms(frame, period=10_000):
    return nx.run(frame, nx.Predictor(list(frame), alarm=period)).alarms


def test_the_statistics_equal_their_reference():
    y = np.random.default_rng(0).normal(size=2500)
    tracker = statistics.trackers(1).view(np.recarray)[0]
    statistics.restart(tracker, y[0])
    found = []
    for value in y[1:]:
        statistics.track(tracker, value, 0.0, np.inf, False)
        found.append(tracker.statistics.copy())
    assert_allclose(found, reference.statistics(y), atol=1e-9)


def test_the_one_step_predictor_approaches_least_squares():
    y = smooth(np.random.default_rng(0).normal(size=2000), kept=0.5)
    tracker = statistics.trackers(1).view(np.recarray)[0]
    errors = []
    for value in y:
        statistics.track(tracker, value, 0.0, np.inf, False)
        statistics.learn_step(tracker)
        errors.append(tracker.statistics[statistics.ERROR])
    assert np.mean(errors[500:]) == pytest.approx(np.abs(y[1:] - y[:-1] / 2)[499:].mean(), rel=0.02)


@pytest.mark.parametrize("n_peaks", [6, 40, 200])
@pytest.mark.parametrize("chance", [1e-2, 1e-5])
def test_a_threshold_equals_its_reference(n_peaks, chance):
    peaks = 3 + np.random.default_rng(n_peaks).gamma(2, 0.5, n_peaks)
    state = tail.tails((1,)).view(np.recarray)[0]
    for peak in peaks:
        tail.raise_peak(state, peak, False)
        tail.end_block(state, 16, 1e9, 1e4)
    tail.fit(state, chance)
    assert state.threshold == pytest.approx(reference.threshold(peaks, chance), rel=1e-3)


@pytest.mark.parametrize("n_signals", [1, 8])
@pytest.mark.parametrize("kind", NOISES)
def test_false_alarms_come_at_the_asked_rate(kind, n_signals):
    values = NOISES[kind](np.random.default_rng(0), (40_000, n_signals))
    assert 40 / 2 <= len(alarms(pd.DataFrame(values).add_prefix("y"), 1000)) <= 40 * 1.5


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_with_its_signal_and_kind(fault):
    _, kind, longest_wait = FAULTS[fault]
    first = next(alarm for alarm in alarms(with_fault(fault)) if alarm["start_row"] >= ONSET)
    assert (first["signal"], first["kind"]) == ("b", kind)
    assert first["start_row"] <= ONSET + longest_wait


def test_a_lasting_step_is_an_alarm_for_a_tenth_of_the_period_and_then_normal():
    on = nx.Predictor([*"abc"], alarm=10_000).run(with_fault("step"))["alarm"]
    assert on[ONSET + 10 : ONSET + 1000].all()
    assert on[ONSET + 1020 :].mean() < 0.1


def test_a_stuck_sensor_and_a_frozen_model_keep_the_alarm_on():
    assert nx.Predictor("b", alarm=1000).run(with_fault("stuck"))["alarm"][ONSET + 30 :].all()
    predictor = nx.Predictor("b", alarm=10_000)
    predictor.run(noise()[:3000])
    on = predictor.run(with_fault("step")[3000:], learn=False)["alarm"]
    assert on.loc[ONSET + 10 : ONSET + 900].all()
    assert on.loc[:ONSET].mean() < 0.1


def test_it_is_silent_while_it_warms_up_and_says_so():
    frame = noise(90)
    frame.loc[70:, "b"] += 100
    scores = nx.run(frame, nx.Predictor([*"abc"], alarm=100))
    assert not scores.alarms
    assert any("warming up" in sentence for sentence in scores.sentences)


def test_a_stream_announces_the_start_and_the_end(caplog):
    frame = noise(700)
    frame.loc[500, "c"] = 30
    nx.run(io.StringIO(frame.to_csv(index=False)), nx.Predictor([*"abc"], alarm=100_000))
    assert "Alarm starts at row 500: c has unexpected values." in caplog.messages
    assert any(message.startswith("Alarm ends at row 5") for message in caplog.messages)
