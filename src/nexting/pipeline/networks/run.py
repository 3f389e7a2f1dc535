"""One pass of a network over some steps: choose the network, run it, and say what it came to."""

import math
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nexting import files
from nexting.arrays import Floats
from nexting.data.names import listed
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.files import as_text, csv_file
from nexting.loading import load
from nexting.networks.discovery.network import DiscoveringNetwork
from nexting.networks.least_squares import LeastSquaresTDNetwork
from nexting.networks.network import Network, resolved_lookahead
from nexting.networks.questions import COMPASS_ACTIONS, COMPASS_COLOURS, QuestionNetwork
from nexting.networks.symbols import Steps, checked_names
from nexting.networks.td_network import TDNetwork
from nexting.options import given
from nexting.pipeline.networks.options import (
    ColumnOptions,
    ModelOptions,
    ResultOptions,
    WalkOptions,
)
from nexting.pipeline.networks.steps import COMPASS, StepFile, StepSource, Walk, open_steps
from nexting.pipeline.notes import logger
from nexting.pipeline.signals import Stopped, StopSignals
from nexting.worlds import POMDP
from nexting.worlds.network_scores import (
    SOLVED,
    AnyNetwork,
    NetworkScorer,
    scored_questions,
    steps_to_solve,
    steps_to_stay_solved,
)
from nexting.worlds.pomdp import LongWalk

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
) -> "NetworkResult":
    """Do what `nexting network` does. `progress` is told the steps done, and their total."""
    saved = _resumed(results.resume, results) if results.resume else None
    outputs = [
        files.table(results.out, _is_header_of_answers, "an earlier file of answers"),
        files.figure(results.figure),
        files.checkpoint(results.save, saved._checkpoint_files if saved else {}),
    ]
    files.check_not_inputs([results.out, results.figure], [results.resume])
    files.check_outputs(outputs, [file, walk.world], overwrite=bool(results.force))
    seed = walk.seed
    if file and model.learner == DISCOVER and not file.lower().endswith(".pomdp"):
        walk = replace(walk, seed=None)  # It is only the network's.
    source = open_steps(file, walk, columns, reading, saved, model.questions)
    network = choose_network(source, model, seed or 0, saved)
    logger.info("network: %s", describe(network))
    if isinstance(source, StepFile) and not results.repeat:
        _skip_learned(source, bool(results.frozen))
    if not source.steps:
        if results.save:
            network.save(results.save, overwrite=True)
        return NetworkResult(_empty_json(network), [], [])

    scorer = NetworkScorer(network, source.steps, results.bin, learn=not results.frozen)
    _take_steps(source, network, scorer, results, progress)
    if results.figure:
        _draw(source, scorer, network.questions, results.figure)
    course = source.course if isinstance(source, Walk) else None
    return _result(network, scorer, course)


def _skip_learned(file: StepFile, is_frozen: bool) -> None:
    if not (n_learned := file.count_learned()):
        return
    learned = f"{n_learned:,} steps that the network has learned"
    if is_frozen:
        logger.warning("the file begins with %s, so its errors are no test", learned)
        return
    file.skip(n_learned)
    if file.steps:
        logger.info("skipped %s", learned)
    else:
        logger.warning("no new steps: skipped %s (see --repeat)", learned)


def _take_steps(
    source: StepSource,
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
            for steps, truth in signals.until_received(blocks, may_wait=False):
                answers = scorer.run(steps, truth)
                if stream:
                    text = _rows(scorer.questions, steps, answers).to_csv(
                        header=not done, index=False, lineterminator="\n", float_format="%.6g"
                    )
                    stream.write(text.encode())
                done += len(answers)
                progress(done, source.steps)
            if results.save:
                network._source = source.state(n_learned=0 if results.frozen else done)
            if done < source.steps:
                message = f"stopped by {signals.received} after {done:,} steps"
                if results.save:
                    network.save(results.save, overwrite=True)
                    message += f"; only the network was written, to {results.save}"
                raise Stopped(message)
        if results.save:
            network.save(results.save, overwrite=True)  # It was checked before the run.


def _is_header_of_answers(header: list[str]) -> bool:
    return header[:1] == ["action"] and ": " in header[-1] and header[-1].endswith("?")


def _rows(questions: QuestionNetwork, steps: Steps, answers: Floats) -> pd.DataFrame:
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
    source: StepSource, scorer: NetworkScorer, questions: QuestionNetwork | None, path: str
) -> None:
    """A network that found no questions is drawn with its predictions of the next observation."""
    from nexting.reports.network_figures import network_figure  # Matplotlib is slow to import.
    from nexting.reports.style import save_png

    score = scorer.score()
    if questions is None and score.next_observation is not None:
        score = replace(score, questions=score.next_observation)
    in_compass = source.course if isinstance(source, Walk) and source.family == COMPASS else None
    save_png(network_figure(questions or scorer.questions, score, in_compass), path)


