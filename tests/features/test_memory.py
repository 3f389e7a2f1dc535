"""Changes, memory features and scaling: all that is worked out from a signal's past."""

import numpy as np
import pytest

from nexting.features.changes import Changes
from nexting.features.memory import Memory, scaled_levels, scalings
from tests.reference.streams import memory_feature

nan = np.nan


def deltas_of(values, starts=(0,)):
    column = np.array(values, float)[:, None]
    return Changes(1)(column, np.isin(np.arange(len(column)), starts))


def test_missing_values_are_held_and_no_change_crosses_an_episode():
    deltas = deltas_of([nan, 0, 1, 2, 3, 4, nan, 6, 7, 9, 10], starts=(0, 9))
    np.testing.assert_array_equal(deltas.held[:, 0], [nan, 0, 1, 2, 3, 4, 4, 6, 7, 9, 10])
    assert deltas.change[5:, 0].tolist() == [1, 0, 2, 1, 0, 1]
    assert deltas.valid[5:, 0].tolist() == [True, False, False, True, False, True]


@pytest.mark.parametrize("spike", [12, 1e12])
def test_a_spike_and_its_way_back_are_set_aside_and_cancel(spike):
    deltas = deltas_of([0, 1, 0, 1, 0, spike, 0, 1])
    assert deltas.change[4:, 0].tolist() == [-1, 0, 0, 1]
    assert 1 < deltas.jump[5, 0] == -deltas.jump[6, 0] < 3


def test_jumps_that_keep_coming_are_let_in():
    deltas = deltas_of([0, 1, 0, 1, *[1000, 0] * 10])
    assert not deltas.valid[4:10].any()
    assert deltas.valid[-8:].all()


def test_a_signal_is_calm_from_three_unheard_of_small_changes_until_it_moves_again():
    signal = np.random.default_rng(0).normal(size=900)
    signal[400:600] /= 1000
    signal[700:800] = signal[700]  # Standing still is no sign of another scale.
    deltas = deltas_of(signal)
    assert np.flatnonzero(deltas.restarts).tolist() == [0, 403]
    assert np.flatnonzero(deltas.calm)[[0, -1]].tolist() == pytest.approx([403, 600], abs=2)


@pytest.mark.parametrize("length", [1, 2.5, 100])
def test_a_memory_feature_is_the_scaled_distance_from_an_average(length):
    signal = np.random.default_rng(0).standard_t(2, 400).cumsum()
    starts = np.arange(400) % 250 == 0
    changes = np.where(starts, 0, np.diff(signal, prepend=0))[:, None]
    ours = Memory.of([0], [length]).features(changes, starts[:, None].copy(), True)[:, 0]
    np.testing.assert_allclose(ours, memory_feature(signal, starts, length), atol=1e-8)


def test_scaling_comes_to_the_signals_mean_and_spread():
    signal = 50 + 3 * np.random.default_rng(0).normal(size=5000)
    scaled = scaled_levels(scalings([None]), deltas_of(signal), True)[:, 0]
    expected = np.clip((signal - signal.mean()) / signal.std() / 2.43, -1, 1)
    up = np.sign(scaled @ expected)
    np.testing.assert_allclose(up * scaled[4000:], expected[4000:], atol=0.03)


def test_a_fixed_range_maps_to_the_ends_and_clips():
    scaled = scaled_levels(scalings([(10, 20)]), deltas_of([nan, 10, 15, 17.5, 99]), True)
    np.testing.assert_allclose(scaled[:, 0], [0, -1, 0, 0.5, 1])
