"""From rows to what the experts learn from: levels, ticks, features and labels.

A *band* is some predictions of one target that look about equally far. They share everything here
but their labels. A *tick* is the mean of `stride` rows. With a long horizon a band learns from
ticks, so its memory and its time for a row do not grow with the horizon.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import helper, kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.state import ANY_FLOAT, Records, between, record_type, records, scratch
from nexting.vectors import (
    DOUBLE_LANES,
    SINGLE_LINE,
    Singles,
    filled_line,
    load_line,
    padded,
    store,
)

MAX_HORIZON_TICKS = 128
MAX_AHEAD_TICKS = 256  # A single value varies faster than a mean, so it needs finer ticks.
_LABEL_HORIZONS = 3  # A mean's label waits until all but exp(−3) of its weight has arrived.
_LONG_LABEL_HORIZONS = 5  # With ticks of several rows. Such logs are long, so labels can wait.
MAX_DELAY = _LONG_LABEL_HORIZONS * MAX_HORIZON_TICKS

EXPERTS = (
    "fast",
    "persistence",
    "neural network",
    "light ridge",
    "heavy ridge",
    "short neighbours",
    "medium neighbours",
    "long neighbours",
    "seasonal change",
    "seasonal level",
    "shifted seasonal level",
)
"""The columns of `Ticks.experts`. There is room for 16."""

FAST = EXPERTS.index("fast")
PERSISTENCE = EXPERTS.index("persistence")
N_EARLY_EXPERTS = 4

# A row of features is: the constant 1, the target's past, each input's past, each known signal's
# past and coming values, and then a block for each prediction. A block holds what the searches
# found for that prediction, and then the known signals' values at its time.
TARGET_FEATURES = 31
FIRST_INPUT = 1 + TARGET_FEATURES
SEARCH_FEATURES = 15
_INPUT_FEATURES = 64  # shared equally among the inputs
_KNOWN_FEATURES = 64  # of the past and of the coming rows, each shared among the known signals
_FEWEST_KNOWN_FEATURES = 3  # of one signal
_MOST_KNOWN_FEATURES = 24
_MOST_KNOWN_IN_BLOCK = 16
_REACH = 5  # horizons
_LEAST_REACH = 64  # ticks


def stride_of(rows: float, is_mean: bool) -> int:
    """The rows in a tick, for a prediction that looks so many rows ahead."""
    return math.ceil(rows / (MAX_HORIZON_TICKS if is_mean else MAX_AHEAD_TICKS))


def rows_to_know(rows: float, is_mean: bool) -> int:
    """How many coming rows of the known signals a prediction uses."""
    return math.ceil(_LABEL_HORIZONS * (rows - 1) + 1 if is_mean else rows)


class Band(NamedTuple):
    """The settings of a band.

    Attributes:
        horizon: In ticks: the geometric mean of the shortest and the longest.
        delay: The ticks after which all of a tick's labels are known.
        least_delay: The ticks after which the first of them is known.
        per_input: The number of features of each selected input.
        per_known: The same for each known signal's past, and again for its coming values.
        n_shared: The number of features before the predictions' blocks.
        n_in_block: The number of features in each block.
        block: The number of columns of each block. It leaves one for a label.
        predictions: For each one: its `column` in the forecast, its `horizon` and its own `delay`
            in ticks, its length in `rows`, and `gamma`, the discount of a tick.
        known: The known signals.
    """

    target: int
    is_mean: bool
    stride: int
    horizon: float
    delay: int
    least_delay: int
    per_input: int
    per_known: int
    n_shared: int
    n_in_block: int
    block: int
    predictions: Records
    known: Ints

    @classmethod
    def of(
        cls,
        target: int,
        is_mean: bool,
        lengths: dict[int, float],
        n_inputs: int = 0,
        known: Sequence[int] = (),
    ) -> Self:
        """`lengths` has each prediction's length in rows, by its column. They have one stride."""
        rows = np.array([*lengths.values()], float)
        stride = stride_of(rows.max(), is_mean)
        fields = {"horizon": float, "rows": float, "gamma": float}
        predictions = records(len(rows), column=np.int64, delay=np.int64, **fields)
        predictions["column"] = [*lengths]
        predictions["rows"] = rows
        predictions["horizon"] = rows / stride
        predictions["gamma"] = gammas = [(1 - 1 / length) ** stride for length in rows.tolist()]
        if is_mean:
            horizons = _LABEL_HORIZONS if stride == 1 else _LONG_LABEL_HORIZONS
            predictions["delay"] = [math.ceil(-horizons / math.log(g)) if g else 1 for g in gammas]
        else:  # A tick's mean is half a stride old when it ends, and then serves for a stride.
            predictions["delay"] = np.round((rows + stride - 1) / stride)

        per_input = _INPUT_FEATURES // max(n_inputs, 1)
        per_known = _KNOWN_FEATURES // max(len(known), 1)
        per_known = min(max(per_known, _FEWEST_KNOWN_FEATURES), _MOST_KNOWN_FEATURES)
        n_in_block = SEARCH_FEATURES + min(len(known), _MOST_KNOWN_IN_BLOCK)
        return cls(
            target=target,
            is_mean=is_mean,
            stride=stride,
            horizon=math.sqrt(rows.min() * rows.max()) / stride,
            delay=int(predictions["delay"].max()),
            least_delay=int(predictions["delay"].min()),
            per_input=per_input,
            per_known=per_known,
            n_shared=padded(FIRST_INPUT + per_input * n_inputs + 2 * per_known * len(known)),
            n_in_block=n_in_block,
            block=padded(n_in_block + 1, DOUBLE_LANES),
            predictions=predictions,
            known=np.array(known, np.int64),
        )

    @property
    def width(self) -> int:
        """The number of columns in a row of features."""
        return self.n_shared + self.block * len(self.predictions)


