"""A predictor's settings, each declared once.

A field of `Settings` is an argument of `Predictor`, a flag, a config key, the help of all three,
a check, and an entry of the checkpoint. To add a setting, add a field. Older checkpoints lack it,
and get its default.

`nexting --help` reads this file, so Numba and pandas are imported only inside its functions.
"""

# ruff: noqa: RUF009 (`_setting` returns a `field`.)

from __future__ import annotations

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

from nexting import checks
from nexting.checkpoint import Section, State
from nexting.data.options import ReadOptions, column_name, column_names
from nexting.errors import InputError, unknown
from nexting.options import Option, apply_checks, declared

if TYPE_CHECKING:
    from nexting.prediction.outputs import OutputColumn
    from nexting.prediction.targets import Horizon, Prediction, Question

MAX_PREDICTIONS = 10_000
MAX_THREADS = 1024

_MODEL_PANEL = "The model"
_LENGTH = {"also": (int, float), "wanted": 'a number of rows, or a duration such as "0.5s"'}


def _setting(kind: type, metavar: str | None, help: str, default: Any = None, **rest: Any) -> Any:
    """A field of `Settings`. `rest` are further fields of `Option`."""
    return field(default=default, metadata={"option": Option(kind, metavar, help, **rest)})


def _reading_setting(name: str, default: Any = None, **changes: Any) -> Any:
    """A field that repeats one of `ReadOptions`, which already has a flag and a config key."""
    option = declared(ReadOptions)[name]._replace(has_flag=False, **changes)
    return field(default=default, metadata={"option": option})


# Checks. Each returns the value in its usual form.


