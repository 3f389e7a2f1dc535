"""A predictor's arguments, checked, before it has seen any columns."""

import math
import reprlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from nexting import checks
from nexting.checkpoint import Section, State
from nexting.data.options import ReadOptions, column_name, column_names
from nexting.errors import InputError, unknown
from nexting.prediction.alarms.detector import MAX_PERIOD
from nexting.prediction.horizons import Horizon
from nexting.prediction.models import table
from nexting.prediction.models.full.model import check_size
from nexting.prediction.outputs import OutputColumn, output_columns
from nexting.prediction.question import Question
from nexting.prediction.targets import (
    DiscountedMean,
    Limit,
    LimitChance,
    Prediction,
    QuestionSum,
    ValueAhead,
)

MAX_PREDICTIONS = 10_000
MAX_THREADS = 1024

# The settings that checkpoints of format 1 do not have, with the values that they stand for there.
_ADDED_IN_FORMAT_2: dict[str, Any] = {
    "ahead": (),
    "interval": None,
    "limits": (),
    "alarm": None,
    "exclude": (),
    "threads": 1,
}


@dataclass(frozen=True)
class Settings:
    """The arguments of `Predictor`. Columns and horizons are spelled as they were given.

    `model` is no argument: it is the name and version of the model that `learner` stands for.
    """

    targets: list[str]
    horizons: list[str]
    inputs: list[str] | None
    rate: float | None
    time: str | Literal[False] | None
    episode: str | None
    missing: list[str]
    learner: str
    alpha: float | None
    lam: float | None
    ranges: dict[str, tuple[float, float]]
    questions: list[Question]
    surprise: bool
    ahead: list[str]
    interval: float | None
    limits: list[str]
    alarm: str | None
    exclude: list[str]
    threads: int
    model: table.ModelId = table.FIRST_DEFAULT

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """Check the arguments, of which a list may also be given as its one member."""
        given = {**_ADDED_IN_FORMAT_2, **given}
        if not isinstance(given["learner"], str) or given["learner"] not in table.NAMES:
            raise unknown("learner", given["learner"], table.NAMES)
        settings = cls(
            targets=_columns("targets", given["targets"]),
            horizons=_labels("horizon", given["horizons"]),
            inputs=None if given["inputs"] is None else _columns("inputs", given["inputs"]),
            rate=None if given["rate"] is None else checks.positive("rate", given["rate"]),
            time=ReadOptions(time=given["time"]).time,
            episode=None if given["episode"] is None else column_name("episode", given["episode"]),
            missing=list(ReadOptions(missing=given["missing"]).missing_words),
            learner=given["learner"],
            alpha=_parameter("alpha", given["alpha"], given["learner"]),
            lam=_parameter("lam", given["lam"], given["learner"]),
            ranges=_ranges(given["ranges"]),
            questions=checks.listed(given["questions"]),
            surprise=checks.flag("surprise", given["surprise"]),
            ahead=_labels("ahead", given["ahead"]),
            interval=None if given["interval"] is None else _interval(given["interval"]),
            limits=[Limit.parse(limit).label for limit in checks.listed(given["limits"])],
            alarm=None if given["alarm"] is None else _alarm(given["alarm"]).label,
            exclude=_columns("exclude", given["exclude"]),
            threads=checks.whole_number("threads", given["threads"], 1, MAX_THREADS),
        )
        settings._check_predictions()
        model = table.choose(settings.learner, len(settings.names))
        if model.name == "full":
            check_size(settings._n_forecasts)
        return replace(settings, model=model)

    def asked(self) -> list[Prediction]:
        """What is predicted, in the order of the outputs. Horizons are not yet counted in rows.

        The engine needs this order: kinds that have an interval, then chances, then questions.
        """
        return [
            *DiscountedMean.asked(self.targets, self.horizons),
            *ValueAhead.asked(self.targets, self.ahead),
            *LimitChance.asked(self.limits, self.ahead),
            *map(_answer_to, self.questions),
        ]

    def predictions(self, rate: float | None) -> list[Prediction]:
        """What is predicted in a log of `rate` rows a second."""
        return [prediction.at_rate(rate) for prediction in self.asked()]

    @property
    def names(self) -> list[str]:
        """The predictions' names."""
        return [prediction.name for prediction in self.asked()]

    @property
    def output_columns(self) -> list[OutputColumn]:
        """All that is returned for a row."""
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
        of_limits = [Limit.parse(limit).column for limit in self.limits]
        return [*self.targets, *of_limits, *of_questions]

    @property
    def _n_forecasts(self) -> int:
        """The model predicts each target, and each column with a limit, at every distance."""
        columns = {*self.targets, *(Limit.parse(limit).column for limit in self.limits)}
        return len(columns) * (len(self.horizons) + len(self.ahead))

    def alarm_rows(self, rate: float | None) -> float | None:
        """The mean number of rows from one false alarm to the next, if there is an alarm."""
        return None if self.alarm is None else _alarm(self.alarm).rows(rate)

    def state(self) -> State:
        """The settings as JSON values."""
        ranges = {name: list(ends) for name, ends in self.ranges.items()}
        return asdict(self) | {"ranges": ranges, "model": self.model._asdict()}

    @classmethod
    def restore(cls, state: Section) -> Self:
        """The settings that `state` stored."""
        absent = [name for name in _ADDED_IN_FORMAT_2 if name not in state]
        stored = [name for name in cls.__dataclass_fields__ if name not in (*absent, "model")]
        given = {name: state.value(name) for name in stored}
        try:
            given["questions"] = [Question(**fields) for fields in state.value("questions", list)]
        except TypeError as error:
            raise InputError(f"its questions are not in order ({error})") from error
        settings = cls.checked(given)
        return replace(settings, model=table.stored_model(state, settings.learner))

    def _check_predictions(self) -> None:
        for question in self.questions:
            if not isinstance(question, Question):
                raise InputError(
                    f"questions holds {reprlib.repr(question)}; give nexting.Question "
                    "(nexting.QuestionNetwork is for TD networks)"
                )
        if self.limits and not self.ahead:
            raise InputError(
                f"limit {self.limits[0]!r} needs ahead (--ahead), the time in which it may be "
                "passed; give one such as 20 (rows) or 0.5s"
            )
        if self.alarm and not self.targets:
            raise InputError("alarm has no signal to watch; give a target")
        if self.targets and not (self.horizons or self.ahead or self.alarm):
            raise InputError("there is no horizon; give one such as 33 (rows) or 0.5s")
        count = len(self.targets) * (len(self.horizons) + len(self.ahead)) + len(self.questions)
        count += len(self.limits) * len(self.ahead)
        if not (count or self.alarm):
            raise InputError("there is nothing to predict; give a target and a horizon")
        if count > MAX_PREDICTIONS:
            raise InputError(f"{count:,} predictions is past the limit of {MAX_PREDICTIONS:,}")
        if self.interval and not any(prediction.has_interval for prediction in self.asked()):
            raise InputError("interval has nothing to bound; give a target, and a horizon or ahead")
        for name, times in Counter(self.output_names).most_common(1):
            if times > 1:
                raise InputError(f"{name!r} is asked for {times} times; ask for it once")
        for ahead in (Horizon.parse(label, "ahead") for label in self.ahead):
            if not ahead.unit:
                ahead.whole_rows(None)
        if self.rate is not None:
            self.predictions(self.rate)
            self.alarm_rows(self.rate)


