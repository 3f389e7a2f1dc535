"""What the controls do: a plan's path with its interval, and what a report shows."""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.data.log_warnings import warn
from nexting.errors import InputError
from nexting.prediction.columns import Columns
from nexting.prediction.controls.free_part import check_free_parts, unknown_effect
from nexting.prediction.controls.rollouts import Rollouts, Signals
from nexting.prediction.forecasts import FAR
from nexting.prediction.paths import PathValues, make_possible
from nexting.prediction.possible_values import short_way, turn_of
from nexting.prediction.settings import Settings

MAX_CONTROLS = 16
MAX_TARGETS = 32
MAX_PATH = 100_000  # rows

_SHORT_PATH = 16  # rows
_DOUBT = 0.25  # of the distance by which a path leaves the values seen
_CHECK_INTERVAL = 16  # examples


class StepResponse(NamedTuple):
    """How far one target would move on each coming row, if a control stepped now."""

    control: str
    before: float
    after: float
    changes: Floats


class RolloutScore(NamedTuple):
    """One target's rollouts under the controls that really came. Arrays are `[step]`.

    Attributes:
        rows: How far ahead each step is.
        coverage: None without an interval.
        weights: Each rollout's weight in the blend, by name.
        responses: One for each control, or none if there is a `refusal`.
        refusal: Why plans are refused, if they are.
    """

    target: str
    rows: Ints
    counts: Ints
    mae: Floats
    persistence_mae: Floats
    coverage: Floats | None
    weights: dict[str, float]
    responses: list[StepResponse]
    refusal: str | None


