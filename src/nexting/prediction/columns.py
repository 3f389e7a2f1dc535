"""Which columns of a log a predictor reads, and in which order."""

import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nexting.arrays import Floats
from nexting.data.log import ReadingState
from nexting.data.names import find_column, is_known, is_pattern, listed, matches, select_columns
from nexting.data.options import Request
from nexting.data.schema import Schema
from nexting.data.values import one_hot, one_hot_names
from nexting.errors import InputError
from nexting.prediction.settings import Settings

_ROLES = ("targets", "known", "controls")

MAX_KNOWN = 64
"""Columns. The time for a row grows with the square of their number."""

KNOWN_LABELS = 16
"""A known column's first so many labels are told apart. Any later ones count as one."""

WITH_PATTERNS = ("targets", "known", "controls", "estimates")
"""The settings whose patterns the first rows replace."""

ABSENT = -1
"""The place in a log of an optional column that it lacks."""


def absent_from(keys: Collection[Any], names: Sequence[str]) -> dict[str, float]:
    """NaN for each of some names that no key spells."""
    spelled = (name for name in names if name not in keys)
    return {name: math.nan for name in spelled if not matches(name, [*map(str, keys)])}


def request_of(settings: Settings) -> Request:
    """What a predictor with these settings asks of a log."""
    chances = [question.probability for question in settings.questions if question.probability]
    actions = [question.action for question in settings.questions if question.action]
    targets = [*settings.needed_columns, *chances]
    planned = [*settings.known, *settings.controls]
    inputs = None if settings.inputs is None else [*settings.inputs, *planned]
    return Request(targets, inputs, actions, takes_labels=True, known=planned)


def with_targets_in(settings: Settings, schema: Schema) -> Settings:
    """The settings with each pattern in those `WITH_PATTERNS` replaced by its signals."""
    found: dict[str, Any] = {name: expanded(name, vars(settings), schema) for name in WITH_PATTERNS}
    if all(names == getattr(settings, name) for name, names in found.items()):
        return settings
    return replace(settings, **found)


def expanded(setting: str, settings: Mapping[str, Any], schema: Schema) -> list[str]:
    """A setting's names, as they are spelled. A pattern adds the signals that no name means.

    A column can have only one of the `_ROLES`, so the names in the others count too.
    """
    names = settings[setting]
    columns = dict.fromkeys([*schema.columns, *schema.numbers])
    signals = [name for name in schema.signals if name not in schema.labelled]
    patterns = [name for name in names if is_pattern(name) and not matches(name, columns)]
    if not patterns:
        return list(names)
    named = [name for role in _ROLES for name in settings[role]] if setting in _ROLES else names
    plain = [name for name in named if not is_pattern(name) or matches(name, columns)]
    taken = {find_column(name, columns) for name in plain}
    targets = []
    for name in names:
        fitting = select_columns([name], columns, signals) if name in patterns else []
        targets += [column for column in fitting if column not in taken] if fitting else [name]
        taken.update(fitting)
    return targets