def _each(check: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    """The check of a list, which may also be given as its one member."""
    return lambda given: [check(member) for member in checks.listed(given)]


def _columns(setting: str) -> Callable[[Any], list[str]]:
    return lambda given: list(column_names(setting, given))


def _length(setting: str, given: object) -> Horizon:
    from nexting.prediction.targets import Horizon

    return Horizon.parse(given, setting)


def _alarm_period(given: object) -> Horizon:
    from nexting.prediction.alarms.detector import MAX_PERIOD
    from nexting.prediction.targets import Horizon

    return Horizon.parse(given, "alarm", MAX_PERIOD)


def _learner(given: object) -> str:
    from nexting.prediction.models.table import NAMES

    if not isinstance(given, str) or given not in NAMES:
        raise unknown("learner", given, NAMES)
    return given


def _alarm(given: object) -> str | None:
    return None if _is_none(given) else _alarm_period(given).label


def _is_none(given: object) -> bool:
    """The word `none` is how a flag takes back what a saved model has."""
    return isinstance(given, str) and given.casefold() == "none"


def _limits(given: object) -> list[str]:
    from nexting.prediction.targets import Limit

    return [Limit.parse(limit).label for limit in checks.listed(given) if not _is_none(limit)]


def _question(given: object) -> Question:
    from nexting.prediction.targets import Question

    if not isinstance(given, Question):
        raise InputError(
            f"questions holds {reprlib.repr(given)}; give nexting.Question "
            "(nexting.QuestionNetwork is for TD networks)"
        )
    return given


def _interval(given: object) -> float:
    share = checks.number("interval", given)
    if not 0 < share < 1:
        raise InputError(f"interval is {share:g}; it must be between 0 and 1, such as 0.9 for 90%")
    return share


def _ranges(given: object) -> dict[str, list[float]]:
    if not isinstance(given, Mapping):
        raise InputError(f"ranges is {reprlib.repr(given)}; give {{column: (low, high)}}")
    ranges = {}
    for name, pair in given.items():
        ends = checks.floats(f"the range of {name!r}", pair).tolist()
        is_pair = isinstance(ends, list) and [type(end) for end in ends] == [float, float]
        if not (is_pair and 0 < ends[1] - ends[0] < math.inf):
            raise InputError(
                f"{name!r} has range {reprlib.repr(pair)}; give finite ends with low < high"
            )
        ranges[column_name("ranges", name)] = ends
    return ranges


@dataclass(frozen=True)
class Settings:
    """The arguments of `Predictor`, checked. Columns are spelled as they were given.

    A setting that takes several values becomes a list, and a length becomes text.
    """

    targets: Sequence[str] = _setting(
        str, "NAME", "A column to predict, or a pattern such as 'pump/*'.",
        more="Names match whatever their case and spacing.",
        default=(), flag="--target", repeats=True, check=_columns("targets"),
    )  # fmt: skip
    horizons: Any = _setting(
        str, "H",
        "Predict the weighted mean of the coming values, over rows (33) or a duration (0.5s).",
        more="It is named `force@0.5s`. The units are ms, s, min, h, d and w, and a `timedelta` "
        "is a duration too.",
        default=(), flag="--horizon", repeats=True, **_LENGTH,
        check=_each(lambda given: _length("horizon", given).label),
    )  # fmt: skip
    inputs: Sequence[str] | None = _setting(
        str, "NAME",
        "A column to predict from, or a pattern such as 'imu/*'. By default, every signal.",
        more="`full` and `fast` also use each target's own past.",
        flag="--input", repeats=True, check=_columns("inputs"),
    )  # fmt: skip
    _: KW_ONLY
    rate: float | None = _reading_setting("rate")
    time: str | Literal[False] | None = _reading_setting("time", more="False ignores every clock.")
    episode: str | None = _reading_setting("episode")
    missing: Any = _reading_setting("missing", more="NaN and infinity always mean that.")
    learner: str = _setting(
        str, "NAME",
        "auto (the default), full, fast, true-online, accumulating, replacing, lstd or swift.",
        more="`full` and `fast` need no tuning, and `auto` is `full`. `lstd` learns on moving "
        "averages, and the others on tiles.",
        default="auto", panel=_MODEL_PANEL, check=_learner,
    )  # fmt: skip
    alpha: float | None = _setting(
        float, "A", "For a learner on tiles: the step size, as `nexting sweep` gives it.",
        more="It is divided by the number of active tiles. By default 0.1.",
        panel=_MODEL_PANEL, check=partial(checks.positive, "alpha"),
    )  # fmt: skip
    lam: float | None = _setting(
        float, "L", "For lstd or a learner on tiles: the trace decay λ. By default 0.9.",
        panel=_MODEL_PANEL, check=partial(checks.number, "lam", low=0, high=1),
    )  # fmt: skip
    ranges: Any = _setting(
        dict, None, "`{column: (low, high)}` for the tiles.",
        more="Other inputs are scaled from their past.",
        has_flag=False, wanted="a table of name = [low, high]", check=_ranges,
    )  # fmt: skip
    questions: Any = _setting(
        dict, None, "A further prediction, as a `Question`.",
        default=(), flag="--question", repeats=True, has_flag=False,
        wanted="a [[question]] table with a name", check=_each(_question),
    )  # fmt: skip
    surprise: bool = _setting(
        bool, None, "Add a column of surprise for each prediction.",
        more="`force@1s:surprise` is the recent TD error over its usual size, which is about 1 "
        "while the stream behaves as learned.",
        default=False, check=partial(checks.flag, "surprise"),
    )  # fmt: skip
    ahead: Any = _setting(
        str, "N", "Predict the value exactly this much later: rows or a duration.",
        more="It is named `force+0.5s`. With `ahead`, `horizons` can be left out.",
        default=(), repeats=True, **_LENGTH,
        check=_each(lambda given: _length("ahead", given).label),
    )  # fmt: skip
    interval: float | None = _setting(
        float, "SHARE", "Add bounds that hold the truth this often, such as 0.9.",
        more="They are named `force+0.5s:low` and `force+0.5s:high`.", check=_interval,
    )  # fmt: skip
    limits: Sequence[str] = _setting(
        str, "LIMIT",
        "Predict the chance of passing a limit, such as 'force>2500', within each time ahead. "
        "With --resume, none drops them.",
        more="It is named `force>2500 within 0.5s`.",
        default=(), flag="--limit", repeats=True, check=_limits,
    )  # fmt: skip
    alarm: Any = _setting(
        str, "TIME",
        "Raise alarms on the targets, with about one false alarm in this time (1h) or rows. "
        "With --resume, none drops them.",
        more="The output `alarm` is 1 while a target behaves unusually. It needs no horizon.",
        **_LENGTH, check=_alarm,
    )  # fmt: skip
    path: Any = _setting(
        str, "N", "Learn every step up to this length, for `nexting forecast`: rows or a duration.",
        more="The last step is an output, named `force+0.5s`. `forecast` gives them all.",
        **_LENGTH, check=lambda given: _length("path", given).label,
    )  # fmt: skip
    known: Sequence[str] = _setting(
        str, "NAME",
        "A column whose coming values are known, such as a tariff or a weather forecast.",
        more="It must not react to the targets. A log supplies its own, from later rows.",
        default=(), repeats=True, check=_columns("known"),
    )  # fmt: skip
    controls: Sequence[str] = _setting(
        str, "NAME",
        "A column that you choose, such as a heater's power. A forecast's plan can then set it.",
        more="A row's value is chosen after that row's measurements, and acts only on later rows. "
        "It needs `path`.",
        default=(), flag="--control", repeats=True, check=_columns("controls"),
    )  # fmt: skip
    estimates: Sequence[str] = _setting(
        str, "NAME", "Give a column's value on each row from the other inputs alone.",
        more="It is named `force:estimate`. It is learned where the column has a value, and given "
        "on every row. It needs no target.",
        default=(), flag="--estimate", repeats=True, check=_columns("estimates"),
    )  # fmt: skip
    exclude: Sequence[str] = _reading_setting("exclude", default=())
    threads: int = _setting(
        int, "N", "Share the predictions out among this many threads. It changes no result.",
        default=1, panel=_MODEL_PANEL,
        check=partial(checks.whole_number, "threads", low=1, high=MAX_THREADS),
    )  # fmt: skip

    def __post_init__(self) -> None:
        apply_checks(self)
        object.__setattr__(self, "ranges", self.ranges or {})
        self._check_needs()
        self._check_predictions()
        self._complete_parameters()

    @property
    def model(self) -> str:
        """The name of the model that `learner` stands for."""
        from nexting.prediction.models import table

        return table.choose(self.learner, self._n_predictions)

    @property
    def aheads(self) -> list[str]:
        """The lengths at which each target's value is an output: `ahead`, and the path's end."""
        return [*self.ahead, self.path] if self.path not in (None, *self.ahead) else self.ahead

    def path_rows(self, rate: float | None, days_a_week: int = 7) -> int:
        """The path's length, or 0 if there is none."""
        return _length("path", self.path).whole_rows(rate, days_a_week) if self.path else 0

    def asked(self) -> list[Prediction]:
        """What is predicted, in the order of the outputs. Horizons are not yet counted in rows.

        The engine needs this order: kinds that have an interval, chances, estimates, questions.
        """
        from nexting.prediction import targets as kinds

        predictions = kinds.DiscountedMean.asked(self.targets, self.horizons)
        predictions += kinds.ValueAhead.asked(self.targets, self.aheads)
        predictions += kinds.LimitChance.asked(self.limits, self.ahead or self.aheads)
        predictions += kinds.Estimate.asked(self.estimates)
        for asked in self.questions:
            kind = kinds.DiscountedMean if asked.until is None else kinds.QuestionSum
            predictions.append(kind(asked.name, asked.target, asked.horizon, question=asked))
        return predictions

    def predictions(self, rate: float | None, days_a_week: int = 7) -> list[Prediction]:
        """What is predicted in a log of `rate` rows a second."""
        self._check_size(self.path_rows(rate, days_a_week))
        return [prediction.at_rate(rate, days_a_week) for prediction in self.asked()]

    @property
    def names(self) -> list[str]:
        """The predictions' names."""
        return [prediction.name for prediction in self.asked()]

    @property
    def output_columns(self) -> list[OutputColumn]:
        """All that is returned for a row."""
        from nexting.prediction.outputs import output_columns

        return output_columns(
            self.asked(),
            interval=self.interval is not None,
            surprise=self.surprise,
            alarm=self.alarm is not None,
        )

    @property
    def output_names(self) -> list[str]:
        """The names of the `output_columns`."""
        return [column.name for column in self.output_columns]

    @property
    def needed_columns(self) -> list[str]:
        """The columns whose values are needed, whether or not they are inputs."""
        of_questions = [name for q in self.questions for name in (q.target, q.until) if name]
        return [*self.targets, *self.limited_columns, *self.estimates, *of_questions]

    @property
    def has_durations(self) -> bool:
        """Whether some prediction looks ahead by a time, and not by a number of rows."""
        lengths = (_length("horizon", each.horizon) for each in self.asked() if each.horizon)
        return any(length.duration.unit for length in lengths)

    @property
    def read_options(self) -> ReadOptions:
        """What these settings say about reading."""
        values: dict[str, Any] = {name: getattr(self, name, ()) for name in declared(ReadOptions)}
        return ReadOptions(**{name: value for name, value in values.items() if value != ()})

    def alarm_rows(self, rate: float | None, days_a_week: int = 7) -> float | None:
        """The mean number of rows from one false alarm to the next, if there is an alarm."""
        return None if self.alarm is None else _alarm_period(self.alarm).rows(rate, days_a_week)

    def state(self) -> State:
        """The settings as JSON values. `auto` is stored as the model that it stands for."""
        return asdict(self) | {"learner": self.model}

    @classmethod
    def restore(cls, state: Section) -> Self:
        """The settings that `state` stored."""
        from nexting.prediction.targets import Question

        stored = {each.name: state.value(each.name) for each in fields(cls) if each.name in state}
        try:
            stored["questions"] = [Question(**parts) for parts in state.value("questions", list)]
        except TypeError as error:
            raise InputError(f"its questions are not in order ({error})") from error
        return cls(**stored)

    @property
    def limited_columns(self) -> list[str]:
        from nexting.prediction.targets import Limit

        return [Limit.parse(limit).column for limit in self.limits]

    @property
    def _n_predictions(self) -> int:
        of_targets = len(self.targets) * (len(self.horizons) + len(self.aheads))
        return of_targets + len(self.limits) * len(self.ahead or self.aheads) + len(self.questions)

    def _check_needs(self) -> None:
        """Refuse a setting that lacks another."""
        if self.limits and not self.aheads:
            raise InputError(
                f"limit {self.limits[0]!r} needs ahead (--ahead), the time in which it may be "
                "passed; give one such as 20 (rows) or 0.5s"
            )
        if self.known and not (self.horizons or self.aheads):
            raise InputError("known inputs (--known) need --horizon, --ahead or --path")
        if self.known and self.model != "full":
            raise InputError(
                f"the learner {self.learner!r} takes no known inputs; leave out --learner, so that "
                "the model is 'full', or leave out --known"
            )
        if self.controls and not self.path:
            raise InputError(
                f"the control {self.controls[0]!r} needs path (--path), the length of the longest "
                "plan; give one such as 20 (rows) or 2h"
            )
        if self.path and not self.targets:
            raise InputError("path has no signal to predict; give a target (--target)")
        if self.alarm and not self.targets:
            raise InputError("alarm has no signal to watch; give a target (--target)")
        if self.targets and not (self._n_predictions > len(self.questions) or self.alarm):
            raise InputError(
                "there is no horizon; say how far ahead with --horizon, --ahead or --path: "
                "rows (33) or a duration (0.5s)"
            )
        if not (self._n_predictions or self.alarm or self.estimates):
            raise InputError(
                "there is nothing to predict; name a column to predict with --target, and give a "
                "horizon; `nexting inspect` lists the columns"
            )

    def _check_size(self, path_rows: int) -> None:
        """Refuse too many predictions. In `full`, a path counts by the memory that it takes."""
        from nexting.prediction.models import table
        from nexting.prediction.paths import learned_steps, size_in_predictions

        n_inner_steps = len(self.targets) * len(learned_steps(path_rows)[:-1])
        if (count := self._n_predictions + n_inner_steps) > MAX_PREDICTIONS:
            raise InputError(f"{count:,} predictions is past the limit of {MAX_PREDICTIONS:,}")
        columns = {*self.targets, *self.limited_columns}  # Each is predicted at every distance.
        n_lengths = len(self.horizons) + len(self.ahead) + size_in_predictions(path_rows)
        table.choose(self.learner, len(columns) * n_lengths)

    def _check_predictions(self) -> None:
        is_in_rows = self.path and not _length("path", self.path).duration.unit
        self._check_size(self.path_rows(None) if is_in_rows else 0)
        if self.interval and not any(prediction.has_interval for prediction in self.asked()):
            raise InputError("interval has nothing to bound; give a target, and a horizon or ahead")
        for name, times in Counter(self.output_names).most_common(1):
            if times > 1:
                raise InputError(f"{name!r} is asked for {times} times; ask for it once")
        for ahead in (_length("ahead", label) for label in self.ahead):
            if not ahead.duration.unit:
                ahead.whole_rows(None)
        if self.rate is not None:
            self.predictions(self.rate)
            self.alarm_rows(self.rate)

    def _complete_parameters(self) -> None:
        """Give α and λ their defaults. They stay None for a model that has no such thing."""
        from nexting.prediction.models import table

        defaults = table.default_parameters(self.model)
        for name in ("alpha", "lam"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, defaults.get(name))
            elif name not in defaults:
                raise InputError(
                    f"the learner {self.learner!r} takes no {name}; "
                    "leave it out, or choose 'true-online'"
                )
