"""The options of `nexting network`, beside those for reading."""

from dataclasses import dataclass

from nexting.files import FORCE_HELP
from nexting.options import option


@dataclass(frozen=True, kw_only=True)
class WalkOptions:
    """A random walk through a known world."""

    world: str | None = option(
        str,
        "NAME",
        "cycle, ring, random-walk, float-reset, compass, a size as in ring:8, or a POMDP file.",
    )
    steps: int | None = option(int, "N", "Random steps to take. By default, 20,000.")
    seed: int | None = option(int, "N", "The seed of the walk, and of discover. By default, 0.")
    episode_length: int | None = option(
        int, "N", "Start an episode every N steps. By default 50, if a state has no way out."
    )


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The columns of a file of steps."""

    action: str | None = option(str, "NAME", "The actions' column, if it is not 'action'.")
    observation: list[str] | None = option(
        str,
        "NAME",
        "The observations' column, if it is not 'observation'. Several are a vector of bits.",
        repeats=True,
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Which network learns. From `alpha` on, these are arguments of its class."""

    questions: str | None = option(
        str,
        "FAMILY:DEPTH",
        "chain:5, tree:3, lines:8 or compass. By default, some that suit the steps.",
    )
    learner: str | None = option(
        str,
        "NAME",
        "least-squares (the default), td for the paper's, or discover to find the questions too.",
    )
    alpha: float | None = option(float, "A", "The step size of td. By default, 1.")
    lam: float | None = option(float, "L", "λ, from 0 to 1. By default, 1.")
    lookahead: int | None = option(int, "N", "End each trace after N targets.")
    history: int | None = option(int, "N", "Add the N steps before the last as inputs.")
    gradient: str | None = option(str, "NAME", "For td: paper or cross-entropy.")
    answer_network: str | None = option(str, "NAME", "For td: per-action or printed.")
    max_states: int | None = option(
        int, "N", "For discover: the most hidden states to try. By default, 48."
    )


@dataclass(frozen=True, kw_only=True)
class ResultOptions:
    """What a run writes and prints, and where it starts from."""

    frozen: bool | None = option(bool, None, "Answer without learning.")
    resume: str | None = option(str, "FILE", "Continue from a saved network.")
    repeat: bool | None = option(bool, None, "Learn a file's steps again, if they were learned.")
    bin: int | None = option(int, "N", "Steps in a bin of the learning curve.")
    out: str | None = option(str, "FILE.csv", "Write each step and the answers after it.")
    figure: str | None = option(str, "FILE.png", "Draw the curve and the questions.")
    json: bool | None = option(bool, None, "Print the curve and the answers as JSON.")
    save: str | None = option(
        str, "FILE", "Save the network at the end, and when a signal stops the run."
    )
    force: bool | None = option(bool, None, FORCE_HELP)
