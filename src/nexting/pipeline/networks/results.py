"""What a run of a network came to, as JSON and as text."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nexting.networks.curves import SOLVED, steps_to_solve, steps_to_stay_solved
from nexting.networks.questions import QuestionNetwork
from nexting.pipeline.networks.models import learner_name
from nexting.worlds import POMDP
from nexting.worlds.network_scores import AnyNetwork, NetworkScore
from nexting.worlds.pomdp_long_walk import LongWalk

_CURVE_ROWS = 12
_LONGEST_BAR = 40  # characters
_MOST_STATES_RANKED = 200  # A larger world's linear dimension takes too long to find.


class Table(NamedTuple):
    """Text to print."""

    headings: list[str]
    rows: list[list[str]]


class NetworkResult:
    """The learning curve and the last answers. `course` is None for steps from a file.

    Attributes:
        json: What `nexting network --json` prints.
        tables: The tables that the command prints.
        sentences: What it prints below them.
    """

    def __init__(
        self,
        network: AnyNetwork,
        scored: QuestionNetwork,
        score: NetworkScore,
        course: LongWalk | None,
    ) -> None:
        questions = network.questions
        tables = {"questions": _with_exact(score.questions, questions, course)}
        self.sentences: list[str] = []
        if score.next_observation is not None:
            tables["next_observation"] = _with_exact(score.next_observation, scored, course)
            self.sentences.append(_what_was_found(questions))
        self.tables = [_curve_table(score.curve)]
        self.tables += [_as_text(table) for table in tables.values() if len(table)]
        self.json: dict[str, Any] = {
            "learner": learner_name(network),
            "steps": int(score.curve["steps"].iloc[-1]),
            "steps_to_solve": None,
            "steps_to_stay_solved": None,
            "linear_dimension": None,
            "question_rank": None,
            "curve": _records(score.curve),
            **{name: _records(table) for name, table in tables.items()},
        }
        if course:
            self._add_solving(score.curve)
        else:
            self.sentences.append(
                "Errors are RMSE against what followed, where a question's actions were taken."
            )
        self.sentences.append(
            "The base error is that of always answering the base rate; late is the last fifth."
        )
        if course and course.world.n_states <= _MOST_STATES_RANKED:
            self._add_ranks(course.world, questions)

    def _add_solving(self, curve: pd.DataFrame) -> None:
        bins = curve["steps"].to_numpy(), curve["error"].to_numpy()
        first = steps_to_solve(*bins)
        lasting = steps_to_stay_solved(*bins)
        when = f"never below {SOLVED}"
        if first < math.inf:
            self.json["steps_to_solve"] = int(first)
            when = f"first below {SOLVED} by step {first:,.0f}"
        if lasting < math.inf:
            self.json["steps_to_stay_solved"] = int(lasting)
            when += f", and always below from step {lasting:,.0f}"
        elif first < math.inf:
            when += ", but it does not stay below"
        self.sentences.append(f"Errors are RMSE against the exact belief: {when}.")

    def _add_ranks(self, world: POMDP, questions: QuestionNetwork | None) -> None:
        dimension = world.linear_dimension()
        rank = world.question_rank(questions) if questions else 1
        self.json |= {"linear_dimension": dimension, "question_rank": rank}
        verdict = "they suffice"
        if rank < dimension:
            verdict = "some predictions are not linear functions of their answers"
        self.sentences.append(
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


def _curve_table(curve: pd.DataFrame) -> Table:
    """Some of the bins, closer together at the start, where most is learned."""
    shown = curve.iloc[np.unique(np.geomspace(1, len(curve), _CURVE_ROWS).round().astype(int)) - 1]
    errors = shown["error"].fillna(0)
    scale = _LONGEST_BAR / max(1e-9, errors.max())
    return _as_text(shown.assign(**{"": ["#" * round(scale * error) for error in errors]}))


def _as_text(table: pd.DataFrame) -> Table:
    headings = [name.replace("_", " ") for name in table.columns]
    return Table(headings, [[*map(_cell, row)] for row in table.itertuples(index=False)])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