# The network that the flags ask for: a new one, or a saved one that fits them.

DISCOVER = "discover"
LEARNERS: dict[str, Any] = {
    "least-squares": LeastSquaresTDNetwork,
    "td": TDNetwork,
    DISCOVER: DiscoveringNetwork,
}

# The learners that take each option.
_TAKEN_BY = {
    "questions": ("least-squares", "td"),
    "alpha": ("td",),
    "lam": ("least-squares", "td"),
    "lookahead": ("least-squares", "td"),
    "history": ("least-squares", "td"),
    "gradient": ("td",),
    "answer_network": ("td",),
    "max_states": (DISCOVER,),
}
_USUAL_QUESTIONS = 32
_USUAL_DEPTH = 16
_MOST_FOR_LEAST_SQUARES = 64  # questions. Past this it is slow, so it must be asked for.
_FAMILY = re.compile(r"(chain|tree|lines)(?:[-:]?(\d{1,9}))?")


def _resumed(path: str, results: ResultOptions) -> AnyNetwork | None:
    """A saved network, unless this run is the first to save it."""
    is_saved_there = results.save and Path(results.save).resolve() == Path(path).resolve()
    if is_saved_there and not results.frozen and not Path(path).exists():
        logger.info("%s does not exist yet, so a new network starts", path)
        return None
    if not isinstance(saved := load(path), AnyNetwork):
        raise InputError(f"{path} holds a {type(saved).__name__}; resume from a saved network")
    return saved


def learner_name(network: AnyNetwork) -> str:
    """The name that `--learner` has for a network."""
    return next(name for name, kind in LEARNERS.items() if isinstance(network, kind))


def describe(network: AnyNetwork) -> str:
    """The learner, and the questions if they were given to it."""
    if not isinstance(network, Network):
        return f"{DISCOVER}, which searches for its questions"
    questions = network.questions
    return f"{learner_name(network)}, questions: {len(questions)}, depth: {questions.depth}"


def choose_network(
    source: StepSource, options: ModelOptions, seed: int, saved: AnyNetwork | None
) -> AnyNetwork:
    """The saved network if it fits the options and the steps, or else a new one."""
    settings = given(options)
    learner = settings.pop("learner", None)
    if learner not in (None, *LEARNERS):
        raise unknown("learner", learner, LEARNERS)
    if saved:
        _check_names(source, scored_questions(saved))
        _check_options(source, options, saved)
        return saved
    if learner == DISCOVER:
        _check_taken(settings, learner)
        return _discovering(source, seed, settings)
    questions = _questions(source, settings.pop("questions", source.family))
    if learner is None:
        needs_td = any(_TAKEN_BY[name] == ("td",) for name in settings)
        learner = "td" if needs_td or len(questions) > _MOST_FOR_LEAST_SQUARES else "least-squares"
    _check_taken(settings, learner)
    network: Network = LEARNERS[learner](questions, **settings)
    return network


def _check_taken(settings: dict[str, Any], learner: str) -> None:
    for name in settings:
        if learner not in _TAKEN_BY[name]:
            learners = " or ".join(_TAKEN_BY[name])
            raise InputError(f"{_flag(name)} applies only to --learner {learners}; leave one out")