TICK = record_type(
    due=bool,  # A tick ends on this row. The experts work only on such rows.
    start=bool,  # It is the first tick of an episode.
    observed=bool,  # The target had a value and a unit in it.
    calm=bool,  # As in `Deltas`. It is set on every row.
    complete=bool,  # The known signals' coming values were all given.
    labelled=bool,  # The example has a label.
    replaced=np.int64,  # The column of `means` that now holds another input, or 0.
    place=np.int64,  # The tick's place in a ring of `delay` ticks. It is set while learning.
    level=float,  # The target's mean level.
    age=float,  # The ticks so far, in horizons, or infinity once the early searches have ended.
    match=float,  # How far their match is trusted.
    unit=float,  # The target's unit. It is set on every row.
)


class Ticks(NamedTuple):
    """A block of rows, as a band's parts pass it on. The first axis of each array is the row.

    Attributes:
        rows: A `TICK` for each row.
        means: The mean level of the target, of each selected input and of each known signal.
        features: See `FIRST_INPUT`.
        labels: `[row, prediction]`: the label of the tick that ended the prediction's own `delay`
            ticks ago, or NaN if it has none.
        examples: The features of the tick that ended the band's `delay` ticks ago.
        example_labels: Its labels.
        experts: `[row, prediction, expert]`: how far each says that the level will move from the
            last tick's. `fast` and persistence speak on every row, and the others once a tick.
        early: The same for the experts of `early.py`.
    """

    rows: Records
    means: Floats
    features: Singles
    labels: Floats
    examples: Singles
    example_labels: Floats
    experts: Floats
    early: Floats

    @classmethod
    def empty(cls, n_rows: int, band: Band, n_signals: int) -> Self:
        """Arrays of the right shapes, not yet filled."""
        return cls(
            rows=np.empty(n_rows, TICK),
            means=np.empty((n_rows, n_signals)),
            features=np.empty((n_rows, band.width), np.float32),
            labels=np.empty((n_rows, len(band.predictions))),
            examples=np.empty((n_rows, band.width), np.float32),
            example_labels=np.empty((n_rows, len(band.predictions))),
            experts=np.empty((n_rows, len(band.predictions), DOUBLE_LANES)),
            early=np.empty((n_rows, len(band.predictions), N_EARLY_EXPERTS)),
        )


