import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.checkpoint import Section
from nexting.prediction.alarms import agreement, monitor, thresholds
from nexting.prediction.alarms.detector import WATCHED, Detector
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


@pytest.mark.parametrize("fault", ["step", "tripled noise"])
def test_a_plain_fault_is_found_long_before_one_period_has_passed(fault):
    frame = noise(20_000)[["b"]]
    frame.loc[19_000:, "b"] = FAULTS[fault][0](frame["b"][19_000:].to_numpy())
    assert 19_000 <= alarms(frame, period=10**6)[0]["start_row"] < 19_200


def test_the_statistics_equal_their_reference():
    y = np.random.default_rng(0).normal(size=2500)
    tracker = monitor.trackers(1).view(np.recarray)[0, 0]
    monitor.restart(tracker, y[0])
    found = []
    for value in y[1:]:
        monitor.track(tracker, value, 0.0, np.inf, False)
        found.append(tracker.statistics.copy())
    assert_allclose(found, reference.statistics(y), atol=1e-9)


def test_the_one_step_predictor_approaches_least_squares():
    y = smooth(np.random.default_rng(0).normal(size=2000), kept=0.5)
    tracker = monitor.trackers(1).view(np.recarray)[0, 0]
    errors = []
    for value in y:
        monitor.track(tracker, value, 0.0, np.inf, False)
        monitor.learn_step(tracker)
        errors.append(tracker.statistics[monitor.ERROR])
    assert np.mean(errors[500:]) == pytest.approx(np.abs(y[1:] - y[:-1] / 2)[499:].mean(), rel=0.02)


@pytest.mark.parametrize("n_peaks", [6, 40, 200])
@pytest.mark.parametrize("chance", [1e-2, 1e-5])
def test_a_threshold_equals_its_reference(n_peaks, chance):
    peaks = 3 + np.random.default_rng(n_peaks).gamma(2, 0.5, n_peaks)
    state = thresholds.tails((1,)).view(np.recarray)[0]
    for peak in peaks:
        thresholds.raise_peak(state, peak, False)
        thresholds.end_block(state, 16, 1e9, 1e4)
    thresholds.fit(state, chance, 5.0)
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


# Honest ends.


@pytest.mark.parametrize(("rows", "ended"), [(50, "recovered"), (1500, "accepted")])
def test_an_alarm_says_how_it_ended(rows, ended):
    frame = noise()
    frame.loc[ONSET : ONSET + rows, "b"] += 60
    first = alarms(frame)[0]
    assert (first["signals"], first["ended"]) == (["b"], ended)
    assert first["end_row"] >= ONSET + min(rows, 999)
    assert alarms(frame[: ONSET + 40])[0]["ended"] is None


@pytest.mark.parametrize("onset", [700, ONSET])
def test_an_alarm_ends_soon_after_its_fault(onset):
    frame = noise()[["b"]]
    frame.loc[onset : onset + 9, "b"] += 30
    alarm = next(alarm for alarm in alarms(frame, 2000) if alarm["start_row"] == onset)
    assert alarm["ended"] == "recovered"
    assert alarm["end_row"] < onset + 80


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
@pytest.mark.parametrize("cause", ["gap", "episode", "earlier bursts"])
def test_no_alarm_recovers_while_its_signal_is_far_off(cause):
    frame = noise().assign(trial=0)
    frame.loc[ONSET:, "b"] += 60 if cause != "earlier bursts" else 300
    if cause == "gap":
        frame.loc[ONSET + 50 : ONSET + 100, "b"] = np.nan
    elif cause == "episode":
        frame.loc[ONSET + 50 :, "trial"] = 1
    else:
        frame.loc[ONSET + 3 :, "b"] -= 240
        for row in np.random.default_rng(0).integers(100, ONSET - 400, 8):
            frame.loc[row : row + 10, "b"] += 60
    found = nx.run(frame, nx.Predictor("b", alarm=3000, episode="trial")).alarms
    endings = [alarm["ended"] for alarm in found if ONSET <= alarm["start_row"] < ONSET + 200]
    assert "recovered" not in endings
    assert endings[-1] == "accepted"


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
def test_a_dead_sensor_stays_one_alarm_while_another_signal_fails():
    frame = with_fault("dead")
    frame.loc[5000, "a"] = 50
    found = [(alarm["signal"], alarm["kind"], alarm["ended"]) for alarm in alarms(frame)]
    assert found == [("b", "no data", None), ("a", "unexpected", "recovered")]


