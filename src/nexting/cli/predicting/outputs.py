"""Where the predictions and the scores go."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout

from nexting.cli.console import print_json, print_table
from nexting.cli.predicting import csv_text
from nexting.cli.predicting.settings import Settings
from nexting.prediction.outcome import Outcome
from nexting.prediction.scores.scoreboard import Scoreboard
from nexting.reports import summary
from nexting.tables import csv_file

_Sink = Callable[[bytes], object]


@contextmanager
def prediction_csv(settings: Settings, *, on_stdout: bool) -> Iterator["PredictionCsv"]:
    """Standard output gets each line at once. A file appears only if the block ends well."""
    with ExitStack() as stack:
        sinks: list[_Sink] = []
        if settings.out_file:
            sinks.append(stack.enter_context(csv_file(settings.out_file)).write)
        if on_stdout:
            sinks.append(_print_at_once)
        yield PredictionCsv(sinks)


class PredictionCsv:
    """A header, then a line for each row: its time, the predictions, and perhaps their surprise."""

    def __init__(self, sinks: Sequence[_Sink]) -> None:
        self._sinks = sinks

    def begin(self, time: str | None, names: Sequence[str]) -> None:
        """Write the header."""
        self._send(csv_text.header([*([time] if time else []), *names]))

    def add(self, outcome: Outcome, stamps: Sequence[str] | None) -> None:
        """Write the next rows."""
        if self._sinks:
            self._send(csv_text.lines(stamps, outcome.outputs))

    def _send(self, text: bytes) -> None:
        for sink in self._sinks:
            sink(text)


def print_results(board: Scoreboard, *, as_json: bool, aside: bool) -> None:
    """Print the scores. They go `aside`, to standard error, where predictions took their place."""
    with redirect_stdout(sys.stderr if aside else sys.stdout):
        if as_json:
            print_json(summary.json_document(board))
            return
        print(f"\n{summary.heading(board)}\n")
        print_table(*summary.table(board.results()))
        print("", *summary.sentences(board), sep="\n")


def _print_at_once(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()