# Levels: each signal without its units, its offset and its spikes.
#
# The level of a value y is z = z₀ + (y − y₀)/u. The unit u is the smallest of the signal's first
# three changes, with its sign, and (y₀, z₀) is the anchor. Until then the level is 0.
#
# A step is an outlier if `Changes` set it aside, and it also leads far outside the range of all
# earlier levels. The anchor then moves, so that the level stays where it was. If the signal comes
# back, the earlier anchor is restored. A meter that resets to an earlier value stays inside its
# range, so its jumps are kept and can be learned.
#
# A known signal has no outliers, and its first change is its unit. A holiday must count at once.

MAX_LEVEL = 1e12
"""In units. Sums of squares of such levels fit in a `float32`."""

_FIRST_CHANGES = 3  # One spike makes two, so the smallest of three is an ordinary change.
_SMALLER = 0.987  # A first change replaces the unit below this share, so rounding decides no tie.
_MARGIN = 0.987  # times the width of the range
_HUGE_STEP = 10.0  # times the width of the range
_RETURN = 0.247  # A step comes back from an outlier if less than this share of it is left.


class Levels(NamedTuple):
    """A block of rows, `[row, signal]`.

    Attributes:
        level: z. A missing value keeps the last level.
        unit: u. It is 0 where the level is not known yet, or has reached `MAX_LEVEL`.
    """

    level: Floats
    unit: Floats


def levellers(n_signals: int, known: Sequence[int] = ()) -> Records:
    """A record for each signal, for `levels_of`."""
    anchors = ("anchor_value", "anchor_level", "earlier_value", "earlier_level")
    numbers = dict.fromkeys(("value", "level", "unit", "low", "high", *anchors), float)
    signals = records(n_signals, is_known=scratch(bool), seen=bool, changes=np.int64, **numbers)
    signals["is_known"][list(known)] = True
    return signals


def levels_of(signals: Records, deltas: Deltas, learn: bool) -> Levels:
    """Take in a block of rows."""
    levels = Levels(np.empty(deltas.held.shape), np.empty(deltas.held.shape))
    _level(signals, deltas, learn, levels)
    return levels


@strict_helper
def bounded(level: float) -> float:
    """A level or a change of level, clipped at `MAX_LEVEL`."""
    return min(max(level, -MAX_LEVEL), MAX_LEVEL)


@strict_helper
def _is_outside(signal: Any, level: float) -> bool:
    return bool(max(level - signal.high, signal.low - level) > _MARGIN * (signal.high - signal.low))


@strict_helper
def _follow_level(signal: Any, value: float, is_set_aside: bool, learn: bool) -> None:
    if signal.changes < _FIRST_CHANGES and learn:
        if signal.changes == 0 or abs(value - signal.value) < _SMALLER * abs(signal.unit):
            signal.unit = value - signal.value
            signal.anchor_value = signal.earlier_value = signal.value
        signal.changes += _FIRST_CHANGES if signal.is_known else 1
        signal.high = 1.0
        # The first changes are always set aside. The last of them is judged by its size.
        is_set_aside = abs(value - signal.anchor_value) > math.pi**2 * abs(signal.unit)
    if signal.changes < _FIRST_CHANGES or signal.unit == 0:
        return
    level = bounded(signal.anchor_level + (value - signal.anchor_value) / signal.unit)
    if is_set_aside and not signal.is_known:
        earlier = bounded(signal.earlier_level + (value - signal.earlier_value) / signal.unit)
        comes_back = abs(earlier - signal.level) < _RETURN * abs(level - signal.level)
        if comes_back or (_is_outside(signal, level) and not _is_outside(signal, earlier)):
            signal.anchor_value = signal.earlier_value
            signal.anchor_level = signal.earlier_level
            level = earlier
        elif _is_outside(signal, level):
            signal.earlier_value = signal.anchor_value
            signal.earlier_level = signal.anchor_level
            signal.anchor_value = value
            signal.anchor_level = level = signal.level
    if learn:
        signal.low = min(signal.low, level)
        signal.high = max(signal.high, level)
    signal.level = level