# Signals that agree.


def related(seed=0, n_signals=5, n_rows=4400):
    rng = np.random.default_rng(seed)
    shared = smooth(rng.normal(size=(n_rows, 1)), kept=0.98)
    values = shared / shared.std() * rng.uniform(0.7, 1.3, n_signals)
    return pd.DataFrame(values + 0.1 * rng.normal(size=values.shape)).add_prefix("s")


@pytest.mark.parametrize("scored", [[0, 1, 2, 3, 4], [0, 2, 3]])
def test_the_misfit_equals_its_reference(scored):
    x = related(n_rows=200).to_numpy()
    group = agreement.group_at(agreement.groups(5), 0)
    group = group._replace(
        **{name: getattr(group, name).view(np.recarray) for name in group._fields[:3]}
    )
    for row in x[:-1]:
        group.signals.value = row
        agreement._begin_sample(group, False, True)
        agreement._add_sample(group, group.sample)
        agreement._end_sample(group)
    agreement._solve(group)
    group.signals.value = np.where(np.isin(range(5), scored), x[-1], np.nan)
    agreement._begin_sample(group, False, True)
    agreement._score(group)
    assert group.condition.mean_misfit[0] == pytest.approx(reference.misfit(x, scored))


DISAGREEMENTS = {
    "offset": lambda y: y + 0.5,
    "gain": lambda y: 0.6 * y,
    "swap": lambda y: y[::-1],
    "drift": lambda y: y + np.arange(len(y)) / 300,
}


def disagreeing(frame, name, fault="offset"):
    frame.loc[ONSET:, name] = DISAGREEMENTS[fault](frame[name][ONSET:].to_numpy())
    return frame


def first_blamed(found):
    return next(alarm["signals"][0] for alarm in found if alarm["start_row"] >= ONSET)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", DISAGREEMENTS)
def test_a_sensor_that_disagrees_is_blamed_first(fault, seed):
    assert first_blamed(alarms(disagreeing(related(seed), f"s{seed}", fault))) == f"s{seed}"


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
@pytest.mark.parametrize("fault", ["stuck", "holes"])
def test_a_faulty_sensor_that_drops_out_passes_no_blame_to_the_others(fault):
    frame = disagreeing(related(), "s0", "swap")
    if fault == "stuck":
        frame.loc[ONSET:, "s0"] = frame["s0"][ONSET - 1] + 0.7
    else:
        frame.loc[ONSET + 50 :: 7, "s0"] = np.nan
    found = [alarm for alarm in alarms(frame) if alarm["start_row"] >= ONSET]
    assert {name for alarm in found for name in alarm["signals"]} == {"s0"}


def test_many_signals_are_watched_in_groups():
    assert first_blamed(alarms(disagreeing(related(n_signals=67), "s66", "swap"))) == "s66"


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
@pytest.mark.parametrize("odd", ["constant", "duplicate", "holes", "slow", "huge", "tiny"])
def test_odd_signals_neither_raise_alarms_nor_hide_a_disagreement(odd):
    frame = disagreeing(related(), "s0")
    if odd == "holes":
        frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    else:
        slow = frame["s1"].where(frame.index % 50 == 0)
        made = {"constant": 3.0, "duplicate": frame["s1"], "slow": slow}
        frame["odd"] = (made | {"huge": 1e60 * frame["s1"], "tiny": 1e-60 * frame["s1"]})[odd]
    first = alarms(frame, 100_000)[0]
    assert (first["signal"], first["start_row"] >= ONSET) == ("s0", True)


# Patterns.

JOBS = {
    "nightly": {},
    "late or early": {"jitter": 4},
    "on a daily swing": {"swing": 15},
    "a row a minute": {"day": 1440, "length": 30, "jitter": 5},
    "a row in ten seconds": {"day": 8640, "length": 200, "days": 10},
    "a machine's cycle": {"day": 97.3, "length": 30, "days": 20},
    "on weekdays": {"working_days": 5, "days": 39, "learned": 22},
}