def _answer_to(question: Question) -> Prediction:
    kind = DiscountedMean if question.until is None else QuestionSum
    horizon = None if question.horizon is None else str(question.horizon)
    return kind(question.name, question.target, horizon, question=question)


def _labels(setting: str, given: object) -> list[str]:
    return [Horizon.parse(length, setting).label for length in checks.listed(given)]


def _alarm(given: object) -> Horizon:
    return Horizon.parse(given, "alarm", MAX_PERIOD)


def _interval(given: object) -> float:
    share = checks.number("interval", given)
    if not 0 < share < 1:
        raise InputError(f"interval is {share:g}; it must be between 0 and 1, such as 0.9 for 90%")
    return share


def _parameter(name: str, value: object, learner: str) -> float | None:
    """A step size or a trace decay, resolved. It is None for a learner that has no such thing."""
    default = table.default_parameters(learner).get(name)
    if value is None:
        return default
    if default is None:
        raise InputError(
            f"the learner {learner!r} takes no {name}; leave it out, or choose 'true-online'"
        )
    return checks.positive(name, value) if name == "alpha" else checks.number(name, value, 0, 1)


def _columns(what: str, names: object) -> list[str]:
    return list(column_names(what, names))


def _ranges(given: object) -> dict[str, tuple[float, float]]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"ranges is {reprlib.repr(given)}; give {{column: (low, high)}}")
    ranges = {}
    for name, pair in (given or {}).items():
        ends = checks.floats(f"the range of {name!r}", pair).tolist()
        is_pair = isinstance(ends, list) and [type(end) for end in ends] == [float, float]
        if not (is_pair and 0 < ends[1] - ends[0] < math.inf):
            raise InputError(
                f"{name!r} has range {reprlib.repr(pair)}; give finite ends with low < high"
            )
        ranges[column_name("ranges", name)] = (ends[0], ends[1])
    return ranges
