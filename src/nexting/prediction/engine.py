"""The steps that turn rows of values into predictions.

    values → possible values → changes → model and answers → predictions and surprise
           → intervals → paths → chances → estimates → alarm → controls → output columns

`Engine.fill` lists them. Each step is a kernel whose state is in arrays, so one row's calls can be
recorded once and repeated.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import compile_ahead, kernel, recorded_calls
from nexting.errors import InputError
from nexting.features.changes import Changes, Deltas
from nexting.features.memory import Ranges
from nexting.prediction.alarms.detector import WATCHED, Detector
from nexting.prediction.answers import QuestionBank
from nexting.prediction.chances import Chances
from nexting.prediction.columns import Columns
from nexting.prediction.intervals import Intervals
from nexting.prediction.models import table
from nexting.prediction.models.full.ticks import rows_to_know
from nexting.prediction.models.interface import Explanation, Model, ModelSpec
from nexting.prediction.outputs import OutputTable, PredictedRows
from nexting.prediction.paths import Paths, PathValues, learned_steps
from nexting.prediction.possible_values import LINE, PossibleValues, bounded, wrapped
from nexting.prediction.settings import Settings
from nexting.prediction.surprise import SURPRISE, follow_surprise
from nexting.prediction.targets import MEAN, Horizon, LimitChance, Prediction, ValueAhead
from nexting.state import ANY_FLOAT, Records, records, restore, stored

if TYPE_CHECKING:  # A predictor that has neither does not wait for these imports.
    from nexting.prediction.controls.effects import Controls
    from nexting.prediction.estimates import Estimates

# A block is processed in pieces. These three constants set the rows in a piece.
_CACHED_NUMBERS = 2**19  # A piece of this many numbers stays in the processor's cache.
_FEWEST_ROWS = 128  # With fewer rows, fetching each model's state takes most of the time.
_MOST_NUMBERS = 2**21  # A larger piece would delay Ctrl-C.

MAX_REACH = 1_000_000
"""The limit on the coming rows of known inputs that a prediction uses. So many rows wait."""


class _ModelPart(NamedTuple):
    """A model, and the chances that rest on it.

    Attributes:
        signals: Those that the model predicts.
        sources: For each prediction that it serves, by place, a column of its forecast.
    """

    signals: list[int]
    model: Model
    sources: dict[int, int]
    chances: Chances | None


class Engine:
    """All that a predictor holds once it knows its columns.

    One model predicts the targets, and the columns that have limits. If a resumed run brings a
    limit on yet another column, that gets a further model, so that the first stays as it is.

    Attributes:
        predictions: In the order of the columns of `PredictedRows`.
        output_names: The names of the columns of `PredictedRows.outputs`.
        n_intervals: How many of the first predictions have an interval.
        paths: The steps of the targets' paths, if there is a path.
        n_steps: How many those are, for all targets.
        reach: How many coming rows of the known inputs are used. It is 0 without any.
        spans: The lowest and the highest value learned at each of `columns.planned_places`.
        least_reach: With fewer coming rows, every output is blank.
        answers: The learners of the general questions, if there are any.
        estimates: What gives the estimates, if there are any.
        controls: What rolls plans forward, if there are controls.
        detector: What raises the alarm, if one was asked for.
        uses_only_kernels: Whether `fill` can be recorded as a `CallSequence`.
    """

    def __init__(self, settings: Settings, columns: Columns) -> None:
        self.settings = settings
        self.columns = columns
        self.predictions = settings.predictions(columns.rate, columns.days_a_week)
        self.uses_only_kernels = table.MODELS[settings.model].uses_only_kernels
        self._has_kernels_to_load = self.uses_only_kernels
        self._outputs = OutputTable(settings.output_columns)
        self.output_names = self._outputs.names

        targets = [columns.place(name) for name in settings.targets]
        self._specs = _prediction_specs(self.predictions, columns)
        followed = [*targets, *self._specs["signal"][~self._specs["is_sum"]]]
        self._possible_values = PossibleValues(len(columns.numeric), followed)
        self._changes = Changes(len(columns.numeric))
        self._surprises = np.zeros(np.count_nonzero(self._specs["has_surprise"]), SURPRISE)

        timing = columns.rate, columns.days_a_week
        steps = learned_steps(settings.path_rows(*timing))
        self._aheads = [Horizon.parse(label).whole_rows(*timing) for label in settings.aheads]
        self._aheads += [rows for rows in steps if rows not in self._aheads]
        self._needs = _rows_to_know(self.predictions)
        self.reach = int(self._needs.max()) if columns.known else 0
        if self.reach > MAX_REACH:
            raise InputError(
                f"{self.predictions[self._needs.argmax()].name} needs {self.reach:,} coming rows "
                f"of the known inputs, past the limit of {MAX_REACH:,}; lower the rate (--resample)"
            )

        self._planned = np.array(columns.planned_places, np.int64)
        self.spans: Floats = np.full((len(self._planned), 2), [np.inf, -np.inf], ANY_FLOAT)
        fields = {column.field for column in settings.output_columns}
        is_all_predicted = self.reach and fields <= {"predicted", "low", "high"}
        self.least_reach = int(self._needs.min()) if is_all_predicted else 0

        self._parts: list[_ModelPart] = []
        if settings.horizons or settings.aheads:
            self._add_model(targets)
        self.paths = self._new_paths(steps) if steps else None
        self._step_needs = np.tile(np.array(steps, np.int64), len(targets))
        self.n_steps = len(self._step_needs)
        self._intervals = self._new_intervals()
        self.n_intervals = len(self._intervals.state) if self._intervals else 0

        questions = [prediction for prediction in self.predictions if prediction.question]
        self.answers = None
        if questions:
            self.answers = QuestionBank(questions, columns, self._fixed_ranges[: columns.n_inputs])

        self.estimates = self._new_estimates() if settings.estimates else None
        self.controls = self._new_controls(steps[-1]) if settings.controls else None
        self.detector = None
        if period := settings.alarm_rows(columns.rate, columns.days_a_week):
            self.detector = Detector(np.array(targets, np.int64), period)

        n_times = len(settings.horizons) + len(settings.aheads)
        width = 64 * len(self.predictions) + len(columns.numeric) * (8 + 4 * n_times)  # numbers
        width += 16 * self.n_steps
        self._piece = max(_CACHED_NUMBERS // width, min(_FEWEST_ROWS, 1 + _MOST_NUMBERS // width))

    def advance(
        self,
        values: Floats,
        starts: Bools,
        rho: Floats | None,
        learn: bool,
        coming: Floats | None = None,
    ) -> PredictedRows:
        """Take in rows, and predict on each.

        Args:
            values: `[row, column]`, in the order of `columns.numeric`, with NaN where missing.
            starts: The rows that open episodes.
            rho: What `answers.ratios` gave for these rows, if there are questions.
            learn: With False, the signals and the errors are followed, but no weight changes.
            coming: With known inputs: their values from the second row on, to `reach` rows past the
                last, `[row, known signal]`. NaN is where they run out. The rows are one episode's.
        """
        if self._has_kernels_to_load:
            self._load_kernels()
        out = self.empty_rows(len(values))
        for first in range(0, len(values), self._piece):
            rows = slice(first, first + self._piece)
            ratios = None if rho is None else rho[rows]
            later = None if coming is None else coming[first:]
            self.fill(out.rows(rows), values[rows], starts[rows], ratios, learn, later)
        return out

    def fill(
        self,
        out: PredictedRows,
        values: Floats,
        starts: Bools,
        rho: Floats | None,
        learn: bool,
        coming: Floats | None = None,
    ) -> None:
        """The work of `advance`, on a few rows."""
        unwrapped, ranges = self._possible_values(values, starts)
        deltas = self._changes(unwrapped, starts)
        known = () if coming is None else (coming,)
        forecasts = [part.model(deltas, learn, *known) for part in self._parts]
        valid = np.empty(out.signal.shape, bool)
        if self.answers and rho is not None:
            self.answers.fill(out, valid, values, deltas, rho, learn)
        changes = forecasts[0].changes if forecasts else np.empty((len(values), 0))
        _predict(self._specs, self._surprises, values, ranges, deltas, changes, valid, learn, out)
        if self._intervals:
            self._intervals.fill(deltas, ranges, forecasts[0], learn, out.low, out.high)
        if self.paths:
            self.paths.fill(out, deltas, ranges, forecasts[0], learn)
        for part, forecast in zip(self._parts, forecasts, strict=True):
            if part.chances:
                part.chances.fill(out, deltas, ranges, forecast, learn)
        if self.estimates:
            self.estimates.fill(out, values, ranges, starts, learn)
        if self.detector:
            self.detector.fill(unwrapped, starts, learn, out.alarm, out.watched)
        if coming is None:
            self.fill_at_once(values, starts, learn)
        else:
            _blank(self._needs, coming, out.predicted, out.low, out.high)
            _blank(self._step_needs, coming, out.steps, out.steps_low, out.steps_high)
        self._outputs.fill(out)

    def fill_at_once(self, values: Floats, starts: Bools, learn: bool) -> None:
        """The part of `fill` that needs no `coming`. With known inputs, the caller does it."""
        if self.controls:
            self.controls.fill(values, starts, learn)
        if len(self.spans):
            _widen_spans(self.spans, self._planned, values, learn)

    def what_if(
        self, out: Floats, values: Floats, starts: Bools, plans: Floats, known: Floats
    ) -> None:
        """Roll plans forward from a present row. Like `fill`, it only calls kernels.

        Only working space changes. The caller first asks `controls.check()`.

        Args:
            out: It gets the targets' values, `[plan, row ahead, target]`.
            values: The present row, `[1, column]`. Its controls are not used.
            starts: Whether that row opens an episode, `[1]`.
            plans: `[plan, row, control]`, no longer than the path. From a NaN on, `out` is NaN.
            known: The known inputs on the rows of `out`, `[row ahead, known signal]`.
        """
        assert self.controls
        self.controls.rollouts.begin(values, starts)
        self.controls.rollouts.roll(plans, known, out)

    @property
    def held(self) -> Floats:
        """Each signal's last value, with angles unwrapped. It is NaN before the first."""
        signals = self._changes.state
        return np.where(signals["ever_observed"], signals["last"], np.nan)

    def path(self, widths: Floats, coming: Floats | None) -> PathValues:
        """The paths from the last row, had it got these `coming` values. Nothing changes.

        Args:
            widths: For each row of the paths, the factor by which its interval is widened.
        """
        assert self.paths
        no_values = np.full((1, len(self.columns.numeric)), np.nan)
        _, ranges = self._possible_values(no_values, np.zeros(1, bool))
        model: Any = self._parts[0].model
        effects = None if coming is None else model.effect_of(coming)
        return self.paths.from_last_row(self.held, ranges[0], effects, widths)

    def _load_kernels(self) -> None:
        """Ask for all the kernels at once, so that a first run can compile them side by side."""
        values = np.zeros((1, len(self.columns.numeric)))
        rho = np.ones((1, len(self.settings.questions)))
        with recorded_calls() as calls:
            self.fill(self.empty_rows(1), values, np.zeros(1, bool), rho, learn=True)
        compile_ahead(calls)
        self._has_kernels_to_load = False

    def empty_rows(self, n_rows: int) -> PredictedRows:
        """Rows of the right shapes, whose arrays have not been filled."""
        shape = n_rows, len(self.predictions)
        n_watched = len(self.settings.targets) if self.detector else 0
        bounds_of_steps = n_rows, self.n_steps if self.n_intervals else 0
        return PredictedRows(
            signal=np.empty(shape),
            predicted=np.empty(shape),
            mean_so_far=np.empty(shape),
            circle=np.empty(shape, np.int64),
            surprise=np.empty(shape),
            ends=np.empty(shape, bool),
            cuts=np.empty(shape, bool),
            low=np.empty((n_rows, self.n_intervals)),
            high=np.empty((n_rows, self.n_intervals)),
            steps=np.empty((n_rows, self.n_steps)),
            steps_low=np.empty(bounds_of_steps),
            steps_high=np.empty(bounds_of_steps),
            watched=np.empty((n_rows, n_watched), WATCHED),
            alarm=np.empty((n_rows, 1 if self.detector else 0)),
            outputs=np.empty((n_rows, len(self.output_names))),
        )

    def explain(self) -> list[Explanation]:
        """What each prediction that is no question rests on. A chance has its value ahead's."""
        by_place: dict[int, Explanation] = {}
        for part in self._parts:
            explanations = part.model.explain()
            by_place |= {place: explanations[source] for place, source in part.sources.items()}
        of_estimates = self.estimates.explain() if self.estimates else []
        return [by_place[place] for place in sorted(by_place)] + of_estimates

    def state(self) -> State:
        """What a checkpoint stores. The first model is at the top, and any others follow it."""
        models = [
            {
                "modelled": np.array(part.signals, np.int64),
                "model": part.model.state(),
                "chances": part.chances and part.chances.state(),
            }
            for part in self._parts
        ]
        return {
            **stored(self._arrays()),
            **(models[0] if models else {"model": None}),
            "further_models": models[1:],
            "answers": self.answers and self.answers.state(),
            "alarm": self.detector and self.detector.state(),
        }

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`. It may have had other limits, or another alarm."""
        if self._parts and state.value("model") is not None:
            self._load_models([state, *state.sections("further_models")])
        restore(self._arrays(), state)
        if self.answers:
            self.answers.load_state(state.section("answers"))
        if self.detector and state.value("alarm") is not None:
            self.detector.load_state(state.section("alarm"))

    def _arrays(self) -> State:
        return {
            "possible_values": self._possible_values.state,
            "changes": self._changes.state,
            "surprise": self._surprises,
            "intervals": self._intervals and self._intervals.state,
            "paths": self.paths and self.paths.arrays,
            "spans": self.spans if len(self.spans) else None,
            "estimates": self.estimates and self.estimates.arrays(),
            "controls": self.controls and self.controls.arrays(),
        }

    @property
    def _fixed_ranges(self) -> Ranges:
        fixed = {self.columns.find(name): ends for name, ends in self.settings.ranges.items()}
        return [fixed.get(name) for name in self.columns.numeric]

    def _add_model(self, targets: list[int]) -> None:
        """Add a model for some targets, and for each limited column that has no model yet."""
        modelled = {*targets, *(signal for part in self._parts for signal in part.signals)}
        limited = dict.fromkeys(self._specs["signal"][self._specs["is_chance"]].tolist())
        if signals := targets + [signal for signal in limited if signal not in modelled]:
            self._parts.append(self._new_part(signals))

    def _load_models(self, sections: Sequence[Section]) -> None:
        """Restore each stored model that a prediction still needs."""
        as_new = self._parts[0]
        self._parts = []
        for section in sections:
            signals = as_new.signals
            if section.value("modelled") is not None:
                last = len(self.columns.numeric) - 1
                signals = section.array("modelled", (None,), np.int64, low=0, high=last).tolist()
            if not self._sources(signals):
                continue
            is_as_new = signals == as_new.signals and not self._parts
            part = as_new if is_as_new else self._new_part(signals)
            part.model.load_state(section.section("model"))
            if part.chances and section.value("chances") is not None:
                part.chances.load_state(section.section("chances"))
            self._parts.append(part)
        self._add_model([])
        n_targets = len(self.settings.targets)
        if not self._parts or self._parts[0].signals[:n_targets] != as_new.signals[:n_targets]:
            raise InputError("its model does not predict its targets")
        if self.paths:  # The stored model may have other limited columns, which move its steps.
            self.paths = self._new_paths(self.paths.rows)

    def _sources(self, signals: list[int]) -> dict[int, int]:
        """The `sources` of a model of these signals."""
        horizons = self.settings.horizons
        numbers = {signal: number for number, signal in enumerate(signals)}
        sources = {}
        for place, prediction in enumerate(self.predictions):
            number = numbers.get(self._specs["signal"][place])
            if number is None or prediction.question or prediction.is_estimate:
                continue
            if prediction.label_kind == MEAN:
                sources[place] = number * len(horizons) + horizons.index(prediction.horizon)
            else:
                first = self._first_ahead(number, len(signals))
                sources[place] = first + self.settings.aheads.index(str(prediction.horizon))
        return sources

    def _first_ahead(self, number: int, n_signals: int) -> int:
        """Where one signal's values ahead begin, in the forecast of a model of `n_signals`."""
        return n_signals * len(self.settings.horizons) + number * len(self._aheads)

    def _new_part(self, signals: list[int]) -> _ModelPart:
        settings = self.settings
        timing = self.columns.rate, self.columns.days_a_week
        spec = ModelSpec(
            n_inputs=self.columns.n_inputs,
            ranges=self._fixed_ranges,
            targets=np.array(signals, np.int64),
            horizons=[Horizon.parse(label).rows(*timing) for label in settings.horizons],
            aheads=self._aheads,
            threads=settings.threads,
            known=self.columns.known_places,
        )
        model = table.build(settings.model, spec, settings.alpha, settings.lam)
        sources = self._sources(signals)
        places = list(sources)
        self._specs["source"][places] = list(sources.values())

        limits = {k: asked for k in places if isinstance(asked := self.predictions[k], LimitChance)}
        chances = None
        if limits:
            specs = self._specs[list(limits)]
            chances = Chances(list(limits.values()), specs, model.n_uncertainty)
        return _ModelPart(signals, model, sources, chances)

    def _new_paths(self, rows: list[int]) -> Paths:
        part = self._parts[0]
        targets = self.settings.targets
        steps = [ValueAhead(f"{name}+{n}", name, str(n), n) for name in targets for n in rows]
        places = _prediction_specs(steps, self.columns)
        firsts = [self._first_ahead(number, len(part.signals)) for number in range(len(targets))]
        places["source"] = [first + self._aheads.index(n) for first in firsts for n in rows]
        return Paths(steps, places, self.settings.interval, part.model.n_uncertainty)

    def _new_estimates(self) -> "Estimates":
        from nexting.prediction.estimates import Estimates

        asked = {k: str(p.target) for k, p in enumerate(self.predictions) if p.is_estimate}
        return Estimates(asked, self.columns, self.settings.threads)

    def _new_controls(self, n_rows: int) -> "Controls":
        from nexting.prediction.controls.effects import Controls

        return Controls(self.settings, self.columns, n_rows)

    def _new_intervals(self) -> Intervals | None:
        if not self.settings.interval:
            return None
        asked = [prediction for prediction in self.predictions if prediction.has_interval]
        n_uncertainty = self._parts[0].model.n_uncertainty
        return Intervals(asked, self._specs[: len(asked)], self.settings.interval, n_uncertainty)


def _prediction_specs(predictions: Sequence[Prediction], columns: Columns) -> Records:
    """What kernels need to know of each prediction."""
    specs = records(
        len(predictions),
        place=np.int64,  # Among the predictions.
        signal=np.int64,  # The index of its target. A sum needs none.
        source=np.int64,  # Its column in a model's forecast. For a chance, the value ahead.
        gamma=float,
        is_chance=bool,
        has_surprise=bool,  # The other kinds are predicted after `_predict`.
        is_question=bool,
        is_sum=bool,
    )
    for place, (spec, prediction) in enumerate(zip(specs, predictions, strict=True)):
        spec["place"] = place
        spec["signal"] = 0 if prediction.is_sum else columns.place(str(prediction.target))
        spec["gamma"] = prediction.gamma
        spec["is_chance"] = prediction.is_chance
        spec["has_surprise"] = prediction.has_surprise
        spec["is_question"] = prediction.question is not None
        spec["is_sum"] = prediction.is_sum
    return specs


def _rows_to_know(predictions: Sequence[Prediction]) -> Ints:
    """How many coming rows of the known inputs each prediction needs."""
    needs = [
        0 if p.question or p.is_estimate else rows_to_know(p.rows, p.label_kind == MEAN)
        for p in predictions
    ]
    return np.array(needs, np.int64)


@kernel
def _widen_spans(spans: Floats, places: Ints, values: Floats, learn: bool) -> None:
    for t in range(len(values) if learn else 0):
        for c in range(len(places)):
            value = values[t, places[c]]
            spans[c, 0] = value if value < spans[c, 0] else spans[c, 0]
            spans[c, 1] = value if value > spans[c, 1] else spans[c, 1]


@kernel
def _blank(needs: Ints, coming: Floats, predicted: Floats, low: Floats, high: Floats) -> None:
    """Take back each prediction whose known inputs ran out."""
    for t in range(len(predicted)):
        for k in range(len(needs)):
            has_run_out = False
            for c in range(coming.shape[1] if needs[k] else 0):
                has_run_out |= np.isnan(coming[t + needs[k] - 1, c])
            if has_run_out:
                predicted[t, k] = np.nan
            if has_run_out and k < low.shape[1]:
                low[t, k] = high[t, k] = np.nan


@kernel
def _predict(
    specs: Records,
    surprises: Records,
    values: Floats,
    ranges: Records,
    deltas: Deltas,
    changes: Floats,
    valid: Bools,
    learn: bool,
    out: PredictedRows,
) -> None:
    """A prediction is its target's last value plus the expected change, made a possible value.

    The questions' columns of `out` and `valid` have been filled by their learners.
    """
    for t in range(len(values)):
        n_surprises = 0
        for k in range(len(specs)):
            spec = specs[k]
            i = spec.signal
            if not spec.is_question:
                out.signal[t, k] = values[t, i]
                out.ends[t, k] = False
                out.cuts[t, k] = deltas.starts[t]
                valid[t, k] = deltas.valid[t, i] or deltas.change[t, i] != 0
            out.circle[t, k] = LINE
            if not spec.has_surprise:
                out.surprise[t, k] = 0.0
                continue

            value = out.signal[t, k]
            predicted = out.predicted[t, k] if spec.is_question else changes[t, spec.source]
            if not spec.is_sum:
                possible = ranges[t, i]
                value += possible.offset
                predicted = bounded(deltas.held[t, i] + predicted, possible)
                out.predicted[t, k] = wrapped(predicted - possible.offset, possible.circle)
                out.circle[t, k] = possible.circle

            counts = learn and valid[t, k]
            out.surprise[t, k] = follow_surprise(
                surprises[n_surprises],
                spec,
                value,
                predicted,
                out.ends[t, k],
                out.cuts[t, k],
                counts,
            )
            n_surprises += 1