def nightly(day=288, length=12, days=12, learned=4, jitter=0, swing=0, working_days=7):
    """Noise, a job of 60 deviations, the day's rows, and the first row with the job learned."""
    rng = np.random.default_rng(0)
    rows = np.arange(int(day * days))
    job = np.zeros(len(rows))
    for k in range(days):
        start = int(day * (k + 0.6)) + rng.integers(-jitter, jitter + 1)
        job[start : start + length] = 60 * (k % 7 < working_days)
    return rng.normal(size=len(rows)) + swing * np.sin(2 * np.pi * rows / day), job, day, learned


@pytest.mark.parametrize("name", JOBS)
def test_a_job_is_normal_hides_no_smaller_fault_and_is_missed(name):
    quiet, job, day, learned = nightly(**JOBS[name])
    days = np.arange(len(job)) / day
    last = round(days[-1]) - 2

    def starts(y):
        found = alarms(pd.DataFrame({"y": y}), max(100 * day, 10_000))
        return [days[a["start_row"]] for a in found if days[a["start_row"]] >= learned]

    assert starts(quiet + job) == []
    fault = 20 * (np.abs(days - last - 0.25) * day < 2)
    assert starts(quiet + job + fault) == [pytest.approx(last + 0.25, abs=0.03)]
    (missed,) = starts(quiet + job * (days // 1 != last))
    assert last + 0.55 < missed < last + 0.8  # A job of a longer cycle may be later.


def test_a_job_in_related_signals_hides_no_disagreement():
    frame = related()
    frame[["s1", "s2"]] += nightly(days=16)[1][: len(frame), None] / 10
    found = [a for a in alarms(disagreeing(frame, "s0")) if a["start_row"] > 5 * 288]
    assert (found[0]["signal"], found[0]["start_row"] >= ONSET) == ("s0", True)


def test_a_step_that_was_accepted_is_not_missed_on_later_days():
    quiet, job, *_ = nightly(days=24)
    quiet[3000:] += 40
    found = alarms(pd.DataFrame({"y": quiet + job}))
    assert [(a["start_row"], a["ended"]) for a in found if a["start_row"] > 1200] == [
        (3000, "accepted")
    ]


# Resumed runs.


def test_any_cut_gives_the_same_state_and_an_alarm_is_not_started_again(tmp_path, caplog):
    frame = disagreeing(related(), "s0")
    frame["s1"] += nightly(days=16)[1][: len(frame)]
    whole = nx.Predictor(list(frame), alarm=10_000)
    last = nx.run(frame, whole).alarms[-1]
    part = nx.Predictor(list(frame), alarm=10_000)
    for rows in (slice(777), slice(777, 4300), slice(4300, None)):
        caplog.clear()
        found = nx.run(io.StringIO(frame[rows].to_csv(index=False, float_format="%.17g")), part)
        part.save(tmp_path / "part.nx")
        part = nx.load(tmp_path / "part.nx")
    assert [(a["number"], a["start_row"]) for a in found.alarms] == [(last["number"], 0)]
    assert not any(message.startswith("Alarm starts") for message in caplog.messages)
    np.testing.assert_equal(part._engine.detector.state(), whole._engine.detector.state())


def test_another_period_keeps_the_peaks_and_moves_the_thresholds():
    def tails(period):
        detector = Detector(np.arange(3), period)
        detector.load_state(Section(learned))
        watched = np.empty((1, 3), WATCHED)
        detector.fill(np.zeros((1, 3)), np.zeros(1, bool), False, np.empty((1, 1)), watched)
        return detector.state()["tails"]

    predictor = nx.Predictor([*"abc"], alarm=1000)
    predictor.run(noise())
    learned = predictor._engine.detector.state()
    short, long = tails(1000), tails(100_000)
    assert_array_equal(long["largest"], learned["tails"]["largest"])
    assert (long["threshold"][:, 0] > short["threshold"][:, 0]).all()