@strict_helper
def follow_value(signal: Any, value: float, is_set_aside: bool, learn: bool) -> None:
    """Give one of the `levellers` a value that was observed."""
    if signal.seen and value != signal.value:
        _follow_level(signal, value, is_set_aside, learn)
    signal.seen = True
    signal.value = value


@strict_helper
def has_unit(signal: Any) -> bool:
    """Whether a leveller's level is known."""
    return bool(signal.changes >= _FIRST_CHANGES and abs(signal.level) < MAX_LEVEL)


@strict_helper
def is_jump(signal: Any, deltas: Deltas, t: int, place: int) -> bool:
    """`Changes` lets in spikes that keep coming. A regression must still be spared the largest."""
    width = (signal.high - signal.low) * abs(signal.unit)
    is_huge = has_unit(signal) and abs(deltas.change[t, place]) > _HUGE_STEP * width
    return bool(is_huge or deltas.jump[t, place] != 0)


@kernel
def _level(signals: Records, deltas: Deltas, learn: bool, levels: Levels) -> None:
    for t in range(len(deltas.starts)):
        for i in range(len(signals)):
            signal = signals[i]
            if deltas.observed[t, i]:
                follow_value(signal, deltas.held[t, i], deltas.change[t, i] == 0, learn)
            levels.level[t, i] = signal.level
            levels.unit[t, i] = signal.unit if has_unit(signal) else 0.0


# Ticks. A tick ends after `stride` rows, and also on the first row of an episode.


class Ticker(NamedTuple):
    """The tick that is being made."""

    tick: Records
    sums: Floats  # Of the levels of the target, the selected inputs and the known signals.
    inputs: Ints

    @classmethod
    def of(cls, band: Band, inputs: list[int], n_signals: int) -> Self:
        """Before the first row."""
        return cls(
            tick=records(1, rows=np.int64, level=float, observed=bool),
            sums=np.zeros(1 + len(inputs) + len(band.known)),
            inputs=np.array(inputs, between(0, n_signals - 1)),
        )


@helper
def add_row(
    ticker: Ticker, band: Band, deltas: Deltas, levels: Levels, selected: Ints, ticks: Ticks, t: int
) -> None:
    """Fill in row t of `ticks.rows` and `ticks.means`. `selected` has the inputs to use now."""
    making = ticker.tick[0]
    tick = ticks.rows[t]
    tick.unit = levels.unit[t, band.target]
    tick.start = deltas.starts[t]
    tick.calm = deltas.calm[t, band.target]
    making.rows = 1 if tick.start else making.rows + 1
    is_first = making.rows == 1
    tick.due = tick.start or making.rows >= band.stride
    tick.labelled = False
    has_value = deltas.observed[t, band.target] and tick.unit != 0
    making.observed = has_value or (making.observed and not is_first)
    first_known = 1 + len(ticker.inputs)
    for j in range(len(ticker.sums)):
        if j >= first_known:
            level = levels.level[t, band.known[j - first_known]]
        else:
            level = levels.level[t, ticker.inputs[j - 1] if j else band.target]
        ticker.sums[j] = level if is_first else ticker.sums[j] + level
        ticks.means[t, j] = ticker.sums[j] / making.rows
    if not tick.due:
        return
    tick.observed = making.observed
    tick.complete = True
    tick.level = making.level = ticks.means[t, 0]
    tick.replaced = making.rows = 0
    for slot in range(len(selected)):
        if ticker.inputs[slot] != selected[slot]:
            ticker.inputs[slot] = selected[slot]
            ticks.means[t, 1 + slot] = levels.level[t, selected[slot]]
            tick.replaced = 1 + slot
            break


