import numpy as np
import pytest

from nexting.prediction.history import MAX_BINS, N_MOMENTS, Bins, CloseUp, Moments, TimeLabels
from nexting.prediction.scores import Score
from nexting.reports import summary


def in_blocks(array, seed=0):
    cuts = np.random.default_rng(seed).choice(np.arange(1, len(array)), 40, replace=False)
    return np.split(array, np.sort(cuts))


def test_bins_keep_every_peak_and_mean_in_bounded_room():
    values = np.random.default_rng(0).standard_cauchy((300_000, 2))
    values[::7, 1] = np.nan
    bins = Bins(2)
    sums = Bins(2, extremes=False)
    for block in in_blocks(values):
        bins.add(block)
        sums.add(block)
    assert len(bins.starts) <= MAX_BINS
    starts, low, high = bins.envelope(30)
    stretches = values.reshape(30, -1, 2)
    assert np.array_equal(starts, np.arange(30) * 10_000)
    assert np.array_equal(low, np.nanmin(stretches, axis=1))
    assert np.array_equal(high, np.nanmax(stretches, axis=1))
    assert np.allclose(sums.means(30)[1], np.nanmean(stretches, axis=1))


def test_time_labels_mark_the_start_of_each_bin():
    times = TimeLabels()
    for block in in_blocks(np.arange(123_456)):
        times.add(block, block)
    assert times.labels == {row: str(row) for row in range(0, 123_456, 100)}


def test_moments_are_the_highest_peaks_one_for_each_event():
    surprise = np.random.default_rng(0).random((20_000, 2))
    rows = np.random.default_rng(1).permutation(19) * 1000 + 500
    for rank, row in enumerate(rows):
        surprise[row - 3 : row + 4, rank % 2] = 100 - rank - np.abs(np.arange(-3, 4)) / 10
    moments = Moments(apart=50)
    for block in np.split(np.arange(20_000), np.sort(rows)):  # Each event straddles two blocks.
        moments.add(surprise[block], block, block)
    found = [(m.row, m.stamp, m.prediction) for m in moments.peaks[:N_MOMENTS]]
    assert found == [(row, str(row), rank % 2) for rank, row in enumerate(rows[:N_MOMENTS])]


def test_the_close_up_is_where_the_signal_moved_however_the_rows_came():
    values = np.column_stack([np.arange(5000.0), np.full(5000, 0.01)])
    values[2400:2600, 1] = 1
    close_up = CloseUp(horizon=10)
    for block in in_blocks(values):
        close_up.add(block)
    assert close_up.first_row == 2400
    assert np.array_equal(close_up.values, values[2400:2600])


def beside(rule, error, its_error):
    return Score(9, error, 100.0, baseline=rule, baseline_mae=its_error)


@pytest.mark.parametrize(
    ("score", "verdict"),
    [
        (beside("persistence", 0.5, 1.0), "beats persistence"),
        (beside("running mean", 0.995, 1.0), "hardly differs from the running mean"),
        (beside("running mean", 1.0, 1.0), "does not beat the running mean"),
        (beside("persistence", 0.0, 0.0), "does not beat persistence, which made no error"),
        (Score(0, None, None), "too short to score"),
    ],
)
def test_the_verdict_claims_no_more_than_the_score_shows(score, verdict):
    assert summary.verdict(score) == verdict
    assert summary.wins(score) == verdict.startswith("beats")
