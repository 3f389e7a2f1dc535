"""One pass of a network over some steps."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.data.options import ReadOptions
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.pipeline.networks import models
from nexting.pipeline.networks.options import (
    ColumnOptions,
    ModelOptions,
    ResultOptions,
    WalkOptions,
)
from nexting.pipeline.networks.results import NetworkResult
from nexting.pipeline.networks.sources import Source, open_source
from nexting.pipeline.networks.walk import Walk
from nexting.pipeline.notes import logger
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.signals import Stopped, StopSignals
from nexting.tables import as_text, csv_file
from nexting.worlds.network_scores import AnyNetwork, NetworkScore, NetworkScorer, StepsWithTruth

# A signal is noticed between blocks, so a block is short where steps are slow.
_TD_BLOCK = 2**16  # steps
_DISCOVERY_BLOCK = 100  # steps

Progress = Callable[[float, float], object]


def run_network(
    file: str | None,
    walk: WalkOptions,
    columns: ColumnOptions,
    model: ModelOptions,
    results: ResultOptions,
    reading: ReadOptions,
    progress: Progress,
) -> NetworkResult:
    """Do what `nexting network` does. `progress` is told the steps done, and their total."""
    outputs = {"out": results.out, "figure": results.figure, "save": results.save}
    check_outputs([file, walk.world], results.resume, **outputs)
    saved = models.load_network(results.resume) if results.resume else None
    seed = walk.seed
    if file and model.learner == models.DISCOVER and not file.lower().endswith(".pomdp"):
        walk = replace(walk, seed=None)  # It is only the network's.
    source = open_source(file, walk, columns, reading, saved)
    network = models.choose_network(source, model, seed or 0, saved)
    logger.info("network: %s", models.describe(network))

    scorer = NetworkScorer(network, source.steps, results.bin, learn=not results.frozen)
    _take_steps(source, network, scorer, results, progress)
    score = scorer.score()
    if results.figure:
        _draw(network.questions, scorer.questions, score, results.figure)
    course = source.course if isinstance(source, Walk) else None
    return NetworkResult(network, scorer.questions, score, course)


def _take_steps(
    source: Source,
    network: AnyNetwork,
    scorer: NetworkScorer,
    results: ResultOptions,
    progress: Progress,
) -> None:
    """If a signal stops the run, only the network is saved."""
    block = _TD_BLOCK if isinstance(network, Network) else _DISCOVERY_BLOCK
    blocks = source.blocks(scorer.questions, block)
    done = 0
    with StopSignals() as signals:
        if results.save:
            signals.defer()
        with csv_file(results.out) if results.out else nullcontext() as stream:
            for steps in signals.until_received(blocks, may_wait=False):
                answers = scorer.run(steps)
                if stream:
                    text = _rows(scorer.questions, steps, answers).to_csv(
                        header=not done, index=False, lineterminator="\n", float_format="%.6g"
                    )
                    stream.write(text.encode())
                done += len(answers)
                progress(done, source.steps)
            if done < source.steps:
                message = f"stopped by {signals.received} after {done:,} steps"
                if results.save:
                    _save(network, source, results.save)
                    message += f"; only the network was written, to {results.save}"
                raise Stopped(message)
        if results.save:
            _save(network, source, results.save)


def _save(network: AnyNetwork, source: Source, path: str) -> None:
    network._source = source.state()
    network.save(path)


def _rows(questions: QuestionNetwork, steps: StepsWithTruth, answers: Floats) -> pd.DataFrame:
    """The lines of `--out`."""
    actions = np.array([as_text(name) for name in questions.action_names], object)
    symbols = np.array([as_text(name) for name in questions.observation_names], object)
    if questions._bits:
        seen = pd.DataFrame(steps.observations, columns=symbols)
    else:
        seen = pd.DataFrame({"observation": symbols[steps.observations[:, 0]]})
    asked = pd.DataFrame(answers, columns=[*map(questions.describe, range(len(questions)))])
    return pd.concat([pd.DataFrame({"action": actions[steps.actions]}), seen, asked], axis=1)


def _draw(
    questions: QuestionNetwork | None, scored: QuestionNetwork, score: NetworkScore, path: str
) -> None:
    """A network that found no questions is drawn with its predictions of the next observation."""
    from nexting.reports.question_figure import plot_network  # Matplotlib is slow to import.
    from nexting.reports.style import save_png

    if questions is None and score.next_observation is not None:
        score = replace(score, questions=score.next_observation)
    save_png(plot_network(questions or scored, score), path)