@helper
def replaced_columns(band: Band, tick: Any) -> range:
    """The features of the input that a tick replaced. The learners set their past values to 0."""
    first = FIRST_INPUT + (tick.replaced - 1) * band.per_input
    return range(first, first + band.per_input if tick.replaced else first)


# Features of the recent past: each signal's level, and its means over windows that grow with age.
#
# A signal with k features has its level z[t], and for k − 1 adjoining windows that start at lag 1,
#
#     the mean of z over the window, minus z[t].
#
# Window i is round(rⁱ) ticks wide, with the least r ≥ 1 for which the windows reach back far
# enough. Ticks before the start of an episode count as its first tick.


def window_ends(count: int, reach: float) -> Ints:
    """The last lag of each window, after a 0 for the level.

    Examples:
        >>> window_ends(4, reach=15).tolist()
        [0, 1, 3, 7, 15]
    """
    powers = np.arange(count)
    low = 1.0
    high = reach + 1.0
    for _ in range(60):
        ratio = (low + high) / 2
        if np.round(ratio**powers).sum() >= reach:
            high = ratio
        else:
            low = ratio
    return np.append(0, np.round(high**powers).cumsum()).astype(np.int64)


class Lags(NamedTuple):
    """The lag features of some signals."""

    ticks: Ints  # One number.
    history: Floats  # `[signal, tick]`: a ring, whose length is a power of two.
    sums: Floats  # Each feature's sum over its window.
    ends: Ints  # Each feature's last lag.
    firsts: Ints  # Each signal's first feature, and then the number of features.

    @classmethod
    def of(cls, counts: Sequence[int], reach: float) -> Self:
        """Signal i has `counts[i]` features. They follow a constant 1."""
        ends = np.concatenate([[0], *(window_ends(count - 1, reach) for count in counts)])
        history = np.zeros((len(counts), 1 << (int(ends.max()) + 1).bit_length()))
        firsts = np.cumsum([1, *counts]).view(scratch(np.int64))
        ticks = np.zeros(1, np.int64)
        return cls(ticks, history, np.zeros(len(ends)), ends.view(scratch(np.int64)), firsts)

    @classmethod
    def of_band(cls, band: Band, n_inputs: int) -> Self:
        """Those of a band's target, selected inputs and known signals."""
        counts = [
            TARGET_FEATURES,
            *[band.per_input] * n_inputs,
            *[band.per_known] * len(band.known),
        ]
        return cls.of(counts, max(_REACH * band.predictions["horizon"].max(), _LEAST_REACH))


@helper
def add_lags(lags: Lags, levels: Floats, start: bool, replaced: int, features: Singles) -> None:
    """Take in a tick, and fill the first features. Signal `replaced`, if not 0, starts anew."""
    lags.ticks[0] += 1
    now = lags.ticks[0]
    wrap = lags.history.shape[1] - 1
    features[0] = 1.0
    for signal in range(len(lags.history)):
        first = lags.firsts[signal]
        end = lags.firsts[signal + 1]
        level = levels[signal]
        restart = start or (signal > 0 and signal == replaced)
        for lag in range(lags.ends[end - 1] + 2 if restart else 1):
            lags.history[signal, (now - lag) & wrap] = level
        features[first] = level
        entering = lags.history[signal, np.uint64((now - 1) & wrap)]
        for i in range(np.uint64(first + 1), np.uint64(end)):
            leaving = lags.history[signal, np.uint64((now - 1 - lags.ends[i]) & wrap)]
            length = lags.ends[i] - lags.ends[i - np.uint64(1)]
            window = level * length if restart else lags.sums[i] + (entering - leaving)
            lags.sums[i] = window
            features[i] = window / length - level
            entering = leaving


