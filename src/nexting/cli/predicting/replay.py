"""A log file, predicted block by block in constant memory."""

from collections.abc import Iterable
from pathlib import Path

import typer

from nexting.cli.console import progress_bar, tell
from nexting.cli.predicting.interruptions import Interruptions
from nexting.cli.predicting.model import Model
from nexting.cli.predicting.outputs import PredictionCsv, prediction_csv
from nexting.cli.predicting.run import Run
from nexting.cli.predicting.settings import Settings
from nexting.data.blocks import Block
from nexting.data.reading import open_log
from nexting.prediction.scores.scoreboard import Scoreboard


def replay(file: str, settings: Settings, *, drawn: bool = False) -> Scoreboard:
    """Predict a whole file, write the outputs and print the scores.

    The model is saved last. A run that fails has changed no file, unless it lasted until a save
    at the interval, and then it says where to resume.
    """
    model, on_stdout = Model(settings), settings.out == "-"
    interruptions = Interruptions(patient=settings.save is not None)
    with open_log(file, model.options, model.decided) as log, interruptions:
        run = Run(log, model, settings, drawn=drawn)
        with (
            run.checkpoints.telling_where_to_resume(),
            run.noting_warnings(),
            prediction_csv(settings, on_stdout=on_stdout) as csv,
        ):
            csv.begin(log.roles.time, run.digest.engine.output_names)
            blocks = interruptions.until_signalled(log.blocks(), may_stall=not Path(file).is_file())
            last_line = _predict_blocks(blocks, run, csv)
            if interruptions.cut_short:
                run.checkpoints.save()
                advice = run.checkpoints.how_to_resume(last_line)
                tell(f"stopped by {interruptions.received}; only the model was written: {advice}")
                raise typer.Exit(1)
            run.digest.finish()
            run.write_report(Path(file).name)
        run.checkpoints.save()
    run.print_results(aside=on_stdout)
    return run.digest


def _predict_blocks(blocks: Iterable[Block], run: Run, csv: PredictionCsv) -> int:
    """Return the line of the last row that was learned from."""
    last_line = 0
    with progress_bar("Predicting") as move_bar:
        for block in blocks:
            if not run.digest.rows:
                run.model.check_rate(block.frame)
            outcome = run.predictor._run(block.frame)
            stamps = None if block.stamps is None else block.stamps.tolist()
            csv.add(outcome, stamps)
            run.digest.add(outcome, stamps)
            last_line = int(block.lines[-1])
            run.checkpoints.save_if_due(last_line)
            move_bar(block.done, 1)
    return last_line
