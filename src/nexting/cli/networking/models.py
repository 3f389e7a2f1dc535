"""The network that the flags ask for: a new one, or a saved one that fits them."""

import re
from typing import Any

import numpy as np

from nexting.cli.networking.sources import Source
from nexting.data.names import listed
from nexting.errors import InputError, unknown
from nexting.loading import load
from nexting.networks.least_squares import LeastSquaresTDNetwork
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import checked_names
from nexting.networks.td_network import TDNetwork

LEARNERS = {"least-squares": LeastSquaresTDNetwork, "td": TDNetwork}

_ONLY_TD = ("alpha", "gradient", "answer_network")
_USUAL_QUESTIONS, _USUAL_DEPTH = 32, 16
_MOST_FOR_LEAST_SQUARES = 64  # QuestionNetwork. Past this it is slow, so it must be asked for.
_FAMILY = re.compile(r"(chain|tree|lines)(?:[-:]?(\d{1,9}))?")


def load_network(path: str) -> Network:
    """A saved network."""
    if not isinstance(saved := load(path), Network):
        raise InputError(f"{path} holds a {type(saved).__name__}; resume from a saved network")
    return saved


def learner_name(network: Network) -> str:
    """The name that `--learner` has for a network."""
    return next(name for name, kind in LEARNERS.items() if isinstance(network, kind))


def choose_network(
    source: Source,
    family: str | None,
    learner: str | None,
    settings: dict[str, Any],
    saved: Network | None,
) -> Network:
    """`settings` has None for a flag that was not given."""
    given = {name: value for name, value in settings.items() if value is not None}
    if learner not in (None, *LEARNERS):
        raise unknown("learner", learner, LEARNERS)
    if saved:
        _check_names(source, saved.questions)
        _check_flags(source, family, learner, given, saved)
        return saved
    questions = _questions(source, family or source.family)
    only_td = [name for name in _ONLY_TD if name in given]
    if learner is None:
        learner = "td" if only_td or len(questions) > _MOST_FOR_LEAST_SQUARES else "least-squares"
    if only_td and learner != "td":
        raise InputError(f"{_flag(only_td[0])} applies only to --learner td; leave one out")
    network: Network = LEARNERS[learner](questions, **given)
    return network


def _questions(source: Source, family: str | None) -> QuestionNetwork:
    """Of two symbols, only the second is asked about. Of more, or of bits, each is."""
    n_actions, n_seen = len(source.action_names), len(source.observation_names)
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


def _check_flags(
    source: Source, family: str | None, learner: str | None, given: dict[str, Any], saved: Network
) -> None:
    before = saved._settings() | {"learner": learner_name(saved)}
    for name, value in (given | ({"learner": learner} if learner else {})).items():
        longest = 1 if before["lam"] == 0 else saved.questions.depth
        if before.get(name) != (min(value, longest) if name == "lookahead" else value):
            raise InputError(
                f"{_flag(name)} is {value}, but the network was saved with "
                f"{before.get(name, 'none')}; leave it out"
            )
    if family and _structure(_questions(source, family)) != _structure(saved.questions):
        raise InputError(
            f"--questions is {family}, but the network was saved with "
            f"{len(saved.questions)} others, of depth {saved.questions.depth}; leave it out"
        )


def _structure(questions: QuestionNetwork) -> list[list[int]]:
    wiring = questions._wiring
    return [wiring.parent.tolist(), wiring.action.tolist(), questions._asked.tolist()]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