def _discovering(source: StepSource, seed: int, settings: dict[str, Any]) -> DiscoveringNetwork:
    if source.bits:
        raise InputError(
            "--learner discover takes one column of observations; join the bits into one label"
        )
    return DiscoveringNetwork(
        len(source.action_names),
        len(source.observation_names),
        seed,
        action_names=source.action_names,
        observation_names=source.observation_names,
        **settings,
    )


def _questions(source: StepSource, family: str | None) -> QuestionNetwork:
    """Of two symbols, only the second is asked about. Of more, or of bits, each is."""
    if (family or "").lower() == COMPASS:
        if (source.action_names, source.observation_names) != (COMPASS_ACTIONS, COMPASS_COLOURS):
            raise InputError("--questions compass needs the actions and colours of --world compass")
        return QuestionNetwork.compass()
    n_actions = len(source.action_names)
    n_seen = len(source.observation_names)
    copies = n_seen if source.bits or n_seen > 2 else 1
    parsed = _FAMILY.fullmatch((family or ("tree" if n_actions > 1 else "chain")).lower())
    if parsed is None:
        raise InputError(
            f"--questions is {family!r}; write it as chain:5, tree:3, lines:8 or compass"
        )
    depth = int(parsed[2] or _usual_depth(parsed[1], n_actions, _USUAL_QUESTIONS // copies))
    each = {"n_bits": n_seen} if source.bits else {"n_observations": n_seen} if copies > 1 else {}
    make = getattr(QuestionNetwork, parsed[1])
    questions: QuestionNetwork = make(depth=depth, n_actions=n_actions, **each)
    return questions.named(actions=source.action_names, observations=source.observation_names)


def _usual_depth(family: str, n_actions: int, room: int) -> int:
    """The deepest that has no more than `room` questions, or 1."""
    levels = np.arange(1.0, _USUAL_DEPTH + 1)
    widths = n_actions ** (levels if family == "tree" else np.full_like(levels, family == "lines"))
    return max(1, int((np.cumsum(widths) <= room).sum()))


def _check_names(source: StepSource, questions: QuestionNetwork) -> None:
    """A network whose names are numerals fits any names, if there are as many."""
    for what, here, saved in (
        ("actions", source.action_names, questions.action_names),
        ("observations", source.observation_names, questions.observation_names),
    ):
        if saved not in (here, checked_names(what, None, len(here))):
            raise InputError(
                f"the {what} are {listed(here)}, but the network was saved with {listed(saved)}"
            )
    if source.bits != questions._bits:
        raise InputError("of the saved network and these steps, only one observes a vector of bits")


def _check_options(source: StepSource, options: ModelOptions, saved: AnyNetwork) -> None:
    before = saved._settings() | {"learner": learner_name(saved)}
    settings = given(options)
    if isinstance(saved, Network):
        family = settings.pop("questions", None)
        if family and _structure(_questions(source, family)) != _structure(saved.questions):
            raise InputError(
                f"--questions is {family}, but the network was saved with "
                f"{len(saved.questions)} others, of depth {saved.questions.depth}; leave it out"
            )
        lookahead = resolved_lookahead(saved.questions, saved._lam, options.lookahead)
        if lookahead == before["lookahead"]:  # It may have been cut down to that.
            settings.pop("lookahead", None)
    for name, value in settings.items():
        if before.get(name) != value:
            raise InputError(
                f"{_flag(name)} is {value}, but the network was saved with "
                f"{before.get(name, 'none')}; leave it out"
            )


def _structure(questions: QuestionNetwork) -> list[Any]:
    wiring = questions._wiring
    arrays = (wiring.parent, wiring.action, wiring.gamma, questions._asked)
    return [questions._until, *(array.tolist() for array in arrays)]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


# What a run of a network came to, as JSON and as text.

_CURVE_ROWS = 12
_LONGEST_BAR = 40  # characters
_MOST_STATES_RANKED = 200  # A larger world's linear dimension takes too long to find.


PrintedTable = tuple[list[str], list[list[str]]]  # Headings and rows.


class NetworkResult(NamedTuple):
    """What the command prints: `json`, or else the `tables` with the `sentences` below them."""

    json: dict[str, Any]
    tables: list[PrintedTable]
    sentences: list[str]


def _empty_json(network: AnyNetwork) -> dict[str, Any]:
    blank = ("steps_to_solve", "steps_to_stay_solved", "linear_dimension", "question_rank")
    known = {"learner": learner_name(network), "steps": 0}
    return {**known, **dict.fromkeys(blank), "curve": [], "questions": []}


def _result(network: AnyNetwork, scorer: NetworkScorer, course: LongWalk | None) -> NetworkResult:
    """The learning curve and the last answers. `course` is None for steps from a file."""
    score = scorer.score()
    tables = {"questions": _with_exact(score.questions, network.questions, course)}
    sentences = []
    if score.next_observation is not None:
        tables["next_observation"] = _with_exact(score.next_observation, scorer.questions, course)
        sentences.append(_what_was_found(network.questions))
    json = _empty_json(network) | {name: _records(table) for name, table in tables.items()}
    json |= {"steps": int(score.curve["steps"].iloc[-1]), "curve": _records(score.curve)}
    if course:
        sentences.append(_add_solving(json, score.curve))
    else:
        sentences.append(
            "Errors are RMSE against what followed, where a question's actions were taken."
        )
    sentences.append(
        "The base error is that of always answering the base rate; late is the last fifth."
    )
    if course and course.world.n_states <= _MOST_STATES_RANKED:
        sentences.append(_add_ranks(json, course.world, network.questions))
    printed = [_as_text(table) for table in tables.values() if len(table)]
    return NetworkResult(json, [_curve_table(score.curve), *printed], sentences)


def _add_solving(json: dict[str, Any], curve: pd.DataFrame) -> str:
    bins = curve["steps"].to_numpy(), curve["error"].to_numpy()
    first = steps_to_solve(*bins)
    lasting = steps_to_stay_solved(*bins)
    when = f"never below {SOLVED}"
    if first < math.inf:
        json["steps_to_solve"] = int(first)
        when = f"first below {SOLVED} by step {first:,.0f}"
    if lasting < math.inf:
        json["steps_to_stay_solved"] = int(lasting)
        when += f", and always below from step {lasting:,.0f}"
    elif first < math.inf:
        when += ", but it does not stay below"
    return f"Errors are RMSE against the exact belief: {when}."


def _add_ranks(json: dict[str, Any], world: POMDP, questions: QuestionNetwork | None) -> str:
    json["linear_dimension"] = dimension = world.linear_dimension()
    json["question_rank"] = rank = world.question_rank(questions) if questions else 1
    verdict = "they suffice"
    if rank < dimension:
        verdict = "some predictions are not linear functions of their answers"
    return (
        f"The world's linear dimension is {dimension}. With the constant 1, the questions have "
        f"rank {rank}, so {verdict}."
    )


def _what_was_found(questions: QuestionNetwork | None) -> str:
    scoring = "The errors are those of its predictions of the next observation."
    if questions is None:
        return f"It found that it needs no question: the past does not help to predict. {scoring}"
    return f"It found {len(questions)} question{'s' * (len(questions) > 1)}. {scoring}"


def _with_exact(
    table: pd.DataFrame, questions: QuestionNetwork | None, course: LongWalk | None
) -> pd.DataFrame:
    table = table.copy()
    if course and questions:
        table.insert(2, "exact", course.belief @ course.world.answers(questions))
    return table


def _curve_table(curve: pd.DataFrame) -> PrintedTable:
    """Some of the bins, closer together at the start, where most is learned."""
    shown = curve.iloc[np.unique(np.geomspace(1, len(curve), _CURVE_ROWS).round().astype(int)) - 1]
    errors = shown["error"].fillna(0)
    scale = _LONGEST_BAR / max(1e-9, errors.max())
    return _as_text(shown.assign(**{"": ["#" * round(scale * error) for error in errors]}))


def _as_text(table: pd.DataFrame) -> PrintedTable:
    headings = [name.replace("_", " ") for name in table.columns]
    return headings, [[*map(_cell, row)] for row in table.itertuples(index=False)]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