class Controls:
    """The engine's part for its controls. Only `fill` changes what it has learned.

    The *drivers* are the controls and then the known signals.
    """

    def __init__(self, settings: Settings, columns: Columns, n_rows: int) -> None:
        for count, limit, what in (
            (len(columns.controls), MAX_CONTROLS, "controls"),
            (len(settings.targets), MAX_TARGETS, "targets"),
            (n_rows, MAX_PATH, "rows in a path"),
        ):
            if count > limit:
                raise InputError(f"{count:,} {what} is past the limit of {limit:,} for --control")
        self._names = columns.controls
        self._targets = settings.targets
        self._has_interval = settings.interval is not None
        self._n_values = len(columns.numeric)
        drivers = columns.planned_places
        targets = [columns.place(name) for name in settings.targets]
        others = sorted(set(range(columns.n_inputs)) - {*drivers, *targets})
        signals = Signals(drivers[: len(self._names)], columns.known_places, targets, others)
        self.rollouts = Rollouts(
            signals, self._n_values, n_rows, settings.interval, settings.threads
        )
        self._learners = [self.rollouts]
        if self.rollouts.layout.stride > 1:  # Ticks would hide a control that follows each row.
            self._learners.append(Rollouts(signals, self._n_values, _SHORT_PATH, None, 1))
        self._signal_names = [columns.holding([at])[0] for at in self.rollouts.ticker.places]
        self._n_drivers = len(drivers)
        self._of_targets = slice(len(drivers), len(drivers) + len(targets))
        self._last_accepted = -1

    def fill(self, values: Floats, starts: Bools, learn: bool) -> None:
        """Take in a block of rows."""
        for learner in self._learners:
            learner.fill(values, starts, learn)

    def warm_up(self) -> None:
        """Compile or load the kernels that roll plans forward."""
        self._from_last_row(np.zeros((1, self._n_drivers)))

    def arrays(self) -> list[dict[str, Any]]:
        """What a checkpoint stores."""
        return [learner.arrays() for learner in self._learners]

    def check(self) -> None:
        """Refuse to answer if the rows so far cannot show each control's effect."""
        examples = self.rollouts.experts[0].ridge.counts["examples"].item()
        if examples // _CHECK_INTERVAL == self._last_accepted:  # The ridge's sums are the same.
            return
        for name, unit in zip(self._names, self.rollouts.ticker.levellers["unit"], strict=False):
            if not unit:
                raise unknown_effect(name, "never moved")
        if not self.rollouts.blend.steps["samples"].any():
            layout = self.rollouts.layout
            rows = (layout.fewest_examples + 2 * max(layout.delay, _SHORT_PATH)) * layout.stride
            raise InputError(
                f"the model has learned too few rows to know what a control does; it needs about "
                f"{rows:,} on which a target has a value and moves"
            )
        for learner in self._learners:
            check_free_parts(learner, self._signal_names)
        self._last_accepted = examples // _CHECK_INTERVAL

    def path(self, planned: Floats, widths: Floats) -> PathValues:
        """The targets on the coming rows, from the drivers on those rows, `[row, driver]`.

        Beyond the values seen, the model is a guess. So the interval is widened by the factors
        `widths`, by all of the effect of drivers beyond their spans, and by a share of the distance
        that a target goes beyond its own.
        """
        ticker = self.rollouts.ticker
        n_controls = len(self._names)
        drivers = planned.copy()  # A row's controls act on the next row.
        drivers[0, :n_controls] = ticker.levellers["value"][:n_controls]
        drivers[1:, :n_controls] = planned[:-1, :n_controls]
        predicted = self._from_last_row(drivers)
        beyond = self._beyond_values_seen(predicted)
        if not self._has_interval:
            return PathValues(predicted, None, None)

        within = self._from_last_row(np.clip(drivers, *self._spans[:, : self._n_drivers]))
        extrapolated = np.abs(self._differences(predicted, within))
        steps = self.rollouts.blend.steps
        by_tick = steps["q"] * steps["scale"] * self._units
        ahead = np.arange(1, len(planned) + 1)
        usual = np.array([np.interp(ahead, self._rows_ahead, its) for its in by_tick.T])
        half_widths = widths * usual + (extrapolated + _DOUBT * beyond).T
        possible = ticker.possible[self._of_targets].copy()
        levels = np.ascontiguousarray((predicted + possible["offset"]).T)
        low, high = levels - half_widths, levels + half_widths
        make_possible(possible, levels, low, high)
        return PathValues(predicted, low.T, high.T)

    def clear_scores(self) -> None:
        """Score only the rollouts from now on."""
        self.rollouts.blend.sums[:] = 0

    def scores(self) -> list[RolloutScore]:
        """One for each target."""
        try:
            self.check()
            responses = self._step_responses()
            refusal = None
        except InputError as error:
            responses = []
            refusal = str(error)
        blend = self.rollouts.blend
        scores = []
        for k, target in enumerate(self._targets):
            is_scored = blend.sums["count"][:, k] > 0
            sums = blend.sums[is_scored, k]
            scores.append(
                RolloutScore(
                    target,
                    rows=self._rows_ahead[is_scored],
                    counts=sums["count"].astype(np.int64),
                    mae=self._units[k] * sums["error"] / sums["count"],
                    persistence_mae=self._units[k] * sums["persistence"] / sums["count"],
                    coverage=sums["covered"] / sums["count"] if self._has_interval else None,
                    weights=dict(zip(self.rollouts.names, blend.weights[k].tolist(), strict=True)),
                    responses=[each._replace(changes=each.changes[:, k]) for each in responses],
                    refusal=refusal,
                )
            )
        return scores

    def _beyond_values_seen(self, path: Floats) -> Floats:
        """How far a path is outside each target's range. Warn if it is far."""
        low, high = self._spans[:, self._of_targets]
        turns = self.rollouts.ticker.cells["turn"][self._of_targets]
        beyond = np.where(turns, 0, np.abs(path - np.clip(path, low, high)))
        for k in np.flatnonzero((beyond > FAR * (high - low)).any(axis=0)).tolist():
            warn(
                f"the plan takes {self._targets[k]!r} far outside the values seen, which are from "
                f"{low[k]:.4g} to {high[k]:.4g}; the forecast is unsure there"
            )
        return beyond

    def _step_responses(self) -> list[StepResponse]:
        """From the last row, each control in turn steps to the far end of its span and stays."""
        last = self.rollouts.ticker.levellers["value"][: self._n_drivers]
        held = np.tile(last, (self.rollouts.n_rows, 1))
        without = self._from_last_row(held)
        responses = []
        for j, (name, (low, high)) in enumerate(zip(self._names, self._spans.T, strict=False)):
            stepped = held.copy()
            stepped[:, j] = after = low if last[j] - low > high - last[j] else high
            changes = self._differences(self._from_last_row(stepped), without)
            responses.append(StepResponse(name, last[j], after, changes))
        return responses

    @property
    def _rows_ahead(self) -> Ints:
        layout = self.rollouts.layout
        return layout.stride * np.arange(1, layout.delay + 1)

    @property
    def _spans(self) -> Floats:
        """The lowest and the highest value seen of each signal, without spikes, `[2, signal]`."""
        levellers = self.rollouts.ticker.levellers
        cells = self.rollouts.ticker.cells
        ends = np.array([cells["least"], cells["greatest"]]) - levellers["level"]
        return np.sort(levellers["value"] + levellers["unit"] * ends, axis=0)

    @property
    def _units(self) -> Floats:
        units: Floats = np.abs(self.rollouts.ticker.levellers["unit"][self._of_targets])
        return units

    def _from_last_row(self, drivers: Floats) -> Floats:
        plan, known = (part.copy() for part in np.hsplit(drivers, [len(self._names)]))
        path = np.empty((len(drivers), len(self._targets)))
        self.rollouts.begin(np.empty((0, self._n_values)), np.empty(0, bool))
        self.rollouts.roll(plan[None], known, path[None])
        return path

    def _differences(self, path: Floats, other: Floats) -> Floats:
        """For an angle, the short way round."""
        circles = self.rollouts.ticker.possible["circle"][self._of_targets]
        pairs = zip((path - other).T, circles, strict=True)
        return np.column_stack([short_way(its, turn_of(circle)) for its, circle in pairs])
