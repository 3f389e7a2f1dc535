"""How a log was read and how far, so that its next part is read in the same way."""

from dataclasses import dataclass, replace
from typing import Self

from nexting.checkpoint import Section, State
from nexting.data.clock import Clock
from nexting.data.durations import UNITS
from nexting.data.log_warnings import WarningCounter
from nexting.data.names import distinct
from nexting.data.options import ReadOptions
from nexting.data.resampling import Resampler
from nexting.data.schema import SAMPLE_ROWS, Schema, stored_choice, stored_names, stored_positive
from nexting.data.stamps import TimeFormat
from nexting.options import given

# The options that hold for a whole log. The others describe the layout of one file.
_LASTING = (
    "encoding", "decimal", "day_first", "time_unit", "time_format", "missing", "resample", "series",
)  # fmt: skip
_OPTIONAL_TEXT = (str, type(None))


@dataclass
class ReadingState:
    """What a checkpoint keeps about its input.

    Attributes:
        options: What the user gave, never what was detected. None if only Python calls gave rows.
        before_resampling: The same for the table that was resampled, if one was.
        resampler: Where resampling stands: the resampler, or its stored state.
    """

    schema: Schema
    clock: Clock
    options: ReadOptions | None = None
    before_resampling: "ReadingState | None" = None
    resampler: Resampler | State | None = None

    def completed(self, options: ReadOptions) -> ReadOptions:
        """These options, with the lasting ones that they leave out taken from the earlier part."""
        earlier = {name: getattr(self.options, name, None) for name in _LASTING}
        return replace(options, **(earlier | given(options)))

    def continued_clock(self, schema: Schema, warnings: WarningCounter) -> Clock:
        """A new clock that stands where this one does."""
        clock = Clock(schema, warnings)
        clock.load_state(Section(self.clock.state()))
        return clock

    def state(self) -> State:
        """All of it, as JSON values and arrays."""
        lasting = {name: getattr(self.options, name) for name in _LASTING} if self.options else None
        return {
            "schema": self.schema.state(),
            "clock": self.clock.state(),
            "options": lasting,
            "before_resampling": self.before_resampling and self.before_resampling.state(),
            "resampler": self.resampler_state(),
        }

    def resampler_state(self) -> State | None:
        """Where resampling stands, if the log was resampled."""
        resampler = self.resampler
        return resampler.state() if isinstance(resampler, Resampler) else resampler

    @classmethod
    def restore(cls, state: Section) -> Self:
        """What `state` stored."""
        restored = cls._with_clock(Schema.restore(state.section("schema")), state.section("clock"))
        if "options" in state:
            options = state.section("options")
            restored.options = ReadOptions(**{name: options.value(name) for name in _LASTING})
        if "before_resampling" in state:
            restored.before_resampling = cls.restore(state.section("before_resampling"))
        restored.resampler = state.value("resampler", (dict, type(None)))
        return restored

    @classmethod
    def from_format_1(cls, roles: Section, timeline: Section, log: Section | None) -> Self:
        """What the first release stored in three sections. `log` came from a command only."""
        time = roles.value("time", _OPTIONAL_TEXT)
        day_first = roles.value("day_first", (bool, type(None)))
        signals = stored_names(log.section("roles") if log else roles, "signals")
        schema = Schema(
            numbers=signals,
            signals=signals,
            time=TimeFormat(time, (time,), day_first=day_first) if time else None,
            episode=roles.value("episode", _OPTIONAL_TEXT),
            rate=stored_positive(roles, "rate"),
            step=stored_positive(roles, "step"),
        )
        options = None
        if log:
            schema, options = _with_format_1_log(schema, log)
        clock = {name: timeline.value(name) for name in ("episode", "second", "opening")} | {
            "latest": log.value("latest") if log else 0,
            "step": schema.step,
            "starts_in_a_row": 0,
            "measured_rows": SAMPLE_ROWS,
        }
        return replace(cls._with_clock(schema, Section(clock, "timeline")), options=options)

    @classmethod
    def _with_clock(cls, schema: Schema, clock_state: Section) -> Self:
        clock = Clock(schema, WarningCounter())
        clock.load_state(clock_state)
        return cls(schema, clock)


def _with_format_1_log(schema: Schema, log: Section) -> tuple[Schema, ReadOptions]:
    """Format 1 stored detected formats as options. They go to the schema, and can be overruled."""
    stored = log.section("options")
    options = ReadOptions(
        encoding=stored.value("encoding"), missing=stored.value("missing") or None
    )
    time = schema.time and replace(
        schema.time,
        unit=stored_choice(stored, "time_unit", *UNITS),
        day_first=stored.value("day_first", (bool, type(None))),
    )
    schema = replace(
        schema,
        columns=tuple(distinct(stored_names(log, "header"))),
        time=time,
        decimal=stored_choice(stored, "decimal", ".", ","),
        decimal_may_be_given=True,
    )
    return schema, options
