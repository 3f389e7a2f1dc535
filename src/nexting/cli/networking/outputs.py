"""Running the steps, and what `nexting network` writes and prints."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.cli.console import print_json, print_table, progress_bar, tell
from nexting.cli.networking.models import learner_name
from nexting.cli.networking.sources import Source
from nexting.networks.curves import SOLVED, steps_to_solve
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.tables import as_text, csv_file
from nexting.worlds.network_scores import NetworkScore, NetworkScorer, StepsWithTruth

_CURVE_ROWS, _BAR = 12, 40


def run(source: Source, network: Network, card: NetworkScorer, out: str | None) -> None:
    """Take every step, and write it to `out` with the answers after it."""
    questions, done = network.questions, 0
    tell(f"network: {learner_name(network)}, questions: {len(questions)}, depth: {questions.depth}")
    with progress_bar("Steps") as move, csv_file(out) if out else nullcontext() as stream:
        for steps in source.blocks(questions):
            answers = card.run(steps)
            if stream:
                rows = _rows(questions, steps, answers)
                rows.to_csv(
                    stream, header=not done, index=False, lineterminator="\n", float_format="%.6g"
                )
            move(done := done + len(answers), source.steps)


def _rows(questions: QuestionNetwork, steps: StepsWithTruth, answers: Floats) -> pd.DataFrame:
    actions, names = (
        np.array([as_text(name) for name in names], object)
        for names in (questions.action_names, questions.observation_names)
    )
    if questions._bits:
        seen = pd.DataFrame(steps.observations, columns=names)
    else:
        seen = pd.DataFrame({"observation": names[steps.observations[:, 0]]})
    asked = pd.DataFrame(answers, columns=[*map(questions.describe, range(len(questions)))])
    return pd.concat([pd.DataFrame({"action": actions[steps.actions]}), seen, asked], axis=1)


def show(
    network: Network, score: NetworkScore, exact: Floats | None, figure: str | None, json: bool
) -> None:
    """The learning curve and the final answers. `exact` is None where they are unknown."""
    if figure:
        from nexting.reports.question_figure import plot_network
        from nexting.reports.style import save_png

        save_png(plot_network(network.questions, score), figure)
    table, ends, errors = score.questions.copy(), score.curve["steps"], score.curve["error"]
    solved = math.inf
    if exact is not None:
        table.insert(2, "exact", exact)
        solved = steps_to_solve(ends.to_numpy(), errors.to_numpy())
    if json:
        totals = {"learner": learner_name(network), "steps": int(ends.iloc[-1])}
        totals["steps_to_solve"] = int(solved) if solved < math.inf else None
        print_json(totals | {"curve": _records(score.curve), "questions": _records(table)})
        return
    _print_curve(score.curve)
    print()
    headings = [name.replace("_", " ") for name in table.columns]
    print_table(headings, ([*map(_cell, row)] for row in table.itertuples(index=False)))
    print()
    if exact is None:
        print("Errors are RMSE against what followed, where a question's actions were taken.")
    else:
        when = f"first below {SOLVED} by step {solved:,.0f}" if solved < math.inf else None
        print(f"Errors are RMSE against the exact belief: {when or f'never below {SOLVED}'}.")
    print("The base error is that of always answering the base rate; late is the last fifth.")


def _print_curve(curve: pd.DataFrame) -> None:
    """Some of the bins, closer together at the start, where most is learned."""
    shown = curve.iloc[np.unique(np.geomspace(1, len(curve), _CURVE_ROWS).round().astype(int)) - 1]
    scale = _BAR / max(1e-9, shown["error"].fillna(0).max())
    bars = ["#" * round(scale * error) for error in shown["error"].fillna(0)]
    cells = zip(shown["steps"], shown["error"], bars, strict=True)
    print_table(["steps", "error", ""], ([*map(_cell, row)] for row in cells))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