@helper
def clear_features(features: Singles) -> None:
    """Set a row of features to 0."""
    for column in range(0, len(features), SINGLE_LINE):
        store(features, column, filled_line(features, 0.0))


# Features of the coming values of known signals. They are means over adjoining windows, minus the
# present value, in units. The windows are narrowest where the predictions' weight lies: at the far
# end for values ahead, and at the near end for means.


def coming_ends(band: Band) -> Ints:
    """The number of coming rows up to the end of each window, after a 0."""
    n_rows = rows_to_know(band.predictions["rows"].max(), band.is_mean)
    ends = window_ends(band.per_known, n_rows / band.stride) * band.stride
    ends = np.unique(np.minimum(ends, n_rows))
    return ends if band.is_mean else n_rows - ends[::-1]


@strict_helper
def add_coming(
    band: Band,
    ends: Ints,
    first: int,
    coming: Floats,
    held: Floats,
    units: Floats,
    features: Singles,
) -> bool:
    """Fill the features from `first` on, and those in the blocks. Return whether none ran out.

    Args:
        coming: `[row ahead, known signal]`, from the next row on. NaN is where the values run out.
            The last value then counts in its place.
        held: Each signal's present value.
        units: Each signal's unit.
    """
    is_complete = True
    for c in range(len(band.known)):
        signal = band.known[c]
        scale = 1 / units[signal] if units[signal] else 0.0
        n_given = ends[-1]
        while n_given and coming[n_given - 1, c] != coming[n_given - 1, c]:
            n_given -= 1
        is_complete &= n_given == ends[-1]
        for i in range(len(ends) - 1):
            total = 0.0
            for row in range(ends[i], ends[i + 1]):
                total += _coming_change(coming, n_given, row, c, held[signal])
            features[first + c * band.per_known + i] = bounded(
                scale * total / (ends[i + 1] - ends[i])
            )
        for k in range(len(band.predictions) if SEARCH_FEATURES + c < band.n_in_block else 0):
            rows = band.predictions[k].rows
            weight = 1 / rows if band.is_mean else 1.0
            total = 0.0
            for row in range(
                0 if band.is_mean else int(rows) - 1, ends[-1] if band.is_mean else int(rows)
            ):
                total += weight * _coming_change(coming, n_given, row, c, held[signal])
                weight *= 1 - 1 / rows
            features[band.n_shared + k * band.block + SEARCH_FEATURES + c] = bounded(scale * total)
    return is_complete


@strict_helper
def _coming_change(coming: Floats, n_given: int, row: int, c: int, present: float) -> float:
    change: float = coming[min(row, n_given - 1), c] - present if n_given else 0.0
    return change if change == change else 0.0


# Labels: what each tick should have predicted.
#
# For a value ahead it is that value's level, minus the tick's. For a mean it is an n-step TD return
# that bootstraps from `fast`. With z the level, wₖ = (1 − γ)γᵏ⁻¹ and a the prediction of `fast`,
#
#     label = (1 − r) Σₖ wₖ z[s + k] / Σₖ wₖ + r a[s + K] − z[s],    r = γᴷ
#
# The two sums run over the observed ticks up to s + K. That is the last observed tick of the
# episode within `delay` ticks. A tick has no label for a mean if r > 1/2, or if it was not observed
# itself. It has none for a value ahead if its own level was older than both a horizon and 8 ticks.
#
# See Sutton and Barto (2018), section 7.1: http://incompleteideas.net/book/the-book-2nd.html

_MOST_BOOTSTRAPPED = 0.51  # of a label's weight
_LEAST_AGE = 8  # ticks. A level this old is still recent, however short the horizon.


