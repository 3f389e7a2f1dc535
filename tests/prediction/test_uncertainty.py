"""Intervals and chances: their parts against references, and what they promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm

import nexting as nx
from nexting.features.changes import Changes
from nexting.prediction import labels, online
from nexting.prediction.intervals import Intervals
from nexting.prediction.models.interface import Forecast
from nexting.prediction.possible_values import PossibleValues
from nexting.prediction.targets import DiscountedMean, LimitChance, ValueAhead
from nexting.state import records
from tests.prediction.signals import smooth
from tests.reference import uncertainty as reference

LEARNERS = pytest.mark.parametrize("learner", ["fast", "full"])
KINDS = {"value": (ValueAhead, "y"), "peak": (LimitChance, "y>0"), "mean": (DiscountedMean, "y")}
FIRST_PLACES = records(1, place=int, signal=int, source=int)


def asked(kind, rows):
    prediction, about = KINDS[kind]
    return [prediction.asked([about], [str(rows)])[0].at_rate(None)]


def deltas_of(y):
    return Changes(1)(y[:, None].copy(), np.arange(len(y)) == 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 7, 90])
def test_labels(kind, rows):
    rng = np.random.default_rng(rows)
    y = np.append(0.0, np.where(rng.random(900) < 0.2, np.nan, rng.normal(size=900)))
    deltas = deltas_of(y)
    changes = rng.normal(size=(len(y), 1))
    predicted = (deltas.held + changes)[:, 0]
    spec = labels.label_specs(asked(kind, rows), FIRST_PLACES).view(np.recarray)[0]
    queue = np.zeros(1, labels.WAITING).view(np.recarray)[0]
    waiting, n_checked = {}, 0
    for t in range(len(y)):
        feedback = labels.follow_labels(queue, spec, deltas, t, deltas.held[t, 0], predicted[t])
        if feedback.due != online.NO_SLOT:
            row = waiting[feedback.due]
            assert t - row == spec.delay
            expected = reference.label(kind, y, predicted, row, spec.delay, spec.gamma)
            assert feedback.label == pytest.approx(expected)
            n_checked += 1
        waiting[feedback.taken] = t
    assert n_checked > 0.7 * spec.density * (len(y) - spec.delay)


def test_the_bounds_track_their_quantiles():
    y = np.random.default_rng(0).standard_t(4, 500)
    changes = -0.9 * y[:, None]
    intervals = Intervals(asked("value", 1), FIRST_PLACES, 0.8, 0)
    _, ranges = PossibleValues(1, [0])(y[:, None].copy(), np.arange(500) == 0)
    low, high = np.empty((2, 500, 1))
    deltas, scales = deltas_of(y), []
    for t in range(500):
        row = slice(t, t + 1)
        part = deltas._make(array[row] for array in deltas)
        intervals.fill(part, ranges[row], Forecast.of(changes[row]), True, low[row], high[row])
        scales.append(intervals.state["given"]["scale"][0, t % online.N_SLOTS])
    predicted = y + changes[:, 0]
    q = reference.tracked_quantiles(y, predicted, np.array(scales), 0.8)
    assert_allclose(low[:, 0], predicted - q[:, 0] * scales)
    assert_allclose(high[:, 0], predicted + q[:, 1] * scales)


@LEARNERS
def test_an_interval_follows_noise_that_changes_tenfold_and_keeps_its_coverage(learner):
    size = 10 ** (np.sin(np.arange(12_000) / 300) / 2)
    y = lfilter([1], [1, -0.9], size * np.random.default_rng(0).normal(size=12_000))
    result = nx.Predictor("y", ahead=5, interval=0.9, learner=learner).run(pd.DataFrame({"y": y}))
    low, high = result["y+5:low"], result["y+5:high"]
    held = pd.Series(y).shift(-5).between(low, high)
    late = np.arange(12_000) > 4000
    calm, wild = late & (size < 0.5), late & (size > 2)
    assert 0.85 < held[calm].mean() < 0.95
    assert 0.85 < held[wild].mean() < 0.95
    true_widths = 2 * norm.ppf(0.95) * size * np.sqrt((0.81 ** np.arange(5)).sum())
    assert 0.85 < ((high - low) / true_widths)[late].median() < 1.2
    assert (high - low)[wild].mean() > 5 * (high - low)[calm].mean()


@LEARNERS
@pytest.mark.parametrize("sign", [1, -1])
def test_a_chance_is_close_to_the_true_one(learner, sign):
    y = smooth(np.random.default_rng(1).normal(size=12_000), kept=0.9)
    limit = "y>1" if sign > 0 else "y<-1"
    result = nx.Predictor("y", ahead=1, limits=limit, learner=learner).run(pd.DataFrame({"y": y}))
    chances = result[f"{limit} within 1"]
    true_chances = norm.sf(1, 0.9 * sign * y, np.sqrt(1 - 0.81))
    assert chances.between(0, 1).all()
    assert np.abs(chances - true_chances)[4000:].mean() < 0.02


def test_a_chance_is_about_any_row_and_not_only_the_last():
    y = 1.0 * (np.arange(6000) % 40 == 0)
    chances = nx.Predictor("y", ahead=10, limits="y>0.5").run(pd.DataFrame({"y": y})).iloc[:, 1]
    by_phase = chances[4000:].groupby(np.arange(4000, 6000) % 40).mean()
    assert by_phase[32:].min() > 0.7
    assert by_phase[2:27].max() < 0.3


@LEARNERS
@pytest.mark.parametrize("kind", ["constant", "huge", "tiny", "mostly missing", "stuck", "spike"])
def test_odd_signals_give_finite_outputs_in_order(learner, kind):
    rng = np.random.default_rng(0)
    y = smooth(rng.normal(size=2000))
    y = {
        "constant": np.full(2000, 3.0),
        "huge": 1e95 * y,
        "tiny": 1e-300 * y,
        "mostly missing": np.where(np.arange(2000) % 50 == 0, y, np.nan),
        "stuck": np.where(np.arange(2000) < 700, y, 1.0),
        "spike": np.where(np.arange(2000) == 700, 1e30, y),
    }[kind]
    asked = {"ahead": 5, "interval": 0.9, "limits": "y>0", "alarm": 500, "surprise": True}
    result = nx.Predictor("y", 10, learner=learner, **asked).run(pd.DataFrame({"y": y}))
    assert np.isfinite(result.to_numpy()).all()
    assert result["y>0 within 5"].between(0, 1).all()
    for name in ("y@10", "y+5"):
        assert result[name].between(result[f"{name}:low"], result[f"{name}:high"]).all()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ahead": 3, "interval": 90}, "interval is 90; it must be between 0 and 1"),
        ({"ahead": 3, "interval": 0}, "interval is 0"),
        ({"ahead": 3, "limits": "y=3"}, "limit 'y=3'"),
        ({"ahead": 3, "limits": "y>__import__('os').getpid()"}, "limit"),
        ({"ahead": 3, "limits": "z>3"}, "'z'"),
        ({"horizons": 3, "limits": "y>3"}, "needs ahead"),
        ({"ahead": "1ms", "rate": 40}, "1ms"),
        ({"alarm": "1ms", "rate": 40}, "1ms"),
    ],
)
def test_bad_input_is_refused_by_name(asked, message):
    with pytest.raises(nx.InputError, match=message):
        nx.Predictor("y", **asked).step({"y": 1.0})


def test_an_interval_stays_near_the_signals_range_when_a_quiet_signal_wakes():
    rows = np.arange(1000)
    y = 1e-3 * np.random.default_rng(0).normal(size=1000) + (rows > 250) * np.sin(rows / 12)
    result = nx.Predictor("y", 20, interval=0.9).run(pd.DataFrame({"y": y}))
    assert result.abs().to_numpy().max() < 6


@LEARNERS
@pytest.mark.parametrize("change", ["louder", "quieter", "faster"])
def test_a_frozen_interval_keeps_its_coverage_on_a_changed_stream(learner, change):
    rows = np.arange(3000)
    noise = np.random.default_rng(0).normal(size=(2, 3000))
    before = np.sin(rows / 8) + 0.05 * noise[0]
    later = np.sin(rows / (3 if change == "faster" else 8)) + 0.05 * noise[1]
    later *= {"louder": 100, "quieter": 0.1, "faster": 1}[change]
    predictor = nx.Predictor("y", ahead=10, interval=0.9, learner=learner)
    predictor.run(pd.DataFrame({"y": before}))
    result = predictor.run(pd.DataFrame({"y": later}), learn=False)
    held = pd.Series(later).shift(-10).between(result["y+10:low"], result["y+10:high"])
    assert 0.85 < held[:-10].mean() < 0.95
