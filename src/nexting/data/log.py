"""What an open log, whether a file or a live stream, says about itself and keeps for a resume."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from nexting.checkpoint import Section, State
from nexting.data.clock import UNITS
from nexting.data.columns import Columns
from nexting.data.findings import Findings
from nexting.data.options import LogOptions
from nexting.data.roles import Roles, find_column
from nexting.errors import InputError

_NAMED = 12


@dataclass(frozen=True)
class Earlier:
    """What was decided about the earlier part of a log, on which a model was saved.

    `latest` is where its times of day had got to, so that they run on past midnight.
    """

    options: LogOptions
    roles: Roles | None = None
    header: Sequence[str] = ()
    latest: int = 0

    @classmethod
    def of(cls, options: LogOptions, decided: State | Section | None) -> "Earlier":
        """Read a `Log.state()`, and fill in from it what the options leave unsaid."""
        if decided is None:
            return cls(options)
        state = decided if isinstance(decided, Section) else Section(decided, "log")
        roles = Roles.restore(state.section("roles"))
        options = replace(
            options.filled_from(state.section("options")),
            time=options.time or roles.time,
            episode=options.episode or roles.episode,
            rate=options.rate or roles.rate,
        )
        header = [str(name) for name in state.value("header", list)]
        return cls(options, roles, header, state.integer("latest"))

    def spelled(self, header: Sequence[str]) -> list[str]:
        """A header as it was spelled before. The rest of a log may also come without one."""
        if not any(header) and len(header) == len(self.header):
            return list(self.header)
        before = {name.casefold(): name for name in self.header if name not in header}
        return [n if n in self.header else before.get(n.casefold(), n) for n in header]

    def kept(self, roles: Roles) -> Roles:
        """The earlier roles, unless the options have asked for others."""
        if (old := self.roles) and (old.episode, old.rate) == (roles.episode, self.options.rate):
            return old if self.options.time is None or old.time == roles.time else roles
        return roles


class Log:
    """A log whose layout and roles have been decided."""

    findings: Findings

    def __init__(
        self, layout: str, header: list[str], columns: Columns, roles: Roles, earlier: Earlier
    ) -> None:
        self.roles, self.columns, self.text_columns = (
            earlier.kept(roles),
            columns.names,
            columns.text,
        )
        self._layout, self._header, self._columns = layout, header, columns
        self._options = earlier.options

    def find(self, name: str) -> str:
        """The column that a user means, or why it cannot be used."""
        found = find_column(name, self.columns + self.text_columns)
        if found in self.text_columns:
            raise InputError(
                f"column {found!r} holds text, not numbers; if a word in it means that a value is "
                "missing, give that word to --missing"
            )
        return found

    @property
    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        roles, columns = self.roles, self._columns
        unused = [name for name in columns.numbers if name not in roles.signals]
        lines = {
            "layout": self._layout + ", decimal commas" * (columns.decimal == ","),
            "time": self._timing(),
            "episode": listed([roles.episode] if roles.episode else []),
            "signals": listed(roles.signals),
            "left out as text": listed(columns.text),
            "left out as counters, clocks or blank, unless named": listed(unused),
        }
        return [f"{topic}: {line}" for topic, line in lines.items() if line]

    def state(self) -> State:
        """What to keep with a model, and to pass as `decided` when it resumes."""
        options, time = replace(self._options, decimal=self._columns.decimal), self._columns.time
        if time:
            options = replace(options, day_first=time.day_first, time_unit=time.unit)
        return {
            "roles": self.roles.state(),
            "options": options.state(),
            "header": self._header,
            "latest": time.latest if time else 0,
        }

    def _timing(self) -> str:
        rate, time = self.roles.rate, self._columns.time
        if rate is None:
            pace = "the rate is unknown, so horizons are in rows unless --rate gives it"
        else:
            pace = f"{rate:.6g} Hz" if rate >= 1 else f"a row every {_in_largest_unit(1 / rate)}"
        if time is None or self.roles.time is None:
            return f"no time column; {pace}"
        names = " and ".join(repr(self._header[at] or time.name) for at in time.places)
        order = {True: ", day first", False: ", month first", None: ""}[time.day_first]
        return f"{names}{order}; {pace}"


def _in_largest_unit(seconds: float) -> str:
    unit = next((unit for unit in ("d", "h", "min") if seconds >= UNITS[unit]), "s")
    return f"{seconds / UNITS[unit]:.6g} {unit}"


def listed(names: Sequence[str]) -> str:
    """Some names, or the first few of many."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put a log's name in the errors that come of reading it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {source}: {error}") from error
