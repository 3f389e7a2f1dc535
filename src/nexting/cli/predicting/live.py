"""Standard input, answered a row at a time."""

import copy
import gc

import numpy as np

from nexting.cli.predicting.interruptions import Interruptions
from nexting.cli.predicting.model import Model
from nexting.cli.predicting.outputs import PredictionCsv, prediction_csv
from nexting.cli.predicting.run import Run
from nexting.cli.predicting.settings import Settings
from nexting.data.findings import warn
from nexting.data.live import LiveLog, open_live
from nexting.errors import InputError
from nexting.prediction.outcome import Outcome
from nexting.prediction.predictor import Predictor
from nexting.prediction.scores.scoreboard import Scoreboard

_ROWS_SCORED_TOGETHER = 512  # So that far fewer than one row in a hundred waits for the scoring.


def follow(settings: Settings) -> None:
    """Predict until the input ends, the output closes or a signal comes. Each is a good end.

    The model is saved first, and also where reading or writing fails, for the rows that it learned
    from cannot be had again.
    """
    model = Model(settings)
    on_stdout = not settings.as_json or settings.out in (None, "-")
    with open_live(model.options, model.decided) as log, Interruptions() as interruptions:
        run = Run(log, model, settings)
        ending: Exception | None = None
        _warm_up(run.predictor)
        with run.noting_warnings(), prediction_csv(settings, on_stdout=on_stdout) as csv:
            scoring = _Batches(run.digest)
            try:
                csv.begin(log.roles.time, run.digest.engine.output_names)
                _answer_rows(log, run, csv, scoring, interruptions)
            except BrokenPipeError:
                ending = BrokenPipeError()  # Without its errno, from which Typer makes a failure.
            except InputError as error:  # The lines written so far are whole, and are kept.
                ending = error
            except OSError:
                run.checkpoints.save()
                raise
            run.checkpoints.save()
            scoring.hand_over()
            run.digest.finish()
        run.write_report("standard input")
    if ending:
        raise ending
    run.print_results(aside=on_stdout)


def _answer_rows(
    log: LiveLog, run: Run, csv: PredictionCsv, scoring: "_Batches", interruptions: Interruptions
) -> None:
    for row in interruptions.until_signalled(log.rows(), may_stall=True):
        try:
            outcome = run.predictor._step(row.values)
        except InputError as error:
            warn(f"line {row.line} was skipped: {error}")
            continue
        try:
            csv.add(outcome, None if row.stamp is None else [row.stamp])
        finally:
            scoring.add(outcome, row.stamp)
        run.checkpoints.save_if_due(row.line)


def _warm_up(predictor: Predictor) -> None:
    """Spare the rows two long pauses: loading the kernels, and a full garbage collection."""
    spare, columns = copy.deepcopy(predictor), predictor._bound.columns
    kept = {columns.find(q.action): q.keep for q in predictor._settings.questions if q.action}
    digest = Scoreboard(spare._bound)
    for value in (0.5, 1.0, 0.25):
        digest.add(spare._step(dict.fromkeys(columns.numeric, value) | kept), None)
    digest.finish()
    gc.freeze()


class _Batches:
    """Gathers single rows for the digest, whose cost is mostly by the call."""

    def __init__(self, digest: Scoreboard) -> None:
        self._digest = digest
        self._outcomes: list[Outcome] = []
        self._stamps: list[str] = []

    def add(self, outcome: Outcome, stamp: str | None) -> None:
        self._outcomes.append(outcome)
        if stamp is not None:
            self._stamps.append(stamp)
        if len(self._outcomes) == _ROWS_SCORED_TOGETHER:
            self.hand_over()

    def hand_over(self) -> None:
        if self._outcomes:
            rows = Outcome._make(map(np.concatenate, zip(*self._outcomes, strict=True)))
            self._digest.add(rows, self._stamps or None)
            self._outcomes, self._stamps = [], []
