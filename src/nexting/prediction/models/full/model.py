"""The `full` model: the predictions of `fast`, corrected by slower and stronger experts.

The predictions of one target that look about equally far form a *band*. They share their features,
their searches, the network's hidden layers and most of the ridge's work. A block of rows passes
through each band's parts in this order:

| Kernel | Parts | File |
|---|---|---|
| `_prepare` | Ticks, features and labels | `ticks.py` |
| `_search` | Nearest neighbours, seasons, and a faster start | `searches.py`, `early.py` |
| `_regress` | The neural network and the ridge | `network.py`, `ridge.py` |
| `_combine` | The ensemble and its limiter | `ensemble.py` |

Each kernel takes the whole block before the next begins, so that its state stays in the cache.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel, large_kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.ahead import WithAheads
from nexting.prediction.models.fast import Fast
from nexting.prediction.models.full import early, ensemble, network, ridge, searches
from nexting.prediction.models.full.network import Network
from nexting.prediction.models.full.ridge import Ridge
from nexting.prediction.models.full.searches import Past
from nexting.prediction.models.full.ticks import (
    EXPERTS,
    FAST,
    PERSISTENCE,
    Band,
    Labeller,
    Lags,
    Levels,
    Ticker,
    Ticks,
    add_coming,
    add_labels,
    add_lags,
    add_row,
    bounded,
    clear_features,
    coming_ends,
    delay_features,
    earlier_place,
    levellers,
    levels_of,
    replaced_columns,
    stride_of,
)
from nexting.prediction.models.interface import Explanation, Forecast, ModelSpec, run_jobs
from nexting.prediction.online import copy_features
from nexting.state import Records, restore, stored
from nexting.vectors import SINGLE_LINE, Singles

PENALTIES = (0.02, 100.0)
"""Of the light ridge and the heavy one."""

_BAND_SIZE = SINGLE_LINE  # predictions. Their labels fit in one vector.
_BAND_RATIO = 4.0  # The longest in a band looks at most this many times as far as the shortest.
_NETWORK = EXPERTS.index("neural network")
_RIDGE = EXPERTS.index("light ridge")

# The features of a forecast's uncertainty. The first two are means over the searches.
_NEIGHBOURS_SPREAD, _NEIGHBOURS_DISTANCE, _EXPERTS_SPREAD = range(3)


def in_bands(lengths: Sequence[float], is_mean: bool, size: int = _BAND_SIZE) -> list[list[int]]:
    """The places of the lengths, in rows, that share each band.

    Examples:
        >>> in_bands([1, 2, 3, 10, 30, 300], is_mean=False)
        [[0, 1, 2], [3, 4], [5]]
    """
    bands: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        longest = lengths[bands[-1][0]] if bands else np.inf
        is_near = lengths[place] * _BAND_RATIO >= longest and len(bands[-1]) < size
        if is_near and stride_of(lengths[place], is_mean) == stride_of(longest, is_mean):
            bands[-1].append(place)
        else:
            bands.append([place])
    return sorted(sorted(band) for band in bands)


class Parts(NamedTuple):
    """All that one band learns."""

    ticker: Ticker
    lags: Lags
    labeller: Labeller
    past: Past
    neighbours: Records
    seasons: Records
    early: Records
    trusts: Records  # [prediction]
    network: Network
    ridge: Ridge
    ensembles: Records  # [prediction]
    issued: Records  # [tick, prediction], a ring
    features: Singles  # Those of the last tick.

    @classmethod
    def of(cls, band: Band, inputs: list[int], n_signals: int) -> Self:
        """Before the first row."""
        count = len(band.predictions)
        return cls(
            ticker=Ticker.of(band, inputs, n_signals),
            lags=Lags.of_band(band, len(inputs)),
            labeller=Labeller.of(band),
            past=Past.of(count),
            neighbours=searches.neighbour_searches(band.horizon),
            seasons=searches.season_search(band.horizon),
            early=early.early_searches(),
            trusts=np.zeros(count, early.TRUST),
            network=Network.of(band.n_shared, count),
            ridge=Ridge.of(band.n_shared, band.n_in_block, count, PENALTIES),
            ensembles=ensemble.ensembles(band.predictions["horizon"], len(band.known) > 0),
            issued=np.zeros((band.delay, count), ensemble.ISSUED),
            features=np.zeros(band.width, np.float32),
        )


class _Rows(NamedTuple):
    """What every band gets of a block of rows."""

    deltas: Deltas
    levels: Levels
    fast: Floats  # The changes that `fast` predicts, `[row, prediction]`.
    coming: Floats


class Full:
    """Predicts a spec's means and its values ahead."""

    n_uncertainty = 3

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._begin(_BAND_SIZE)

    def __call__(self, deltas: Deltas, learn: bool, coming: Floats | None = None) -> Forecast:
        """Take in a block of rows.

        Args:
            coming: The known signals' values on the rows after the block's first, `[row, signal]`.
                It reaches `rows_to_know` past the block's last row. NaN is where values run out.
        """
        fast = self._fast(deltas, learn).changes
        levels = levels_of(self._levellers, deltas, learn)
        rows = _Rows(deltas, levels, fast, np.empty((0, 0)) if coming is None else coming)
        forecast = Forecast(np.empty(fast.shape), np.empty((*fast.shape, self.n_uncertainty)))
        jobs = [partial(self._fill, b, rows, learn, forecast) for b in range(len(self._bands))]
        run_jobs(jobs, self._spec.threads, len(fast))
        return forecast

    def effect_of(self, coming: Floats) -> Floats:
        """How far each prediction of the last row would move, had it got these `coming` values."""
        effects = np.zeros(self._spec.n_predictions)
        held = self._levellers["value"].copy()
        units = self._levellers["unit"].copy()
        for band, parts, ends in zip(self._bands, self._parts, self._coming_ends, strict=True):
            features = parts.features.copy()
            ensembles = parts.ensembles.copy()
            experts = ensembles["latest"].copy()
            _replace_coming(band, ends, len(parts.lags.ends), coming, held, units, features)
            moved = np.empty(len(experts))
            _ask_again(parts.network, parts.ridge, ensembles, features, experts, moved)
            share = ensembles["share"] * ensembles["familiarity"] * (1 - parts.trusts["share"])
            effects[band.predictions["column"]] = units[band.target] * share * moved
        return effects

    def explain(self) -> list[Explanation]:
        """Each prediction's inputs, and its experts' shares after the limiter."""
        explanations = {}
        for band, parts in zip(self._bands, self._parts, strict=True):
            inputs = [*parts.ticker.inputs.tolist(), *self._spec.known]
            for column, its in zip(band.predictions["column"], parts.ensembles, strict=True):
                weights = its["share"] * its["weights"]
                weights[FAST] += 1 - its["share"]
                shares = dict(zip(EXPERTS, weights.tolist(), strict=False))
                explanations[column] = Explanation(list(dict.fromkeys(inputs)), shares)
        return [explanations[column] for column in sorted(explanations)]

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"band_size": self._band_size, "fast": self._fast.state(), **self._arrays()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`, in the bands that it had."""
        if (band_size := state.integer("band_size", 1, _BAND_SIZE)) != self._band_size:
            self._begin(band_size)
        self._fast.load_state(state.section("fast"))
        restore(self._arrays(), state)

    def _arrays(self) -> State:
        return stored({"levels": self._levellers, "bands": self._parts})

    def _begin(self, band_size: int) -> None:
        spec = self._spec
        self._band_size = band_size
        self._fast = WithAheads(Fast, spec, in_bands(spec.aheads, False, band_size))
        self._levellers = levellers(len(spec.ranges), spec.known)

        first_inputs = [explanation.inputs for explanation in self._fast.explain()]
        self._bands: list[Band] = []
        self._parts: list[Parts] = []
        for is_mean, lengths, first in (
            (True, spec.horizons, 0),
            (False, spec.aheads, spec.n_means),
        ):
            for number, target in enumerate(spec.targets.tolist()):
                for places in in_bands(lengths, is_mean, band_size):
                    by_column = {first + number * len(lengths) + p: lengths[p] for p in places}
                    inputs = first_inputs[min(by_column)]
                    self._bands.append(Band.of(target, is_mean, by_column, len(inputs), spec.known))
                    self._parts.append(Parts.of(self._bands[-1], inputs, len(spec.ranges)))
        self._coming_ends = [coming_ends(band) for band in self._bands]

    def _selected(self, band: Band) -> Ints:
        """The inputs that `fast` selected for the band's middle prediction, `[row, slot]`."""
        column = int(band.predictions["column"][len(band.predictions) // 2])
        if self._fast.read_outs and not band.is_mean:
            column = self._fast.read_outs.sources[column - self._spec.n_means]
        fast = cast(Fast, self._fast.models["means" if band.is_mean else "source"])
        selected: Ints = fast.selected[column]
        return selected

    def _fill(self, b: int, rows: _Rows, learn: bool, forecast: Forecast) -> None:
        band = self._bands[b]
        parts = self._parts[b]
        ticks = Ticks.empty(len(rows.fast), band, len(parts.ticker.sums))
        given = rows, self._selected(band), self._coming_ends[b]
        _prepare(parts.ticker, parts.lags, parts.labeller, band, *given, learn, ticks)
        _search(parts.past, parts.neighbours, parts.seasons, parts.early, band, learn, ticks)
        _regress(parts.labeller, parts.network, parts.ridge, band, learn, ticks)
        _combine(
            parts.ensembles,
            parts.trusts,
            parts.issued,
            parts.features,
            band,
            rows.fast,
            learn,
            ticks,
            forecast,
        )


@large_kernel
def _prepare(
    ticker: Ticker,
    lags: Lags,
    labeller: Labeller,
    band: Band,
    rows: _Rows,
    selected: Ints,
    ends: Ints,
    learn: bool,
    ticks: Ticks,
) -> None:
    n_selected = len(ticker.inputs) if learn else 0
    for t in range(len(ticks.rows)):
        tick = ticks.rows[t]
        add_row(ticker, band, rows.deltas, rows.levels, selected[t, :n_selected], ticks, t)
        present = rows.levels.level[t, band.target] - ticker.tick[0].level
        for k in range(len(band.predictions)):
            change = rows.fast[t, band.predictions[k].column] / tick.unit if tick.unit else 0.0
            ticks.experts[t, k, FAST] = present + bounded(change)
            ticks.experts[t, k, PERSISTENCE] = present
        labeller.totals[0].interrupted |= not learn
        if not tick.due:
            continue
        features = ticks.features[t]
        clear_features(features)
        add_lags(lags, ticks.means[t], tick.start, tick.replaced, features)
        if len(band.known):
            now = rows.deltas.held[t], rows.levels.unit[t]
            tick.complete = add_coming(
                band, ends, len(lags.ends), rows.coming[t:], now[0], now[1], features
            )
        if learn:
            add_labels(labeller, band, ticks, t)


@large_kernel
def _search(
    past: Past,
    neighbours: Records,
    seasons: Records,
    of_start: Records,
    band: Band,
    learn: bool,
    ticks: Ticks,
) -> None:
    for t in range(len(ticks.rows)):
        tick = ticks.rows[t]
        if not tick.due:
            continue
        freezes = searches.store_tick(past, band, ticks, t, learn)
        for s in range(len(neighbours)):
            searches.search_neighbours(
                neighbours[s], past.ticks[0], band.delay, tick.level, freezes
            )
            searches.ask_neighbours(neighbours, s, past, band, ticks, t)
        if freezes:
            searches.freeze_seasons(seasons[0], tick.start)
        searches.search_seasons(
            seasons[0], past.ticks[0].stored, band.least_delay, tick.level, not learn
        )
        searches.ask_seasons(seasons[0], past, band, ticks, t)
        tick.age = np.inf
        if early.is_early(past.ticks[0], band, tick):
            early.search(of_start, past.ticks[0], band)
            tick.age = past.ticks[0].stored / band.horizon
            tick.match = of_start[1].match
            for k in range(len(band.predictions)):
                early.ask(of_start, past.ticks[0], band, k, ticks.early[t, k])


@large_kernel
def _regress(
    labeller: Labeller, neural: Network, linear: Ridge, band: Band, learn: bool, ticks: Ticks
) -> None:
    for t in range(len(ticks.rows)):
        tick = ticks.rows[t]
        if not tick.due:
            continue
        if learn:
            delay_features(labeller, band, ticks, t)
        for column in replaced_columns(band, tick):
            network.forget_feature(neural, column)
            ridge.forget_feature(linear, column)
        if tick.labelled:
            network.learn(neural, ticks.examples[t], ticks.example_labels[t])
            ridge.learn(linear, ticks.examples[t], ticks.example_labels[t])
        _ask_regressions(neural, linear, ticks.features[t], ticks.experts[t])


@helper
def _ask_regressions(neural: Network, linear: Ridge, features: Singles, experts: Floats) -> None:
    activations = network.predict(neural, features)
    for k in range(len(experts)):
        experts[k, _NETWORK] = network.output_of(neural, activations, k)
        for penalty in range(len(PENALTIES)):
            experts[k, _RIDGE + penalty] = ridge.predict(linear, penalty, k, features)


@kernel
def _replace_coming(
    band: Band,
    ends: Ints,
    first: int,
    coming: Floats,
    held: Floats,
    units: Floats,
    features: Singles,
) -> None:
    add_coming(band, ends, first, coming, held, units, features)


@kernel
def _ask_again(
    neural: Network,
    linear: Ridge,
    ensembles: Records,
    features: Singles,
    experts: Floats,
    moved: Floats,
) -> None:
    _ask_regressions(neural, linear, features, experts)
    for k in range(len(ensembles)):
        before = ensemble.weighted(ensembles[k])[0]
        ensemble.hear(ensembles[k], experts[k], True)
        moved[k] = ensemble.weighted(ensembles[k])[0] - before


@large_kernel
def _combine(
    ensembles: Records,
    trusts: Records,
    issued: Records,
    last_features: Singles,
    band: Band,
    fast: Floats,
    learn: bool,
    ticks: Ticks,
    forecast: Forecast,
) -> None:
    for t in range(len(ticks.rows)):
        tick = ticks.rows[t]
        for j in range(len(last_features) if tick.due else 0):
            last_features[j] = ticks.features[t, j]
        for k in range(len(ensembles)):
            its = ensembles[k]
            trust = trusts[k]
            label = ticks.labels[t, k] if learn and tick.due else np.nan
            if label == label:
                then = issued[earlier_place(tick.place, band.predictions[k].delay, band.delay), k]
                ensemble.learn(its, then, label)
                if tick.age < np.inf:
                    early.score(trust, then.early, then.limited, label, band.horizon)
            if tick.due:
                its.level = tick.level
            ensemble.hear(its, ticks.experts[t, k], tick.due)
            correction, spread = ensemble.weighted(its)
            if learn and tick.due:
                ensemble.issue(its, correction, issued[tick.place, k])
            its.familiarity = 1.0 if learn else ensemble.familiarity(its)
            if tick.calm:  # What the experts learned from larger movements does not apply.
                its.familiarity = 0.0
            correction *= its.familiarity * its.share
            predicted = its.latest[FAST] + correction
            if tick.due:
                trust.share = 0.0
            if tick.due and tick.age < np.inf:
                early.decide(trust, ticks.early[t, k], predicted, band, tick)
                copy_features(trust.experts, issued[tick.place, k].early)
            correction += trust.share * (trust.target - predicted)

            column = band.predictions[k].column
            forecast.changes[t, column] = fast[t, column] + tick.unit * correction
            found = last_features[band.n_shared + k * band.block :]
            _fill_uncertainty(found, spread, abs(tick.unit), forecast.uncertainty[t, column])


@helper
def _fill_uncertainty(found: Singles, spread: float, unit: float, uncertainty: Floats) -> None:
    of_neighbours = distance = 0.0
    for s in range(searches.N_SEARCHES):
        of_neighbours += found[s * searches.PER_SEARCH + searches.SPREAD]
        distance += found[s * searches.PER_SEARCH + searches.DISTANCE]
    uncertainty[_NEIGHBOURS_SPREAD] = unit * of_neighbours * (1 / searches.N_SEARCHES)
    uncertainty[_NEIGHBOURS_DISTANCE] = unit * distance * (1 / searches.N_SEARCHES)
    uncertainty[_EXPERTS_SPREAD] = unit * spread
