"""What remembers the learned rows, with no model behind it."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nexting.checkpoint import Section
from nexting.data import repeats
from nexting.data.repeats import LearnedRows, Repeats
from nexting.data.schema import Block, Schema
from nexting.data.stamps import TimeFormat

LONG = 5 * repeats.MOST_MARKS
NOISE = np.random.default_rng(0).normal(size=LONG).round(3)


class Model:
    """Its `learn` returns the numbers of the rows that are new, and notes which start episodes."""

    def __init__(self, has_clock=True, block_rows=10**9, is_live=False, is_log=True):
        self.schema = Schema(time=TimeFormat("t", ("t",)) if has_clock else None, step=1.0)
        self.learned = LearnedRows.new(self.schema)
        self.block_rows = block_rows
        reading = SimpleNamespace(resampler=None)
        self.log = SimpleNamespace(is_live=is_live, reading=reading) if is_log else None
        self.second = np.nan

    def learn(self, values, seconds=None, first=0):
        lines = first + np.arange(len(values))
        seconds = np.asarray(lines if seconds is None else seconds, float)
        if not self.schema.time:
            seconds = seconds * np.nan
        starts = np.abs(np.diff(seconds, prepend=self.second)) > 10
        whole = Block(np.reshape(values, (-1, 1)).astype(float), seconds, starts, {}, lines)
        finder = Repeats(self.learned, self.schema, learn=True, repeat=False, log=self.log)
        firsts = range(0, len(values), self.block_rows)
        blocks = [whole.rows(slice(at, at + self.block_rows)) for at in firsts]
        parts = [part for block in [*blocks, None] for part in finder.split(block)]
        assert np.array_equal(np.concatenate([rows.lines for rows, _ in parts]), lines)
        new = [rows for rows, is_learned in parts if not is_learned]
        self.starts = [line for rows in new for line in rows.lines[rows.starts]]
        self.second = new[-1].seconds[-1] if new else self.second
        state = self.learned.state()
        self.learned = LearnedRows.new(self.schema)
        self.learned.load_state(Section(state))
        return [line for rows in new for line in rows.lines.tolist()]

    def learn_part(self, first, end, values=NOISE):
        return self.learn(values[first:end], first=first)


def numbers(first, end):
    return list(range(first, end))


clocks = pytest.mark.parametrize("has_clock", [True, False])


@clocks
@settings(max_examples=10, deadline=None, derandomize=True)
@given(data=st.data())
def test_overlapping_parts_of_a_long_log_give_each_row_once(has_clock, data):
    model = Model(has_clock, data.draw(st.sampled_from([997, 10**9])))
    ends = data.draw(st.sets(st.integers(12, LONG), min_size=2, max_size=4))
    done = 0
    for end in sorted(ends):
        overlap = data.draw(st.sampled_from([0, 12]) | st.integers(12, LONG))
        assert model.learn_part(max(done - overlap, 0), end) == numbers(done, end)
        assert model.starts == []
        done = end


@clocks
def test_memory_is_bounded_and_still_knows_old_rows(has_clock):
    model = Model(has_clock)
    values = np.random.default_rng(1).normal(size=1_000_000)
    assert len(model.learn(values)) == len(values)
    assert len(model.learned.used_marks) <= repeats.MOST_MARKS
    for first, end in [(0, 1_000_000), (0, 300), (500_001, 500_400), (999_900, 1_000_000)]:
        assert model.learn_part(first, end, values) == []


@clocks
@pytest.mark.parametrize("n_rows", [200, LONG // 3])
def test_logs_may_come_again_in_another_order(has_clock, n_rows):
    model = Model(has_clock)
    parts = [(k * n_rows + 20, (k + 1) * n_rows) for k in (1, 0, 2)]
    assert [model.learn_part(*part) for part in parts] == [numbers(*part) for part in parts]
    assert [model.learn_part(*part) for part in sorted(parts)] == [[], [], []]


def test_a_log_may_reach_further_back_than_the_learned_one():
    model = Model()
    model.learn_part(100, 200)
    assert model.learn_part(0, 300) == numbers(0, 100) + numbers(200, 300)
    assert model.learn_part(0, 300) == []


@clocks
def test_two_logs_can_grow_in_turn(has_clock):
    model = Model(has_clock)
    other = NOISE[::-1]
    for end in range(700, 30_000, 700):
        for values in (NOISE, other):
            assert model.learn_part(0, end, values) == numbers(end - 700, end)


@clocks
def test_a_last_line_that_was_cut_is_learned_whole_and_the_episode_goes_on(has_clock):
    model = Model(has_clock)
    for end in range(5000, LONG, 5000):
        new = model.learn(np.append(NOISE[: end - 1], 77.0))
        assert (new, model.starts) == (numbers(max(end - 5001, 0), end), [])


@pytest.mark.parametrize(("n_rows", "most_again"), [(3000, 1), (LONG, 16)])
def test_a_changed_row_is_new_and_its_neighbours_mostly_are_not(n_rows, most_again):
    model = Model()
    model.learn_part(0, n_rows)
    changed = NOISE[:n_rows].copy()
    changed[1500] = 9
    new = model.learn(changed)
    assert 1500 in new
    assert len(new) <= most_again
    assert model.learn(changed) == []


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("n_levels", [2, 5, 1000])
def test_another_device_or_boot_on_the_same_stamps_is_new(n_levels, is_live):
    model = Model(block_rows=1 if is_live else 700, is_live=is_live)
    for seed in range(3):
        values = np.random.default_rng(seed).integers(n_levels, size=1200)
        values[:100] = values[500:900] = values[-100:] = 0  # They all rest at the same times.
        assert model.learn(values) == numbers(0, 1200)
    assert model.learn(values) == []


@clocks
@pytest.mark.parametrize("period", [1, 7, 100, 5000])
def test_a_periodic_signal_that_goes_on_is_new(has_clock, period):
    values = np.resize(NOISE[:period], 40_000)
    model = Model(has_clock)
    done = 0
    for n_rows in (3 * period // 2, 1, 50, 700, 2 * period, 20_000, 700):
        assert model.learn_part(done, done + n_rows, values) == numbers(done, done + n_rows)
        done += n_rows


@pytest.mark.parametrize("chance", [0.5, 0.02])
def test_short_parts_of_a_signal_of_two_values_are_new_without_a_clock(chance):
    values = np.random.default_rng(2).random(6000) < chance
    model = Model(has_clock=False, is_log=False)
    for first in range(0, 6000, 20):
        assert model.learn_part(first, first + 20, values) == numbers(first, first + 20)
    assert model.learn(values) == []


def test_equal_rows_on_a_coarse_clock_are_new():
    model = Model()
    model.learn([1, 1, 1], [0, 0, 0])
    for row in range(3, 40):
        assert model.learn([1], [row // 5], first=row) == [row]


def test_a_constant_signal_on_a_clock_that_wraps_round_is_new():
    assert Model().learn(np.zeros(1000), np.arange(1000) % 256) == numbers(0, 1000)


def test_a_log_that_repeats_itself_is_learned_once():
    rows = np.array(numbers(0, 500) + numbers(497, 600) + numbers(100, 700))
    new = Model().learn(NOISE[rows], rows)
    assert rows[new].tolist() == numbers(0, 700)


@clocks
def test_a_live_row_that_is_new_never_waits(has_clock):
    model = Model(has_clock, is_live=True)
    values = np.random.default_rng(3).integers(20, size=LONG + 200).astype(float)
    values[0] = 99
    model.learn(values[:LONG])
    finder = Repeats(model.learned, model.schema, learn=True, repeat=False, log=model.log)
    for row, value in enumerate(values[LONG:]):  # After a reboot, if there is a clock.
        second = row if has_clock else np.nan
        block = Block(np.array([[value]]), np.array([second], float), np.array([row == 0]), {}, [1])
        assert [is_learned for _, is_learned in finder.split(block)] == [False]
