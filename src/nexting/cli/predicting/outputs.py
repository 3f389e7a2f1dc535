"""Where the predictions and the scores go."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout

import numpy as np

from nexting.cli.console import print_json, print_table
from nexting.cli.predicting import csv_text
from nexting.cli.predicting.settings import Settings
from nexting.prediction.outcome import Outcome, surprise_name
from nexting.reports.results import HEADINGS, Result
from nexting.tables import csv_file

_Sink = Callable[[bytes], object]

_MOST_WINS_TOLD = 8


@contextmanager
def prediction_csv(settings: Settings, *, on_stdout: bool) -> Iterator["PredictionCsv"]:
    """Standard output gets each line at once. A file appears only if the block ends well."""
    with ExitStack() as stack:
        sinks: list[_Sink] = []
        if settings.out_file:
            sinks.append(stack.enter_context(csv_file(settings.out_file)).write)
        if on_stdout:
            sinks.append(_print_at_once)
        yield PredictionCsv(sinks, settings.surprise)


class PredictionCsv:
    """A header, then a line for each row: its time, the predictions, and perhaps their surprise."""

    def __init__(self, sinks: Sequence[_Sink], surprise: bool) -> None:
        self._sinks, self._surprise = sinks, surprise

    def begin(self, time: str | None, names: Sequence[str]) -> None:
        """Write the header."""
        surprises = map(surprise_name, names if self._surprise else ())
        self._send(csv_text.header([*([time] if time else []), *names, *surprises]))

    def add(self, outcome: Outcome, stamps: Sequence[str] | None) -> None:
        """Write the next rows."""
        if self._sinks:
            values = outcome.predicted
            if self._surprise:
                values = np.hstack([values, outcome.surprise])
            self._send(csv_text.lines(stamps, values))

    def _send(self, text: bytes) -> None:
        for sink in self._sinks:
            sink(text)


def print_results(rows: int, results: Sequence[Result], *, as_json: bool, aside: bool) -> None:
    """Print the scores. They go `aside`, to standard error, where predictions took their place."""
    with redirect_stdout(sys.stderr if aside else sys.stdout):
        if as_json:
            print_json({"rows": rows, "predictions": [result.as_json() for result in results]})
            return
        counted = "1 row" if rows == 1 else f"{rows:,} rows"
        print(f"\n{counted}. Mean absolute error against what came next:\n")
        print_table(HEADINGS, [result.cells() for result in results])
        print()
        for result in results:
            if not result.wins or result.caveat or len(results) <= _MOST_WINS_TOLD:
                print(f"{result.prediction.name}: {_in_words(result)}")


def _in_words(result: Result) -> str:
    saving = f", with {result.percent_less_error}% less error" if result.wins else ""
    return result.verdict + saving + (f" ({result.caveat})" if result.caveat else "")


def _print_at_once(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()