class Labeller(NamedTuple):
    """Keeps the last `delay` ticks, and labels the oldest. While frozen it keeps nothing."""

    totals: Records
    waiting: Records  # A ring of `delay + 1` ticks.
    fast: Floats  # The level that `fast` predicted on each, `[tick, prediction]`.
    labels: Floats  # Their labels so far, `[tick, prediction]`.
    features: Singles  # A ring of `delay` ticks.

    @classmethod
    def of(cls, band: Band) -> Self:
        """Before the first tick."""
        return cls(
            records(1, ticks=np.int64, episode=np.int64, fresh_for=np.int64, interrupted=bool),
            records(band.delay + 1, level=float, episode=np.int64, observed=bool, fresh=bool),
            np.zeros((band.delay + 1, len(band.predictions))),
            np.full((band.delay + 1, len(band.predictions)), np.nan, ANY_FLOAT),
            np.zeros((band.delay, band.width), np.float32),
        )


@strict_helper
def _mean_label(labeller: Labeller, place: int, k: int, delay: int, gamma: float) -> float:
    oldest = labeller.waiting[place]
    weighted = observed_weight = bootstrap = 0.0
    rest = discount = 1.0
    for _ in range(delay):
        place = place + 1 if place + 1 < len(labeller.waiting) else 0
        later = labeller.waiting[place]
        if later.episode != oldest.episode:
            break
        if later.observed:
            weighted += discount * (later.level - oldest.level)
            observed_weight += discount
            rest = discount * gamma
            bootstrap = labeller.fast[place, k] - oldest.level
        discount *= gamma
    if rest >= _MOST_BOOTSTRAPPED or not observed_weight:
        return math.nan
    return (1 - rest) * weighted / observed_weight + rest * bootstrap


@helper
def add_labels(labeller: Labeller, band: Band, ticks: Ticks, t: int) -> None:
    """Take in the tick that ends on row t, and fill in that row of `ticks.labels`."""
    totals = labeller.totals[0]
    tick = ticks.rows[t]
    size = len(labeller.waiting)
    if tick.start or totals.interrupted:
        totals.episode += 1
        totals.fresh_for = 0
    totals.interrupted = False
    max_age = max(int(band.horizon), _LEAST_AGE)
    totals.fresh_for = max_age + 1 if tick.observed else max(totals.fresh_for - 1, 0)
    now = totals.ticks % size
    newest = labeller.waiting[now]
    newest.level = tick.level
    newest.episode = totals.episode
    newest.observed = tick.observed
    newest.fresh = totals.fresh_for > 0 and tick.complete
    tick.place = totals.ticks % band.delay
    totals.ticks += 1

    for k in range(len(band.predictions)):
        prediction = band.predictions[k]
        labeller.fast[now, k] = tick.level + ticks.experts[t, k, FAST]
        place = earlier_place(now, prediction.delay, size)
        then = labeller.waiting[place]
        label = math.nan
        if band.is_mean and then.fresh and then.observed:
            label = _mean_label(labeller, place, k, prediction.delay, prediction.gamma)
        elif not band.is_mean and then.fresh and tick.observed and then.episode == totals.episode:
            label = tick.level - then.level
        ticks.labels[t, k] = labeller.labels[place, k] = label
        label = ticks.example_labels[t, k] = labeller.labels[
            earlier_place(now, band.delay, size), k
        ]
        tick.labelled |= label == label


@helper
def earlier_place(place: int, ticks: int, size: int) -> int:
    """The place so many ticks earlier in a ring. It needs no slow division."""
    return place - ticks if place >= ticks else place - ticks + size


@helper
def delay_features(labeller: Labeller, band: Band, ticks: Ticks, t: int) -> None:
    """Keep row t of `ticks.features`, and fill in that row of `ticks.examples`."""
    place = ticks.rows[t].place
    waiting = labeller.features
    for column in replaced_columns(band, ticks.rows[t]):
        for row in range(len(waiting)):
            waiting[row, column] = 0.0
    for column in range(0, waiting.shape[1], SINGLE_LINE):
        store(ticks.examples, (t, column), load_line(waiting, (place, column)))
        store(waiting, (place, column), load_line(ticks.features, (t, column)))