class Columns:
    """The columns that the settings mean, as a log spells them.

    Args:
        available: The log's columns.
        read: As the attribute, for a model that has learned. It must keep its columns.

    Attributes:
        inputs: The columns to predict from.
        read: The columns to read from a log: the inputs, then any others that are needed.
        numeric: The columns of the engine's values: the same, with one for each label.
        readings: As `numeric`, with an empty name for each column that cannot hold a code.
        n_inputs: How many of the first of those are inputs. Without inputs, the targets are used.
        predicted_places: Where the columns that are predicted are among `read`.
        known: The columns whose coming values are known.
        known_places: Where those are among `numeric`: the numbers, and then the labels.
        controls: The columns that the user chooses.
        planned_places: Where the controls are among `numeric`, and then the `known_places`.
        optional: The columns that are only estimated. Later rows may lack them.
        actions: The columns of labels that questions need.
        rate: Rows a second.
        days_a_week: 5 in a log of working days, where `1w` is 5 rows.
    """

    def __init__(
        self,
        settings: Settings,
        inputs: Sequence[str],
        available: Sequence[str],
        rate: float | None,
        schema: Schema,
        read: Sequence[str] = (),
    ) -> None:
        request = request_of(settings)
        labelled = schema.labelled
        present = set(available)
        named = [*request.targets, *request.labels, *request.known, *settings.ranges]
        for name in request.targets if read else ():
            if not is_known(name, read):
                raise InputError(f"the model does not read {name!r}; start again without --resume")
        self._found = {n: n if n in present else find_column(n, available) for n in named}
        self.inputs = list(inputs)
        roles = Counter(map(self.find, [*request.targets, *request.known]))
        self.optional = [name for name in map(self.find, settings.estimates) if roles[name] == 1]
        self._predicted = list(dict.fromkeys(map(self.find, request.targets)))
        # A model starts with its first inputs, and most of those for labels are still empty.
        ordered = sorted(inputs, key=labelled.__contains__)
        self.known = list(dict.fromkeys(map(self.find, settings.known)))
        self.controls = list(dict.fromkeys(map(self.find, settings.controls)))
        first = list(dict.fromkeys([*(ordered or self._predicted), *self.controls]))
        self.read = list(dict.fromkeys([*first, *read, *self.known, *self._predicted]))
        self.label_places = [place for place, name in enumerate(self.read) if name in labelled]
        self.numeric: list[str] = []
        self.readings: list[str] = []
        self._sources: list[str] = []
        for name in self.read:
            names = one_hot_names(name, labelled[name]) if name in labelled else [name]
            self.numeric += names
            self._sources += [name] * len(names)
            self.readings += [""] * len(names) if name in labelled else names
        self.n_inputs = sum(map(set(first).__contains__, self._sources))
        self.actions = list(dict.fromkeys(map(self.find, request.labels)))
        self.rate = rate
        self.days_a_week = schema.days_a_week
        self._places = {name: place for place, name in enumerate(self.numeric)}
        self._check_roles(settings, labelled)
        self.predicted_places = [self.read.index(name) for name in self._predicted]
        self._known_numbers = [k for k, name in enumerate(self.known) if name not in labelled]
        self._known_labels = [k for k, name in enumerate(self.known) if name in labelled]
        firsts = [self._sources.index(name) for name in self.known]
        self.known_places = [firsts[k] for k in self._known_numbers]
        for label in range(KNOWN_LABELS):
            self.known_places += [firsts[k] + label for k in self._known_labels]
        self.planned_places = [*map(self._sources.index, self.controls), *self.known_places]

    @classmethod
    def in_schema(cls, settings: Settings, schema: Schema) -> Self:
        """The columns in a log that has this schema."""
        available = list(dict.fromkeys([*schema.numbers, *schema.labels, *schema.text]))
        if schema.time and schema.time.name not in available:
            available.append(schema.time.name)
        if settings.inputs is None:
            chances = [q.probability for q in settings.questions if q.probability]
            left_out = {find_column(name, available) for name in chances}
            inputs = [name for name in schema.signals if name not in left_out]
        else:
            selected = select_columns(settings.inputs, available, schema.signals)
            inputs = [name for name in selected if name not in schema.excluded]
        columns = cls(settings, inputs, available, schema.rate, schema)
        columns.places_in(schema)
        return columns

    @property
    def named(self) -> list[str]:
        """Every column that is read, or that the settings mention."""
        return list(dict.fromkeys([*self.read, *self._found.values()]))

    @property
    def request(self) -> Request:
        """What to ask of a later log."""
        planned = self.known + self.controls
        return Request(
            self._predicted, self.read, self.actions, known=planned, optional=self.optional
        )

    def holding(self, places: Iterable[int]) -> list[str]:
        """The log's columns that hold these of `numeric`, each once."""
        return list(dict.fromkeys(self._sources[place] for place in places))

    def find(self, name: str) -> str:
        """The column that a name in the settings means."""
        return self._found[name]

    def place(self, name: str) -> int:
        """Where that column is in the engine's values."""
        return self._places[self._found[name]]

    def widened(self, values: Floats) -> Floats:
        """From the values `[row, read]` to the values `[row, numeric]`."""
        return one_hot(values, self.label_places) if self.label_places else values

    def known_signals(self, values: Floats) -> Floats:
        """From the values `[row, known]` to those of `known_places`."""
        if not self._known_labels:
            return values
        labels = [values[:, self._known_labels] == label for label in range(KNOWN_LABELS)]
        return np.hstack([values[:, self._known_numbers], *labels])

    def places_in(self, schema: Schema) -> list[int]:
        """Where each of `read` is in the blocks of a log that has this schema."""
        places = {name: place for place, name in enumerate(schema.numbers)}
        for name in self.read:
            if name in schema.text or (name == schema.time_name and name not in places):
                raise InputError(
                    f"column {name!r} holds text, not numbers; if a word in it means that a value "
                    "is missing, give that word to --missing"
                )
            if name not in places and name not in self.optional:
                raise InputError(f"column {name!r} is absent, and the predictor reads it")
        return [places.get(name, ABSENT) for name in self.read]

    def _check_roles(self, settings: Settings, labelled: Container[str]) -> None:
        if len(self.known) > MAX_KNOWN:
            raise InputError(f"{len(self.known):,} known inputs is past the limit of {MAX_KNOWN}")
        for name in map(self.find, [*settings.targets, *settings.limited_columns]):
            if name in self.known:
                raise InputError(
                    f"{name!r} is predicted, so it cannot be known: its prediction would be "
                    "given the answer; leave it out of --known"
                )
        targets = list(map(self.find, settings.targets))
        for name in self.controls:
            if name in targets or name in self.known:
                role = "a target" if name in targets else "a known input"
                raise InputError(f"{name!r} is both a control and {role}; give it one role")
            if name in labelled:
                raise InputError(f"the control {name!r} holds labels; give numbers, or on and off")


def check_same_columns(
    settings: Settings, columns: Columns, earlier: ReadingState, schema: Schema
) -> None:
    """Refuse a log whose columns do not continue those of the earlier rows."""
    before = earlier.schema
    if schema.episode != before.episode:
        raise differing_settings({"episode": (before.episode, schema.episode)})
    if schema.time and before.time_name not in (schema.time.name, *schema.time.parts):
        raise differing_settings({"time": (before.time_name, schema.time.name)})
    columns.places_in(schema)  # An absent column is the likelier cause, so it is named first.
    if inputs := [name for name in columns.inputs if name in schema.excluded]:
        raise InputError(f"cannot resume: {listed(inputs)} is an input, so it cannot be excluded")
    # Where every signal is an input, the user would expect a new column to become one too.
    if earlier.options is None or settings.inputs is not None:
        return
    known = {*before.columns, *columns.named, *schema.excluded, schema.time_name}
    if added := [name for name in schema.numbers if name not in known]:
        raise InputError(
            f"cannot resume: this log has {listed(added)}, which the model's did not; "
            "leave that out with --exclude"
        )


def differing_settings(differences: dict[str, tuple[object, object]]) -> InputError:
    """The error for settings that are not a saved model's. Each is (as saved, as given)."""
    parts = [
        f"{name} {_shown(saved)}, not {_shown(new)}" for name, (saved, new) in differences.items()
    ]
    return InputError(
        f"cannot resume: the model was saved with {'; and '.join(parts)}; "
        "leave out what differs, or start again without --resume"
    )


def _shown(value: object) -> str:
    return "none" if value in (None, [], {}) else repr(value)
