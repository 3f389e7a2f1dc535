import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from nexting import checkpoint, migrations
from nexting.data.channels import Channel, check_overlap, in_time_order, merge
from nexting.data.resampling import MAX_ROWS, Resampler, Samples, Ticks, check_row_count
from tests.reference import resampling as reference

seeds = st.integers(0, 2**32)
origins = st.sampled_from([0, 123_456, 1_700_000_000_123_456])  # microseconds


def joined(pieces):
    return Ticks(*map(np.concatenate, zip(*pieces, strict=True)))


def one_column(seconds, values=None, column=0):
    values = np.arange(len(seconds)) if values is None else values
    return Samples(np.array(seconds, float), np.array(values, float)[:, None], np.array([column]))


def resampled(seconds, rate, **options):
    resampler = Resampler(rate, 1, **options)
    return joined([*resampler.add(one_column(seconds)), *resampler.finish()])


def random_channels(random, origin):
    """Channels stamped in whole milliseconds, so that many samples are exactly on a tick."""
    channels = []
    for _ in range(random.integers(1, 5)):
        step = random.choice([2, 10, 40])
        stamps = origin + 1000 * np.cumsum(random.integers(0, 2 * step, 2000 // step))
        stamps = stamps[stamps < origin + 1_200_000]  # All end together, so none is too old.
        values = random.normal(size=len(stamps))
        channels.append((stamps, values))
    return channels


def as_table(channels):
    stamps = np.concatenate([stamps for stamps, _ in channels])
    columns = np.concatenate([np.full(len(s), n) for n, (s, _) in enumerate(channels)])
    values = np.full((len(stamps), len(channels)), np.nan)
    values[np.arange(len(stamps)), columns] = np.concatenate([v for _, v in channels])
    order = np.argsort(stamps, kind="stable")
    return Samples(stamps[order] / 1e6, values[order], np.arange(len(channels)), is_sparse=True)


def split(samples, random):
    cuts = np.sort(random.integers(0, len(samples.seconds) + 1, random.integers(0, 8)))
    return [samples.rows(rows) for rows in np.split(np.arange(len(samples.seconds)), cuts)]


def merged(*groups):
    return merge([in_time_order(chunks, Channel("x")) for chunks in groups])


def resumed(resampler, path):
    checkpoint.write(path, "Resampler", resampler.state())
    fresh = Resampler(resampler.rate, resampler.n_columns)
    with checkpoint.reading(path) as (_, _, state):
        fresh.load_state(checkpoint.Section(state))
    return fresh


@given(seeds, origins, st.sampled_from([10, 25, 100]), st.booleans())
def test_rows_equal_merge_asof_for_any_split_and_across_resumes(tmp_path, seed, origin, ms, apart):
    random = np.random.default_rng(seed)
    channels = random_channels(random, origin)
    if apart:
        sources = [one_column(s / 1e6, v, n) for n, (s, v) in enumerate(channels)]
        batches = merged(*(split(source, random) for source in sources))
    else:
        batches = [[part] for part in split(as_table(channels), random)]
    resampler = Resampler(1000 / ms, len(channels))
    pieces = []
    for batch in batches:
        pieces += resampler.add(*batch)
        if random.random() < 0.3:
            resampler = resumed(resampler, tmp_path / "state")
    ticks = joined([*pieces, *resampler.finish()])
    stamps, rows = reference.resample(channels, 1000 * ms)
    is_old = np.isnan(ticks.values) & ~np.isnan(rows)  # Random steps may look even for a while.
    assert is_old.mean() < 0.01
    np.testing.assert_array_equal(ticks.values[~is_old], rows[~is_old])
    np.testing.assert_allclose(ticks.seconds, stamps / 1e6, rtol=0, atol=1e-6)
    assert not ticks.starts.any()
    assert resampler.late == 0


@given(seeds)
def test_later_samples_change_no_row_even_with_gaps_and_resets(tmp_path, seed):
    random = np.random.default_rng(seed)
    steps = random.choice([0, 0.01, 0.3, -0.01, 50, -50], 200, p=[0.1, 0.7, 0.1, 0.04, 0.03, 0.03])
    samples = one_column(np.cumsum(steps))
    whole = joined(Resampler(20, 1).add(samples))
    resampler = Resampler(20, 1)
    pieces = []
    latest = -np.inf
    for part in split(samples, random):
        if (part.seconds[:1] > latest).any():  # A log that begins earlier is taken to overlap.
            resampler = resumed(resampler, tmp_path / "state")
        pieces += resampler.add(part)
        latest = part.seconds.max(initial=latest)
    for expected, actual in zip(whole, joined(pieces), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_a_sample_one_microsecond_after_a_tick_waits_for_the_next():
    stamps = 1_700_000_000_000_000 + np.array([0, 10_001, 20_000, 30_000])
    assert resampled(stamps / 1e6, 100).values[:, 0].tolist() == [0, 0, 2, 3]


def test_no_rows_are_made_inside_a_long_gap():
    ticks = resampled([0, 1, 2, 50.5, 51.5, 52.5], 1)
    assert ticks.seconds.tolist() == [0, 1, 2, 51, 52]
    assert ticks.values[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert ticks.starts.tolist() == [False, False, False, True, False]


@pytest.mark.parametrize(
    "seconds",
    [
        pytest.param(np.arange(20.0), id="slow"),
        pytest.param(np.arange(400) // 20 * 0.2 + np.arange(400) % 20 * 1e-3, id="packets"),
        pytest.param(np.arange(60) // 20 * 30 + np.arange(60) % 20 * 1e-5, id="slow packets"),
        pytest.param(np.arange(400) // 50, id="coarse clock"),
    ],
)
def test_a_usual_pause_is_filled_at_any_rate(seconds):
    ticks = resampled(seconds, 100)
    assert len(ticks.seconds) == int(seconds[-1] * 100) + 1
    assert not ticks.starts.any()


def test_series_that_are_polled_in_turn_have_no_gap():
    stamps = [1_000_000 * (60 * np.arange(5) + turn) for turn in range(4)]
    ticks = joined(Resampler(1, 4).add(as_table([(s, np.ones(5)) for s in stamps])))
    assert ticks.seconds.tolist() == list(range(243))


def test_a_log_that_becomes_slower_is_filled_again():
    ticks = resampled([*np.arange(100) / 10, 20, 30, 40, 50], 10)
    assert ticks.seconds[ticks.starts].tolist() == [20, 30]
    assert (ticks.seconds >= 30).sum() == 201


def test_time_that_runs_back_opens_an_episode_with_no_held_values():
    resampler = Resampler(1, 2)
    pieces = [
        *resampler.add(one_column([0, 1, 2, 3]), one_column([0], [7], column=1)),
        *resampler.add(one_column([0.5, 1.5])),
        *resampler.finish(),
    ]
    ticks = joined(pieces)
    assert ticks.seconds.tolist() == [0, 1, 2, 3, 0.5, 1.5]
    assert np.flatnonzero(ticks.starts).tolist() == [4]
    np.testing.assert_array_equal(ticks.values[:, 1], [7, 7, 7, 7, np.nan, np.nan])


def test_a_given_start_opens_an_episode():
    starts = np.array([False, False, True, False])
    ticks = joined(Resampler(1, 1).add(one_column([0, 1, 1.5, 3]), starts=starts))
    assert ticks.seconds.tolist() == [0, 1, 1.5, 2.5]
    assert ticks.starts.tolist() == [False, False, True, False]


def test_a_late_sample_counts_for_the_next_row():
    resampler = Resampler(1, 2)
    parts = [one_column([0, 1, 2.1]), one_column([1.9], [7], column=1), one_column([3.1])]
    ticks = joined([piece for part in parts for piece in resampler.add(part)])
    np.testing.assert_array_equal(ticks.values[:, 1], [np.nan, np.nan, np.nan, 7])
    assert resampler.late == 1


def test_rows_come_in_bounded_pieces():
    sizes = [len(ticks.seconds) for ticks in Resampler(1e6, 1).add(one_column([0, 1, 2]))]
    assert sum(sizes) == 2_000_000
    assert max(sizes) < 1_000_000


def test_too_many_rows_are_refused_before_they_are_made():
    with pytest.raises(nx.InputError, match=f"limit of {MAX_ROWS:,} rows.*--resample"):
        list(Resampler(1e6, 1).add(one_column([0, 2, 100.1])))
    with pytest.raises(nx.InputError, match="limit"):
        check_row_count(MAX_ROWS + 1, 1e6)


def test_a_state_of_another_rate_is_refused():
    resampler = Resampler(10, 1)
    list(resampler.add(one_column([0, 1, 2])))
    with pytest.raises(nx.InputError, match="not those of 1000 Hz"):
        Resampler(1000, 1).load_state(checkpoint.Section(resampler.state()))


def test_merging_reads_only_as_far_as_it_must():
    def endless(column, step):
        for chunk in itertools.count():
            yield one_column(step * (10 * chunk + np.arange(10)), column=column)

    batches = list(itertools.islice(merged(endless(0, 0.01), endless(1, 1.0)), 5))
    assert max(len(part.seconds) for batch in batches for part in batch) < 3000


def test_sources_that_are_reset_together_stay_together():
    seconds = [0, 1, 2, 3, 4, 0, 1, 2, 3, 4]
    resampler = Resampler(1, 2)
    batches = merged([one_column(seconds)], [one_column(seconds, column=1)])
    ticks = joined([*(t for batch in batches for t in resampler.add(*batch)), *resampler.finish()])
    assert ticks.values.tolist() == [[row, row] for row in range(10)]
    assert np.flatnonzero(ticks.starts).tolist() == [5]


def test_clocks_that_do_not_overlap_are_refused():
    later = Channel("", 1, first=1000, last=1002)
    told = r"do not overlap: 'a' ends at 2.000 s, and 'b' begins at 1,000.000 s"
    with pytest.raises(nx.InputError, match=told):
        check_overlap({"a": [Channel("", 1, first=0, last=2)], "b": [later]})


def test_a_state_of_format_2_goes_on_with_its_ticks_and_held_values():
    old = {"clock": np.array([0.5, 3, 3.5, 1, 2, 0.5, 0, 0, 0]), "held": np.array([3.0, 7])}
    resampler = Resampler(1, 2)
    state = migrations._resampler_to_format_3(old | {"stamps": np.array([3.5, 0.5])})
    resampler.load_state(checkpoint.Section(state))
    ticks = joined(resampler.add(one_column([4.4, 5.6], [4, 5])))
    assert ticks.seconds.tolist() == [3.5, 4.5, 5.5]
    assert ticks.values.tolist() == [[3, 7], [4, 7], [4, 7]]
