"""The network that the flags ask for: a new one, or a saved one that fits them."""

import re
from typing import Any

import numpy as np

from nexting.data.names import listed
from nexting.errors import InputError, unknown
from nexting.loading import load
from nexting.networks.discovery.network import DiscoveringNetwork
from nexting.networks.least_squares import LeastSquaresTDNetwork
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import checked_names
from nexting.networks.td_network import TDNetwork
from nexting.options import given
from nexting.pipeline.networks.options import ModelOptions
from nexting.pipeline.networks.sources import Source
from nexting.worlds.network_scores import AnyNetwork, scored_questions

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


def load_network(path: str) -> AnyNetwork:
    """A saved network."""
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
    source: Source, options: ModelOptions, seed: int, saved: AnyNetwork | None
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


def _discovering(source: Source, seed: int, settings: dict[str, Any]) -> DiscoveringNetwork:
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


def _questions(source: Source, family: str | None) -> QuestionNetwork:
    """Of two symbols, only the second is asked about. Of more, or of bits, each is."""
    n_actions = len(source.action_names)
    n_seen = len(source.observation_names)
    copies = n_seen if source.bits or n_seen > 2 else 1
    parsed = _FAMILY.fullmatch((family or ("tree" if n_actions > 1 else "chain")).lower())
    if parsed is None:
        raise InputError(f"--questions is {family!r}; write it as chain:5, tree:3 or lines:8")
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


def _check_names(source: Source, questions: QuestionNetwork) -> None:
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


def _check_options(source: Source, options: ModelOptions, saved: AnyNetwork) -> None:
    before = saved._settings() | {"learner": learner_name(saved)}
    settings = given(options)
    if isinstance(saved, Network):
        _check_family(source, settings.pop("questions", None), saved.questions)
        longest = 1 if before["lam"] == 0 else saved.questions.depth
        if settings.get("lookahead", 0) > longest == before["lookahead"]:
            del settings["lookahead"]  # It was cut down to the same number before.
    for name, value in settings.items():
        if before.get(name) != value:
            raise InputError(
                f"{_flag(name)} is {value}, but the network was saved with "
                f"{before.get(name, 'none')}; leave it out"
            )


def _check_family(source: Source, family: str | None, saved: QuestionNetwork) -> None:
    if family and _structure(_questions(source, family)) != _structure(saved):
        raise InputError(
            f"--questions is {family}, but the network was saved with "
            f"{len(saved)} others, of depth {saved.depth}; leave it out"
        )


def _structure(questions: QuestionNetwork) -> list[list[int]]:
    wiring = questions._wiring
    return [wiring.parent.tolist(), wiring.action.tolist(), questions._asked.tolist()]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
