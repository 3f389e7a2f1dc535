import numpy as np
import pytest

from nexting.data.time import longest_step, measure_rate, measure_timing

ROWS = np.arange(1000)


def gaps(seconds):
    return int((np.abs(np.diff(seconds)) > longest_step(measure_timing(seconds).step)).sum())


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize("rate", [1 / 3600, 1, 30, 40, 256, 1000])
@pytest.mark.parametrize("pause", [0, 3, 50, 2000, -2000])
def test_even_stamps_give_the_exact_rate_whatever_their_pauses(origin, rate, pause):
    seconds = origin + (ROWS + pause * (ROWS // 200)) / rate
    assert measure_rate(seconds) == rate
    assert gaps(seconds) == (4 if abs(pause) > 10 else 0)


@pytest.mark.parametrize("size", [2, 4, 20, 100])
@pytest.mark.parametrize("inner_step", [0, 1e-5])
def test_packets_do_not_move_the_rate_and_are_not_gaps(size, inner_step):
    seconds = ROWS // size * size / 125 + ROWS % size * inner_step
    assert measure_rate(seconds) == pytest.approx(125, rel=0.002)
    assert gaps(seconds) == 0
    seconds[600:] += 60
    assert measure_rate(seconds) == pytest.approx(125, rel=0.004)
    assert gaps(seconds) == 1


def test_packets_of_uneven_size_and_spacing():
    random = np.random.default_rng(0)
    arrivals = np.cumsum(random.uniform(0.01, 0.09, 200))
    seconds = arrivals[np.searchsorted(arrivals, ROWS / 250)] + ROWS * 1e-7
    assert measure_rate(seconds) == pytest.approx(250, rel=0.01)
    assert gaps(seconds) == 0


def test_short_trials_far_apart_are_not_packets():
    seconds = ROWS // 30 * 60 + ROWS % 30 / 100
    assert measure_rate(seconds) == 100
    assert gaps(seconds) == 33


@pytest.mark.parametrize("rate", [30, 256, 512, 1500, 4000])
def test_rounding_to_milliseconds_does_not_move_the_rate(rate):
    assert measure_rate(np.round(np.arange(5000) / rate, 3)) == pytest.approx(rate, rel=0.001)


def test_mixed_steps_give_rows_over_time():
    assert measure_rate(np.cumsum(np.tile([8, 12, 12], 333)) / 1000) == pytest.approx(93.75, 1e-3)


def test_jitter_and_swapped_rows_leave_a_round_rate():
    seconds = ROWS / 100 + np.random.default_rng(0).normal(0, 0.004, 1000)
    assert measure_rate(seconds) == 100


@pytest.mark.parametrize(
    ("seconds", "rate"),
    [
        ([0, 0.25], 4),
        ([0, 1, 1, 2], 1),
        ([0, 1, 2, 50, 51], 1),
        ([0, 1, np.nan, 3, 4], 1),
        ([0, 1, 2, 3] * 20, 1),
        ([], None),
        ([5], None),
        ([5, 5, 5], None),
        ([3, 2, 1], None),
        ([0, 1e300], None),
        ([np.inf, np.inf, np.nan], None),
    ],
)
def test_few_or_unusable_stamps(seconds, rate):
    assert measure_rate(np.array(seconds, float)) == rate
