"""A run's scores as a JSON document, as a table, and in sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nexting.prediction.scores import Result, Score, Scoreboard

if TYPE_CHECKING:
    from nexting.prediction.controls.effects import RolloutScore

_CLEAR_WIN = 0.98  # The error over the best simple rule's must be below this.
_MOST_WINS_TOLD = 8  # predictions
_MOST_ALARMS_TOLD = 20
_NOTHING = "–"


def json_document(board: Scoreboard) -> dict[str, Any]:
    """What `nexting predict --json` prints."""
    has_interval = board.engine.n_intervals > 0
    entries = [_json_entry(result, has_interval) for result in board.results()]
    document = {"rows": board.rows, "predictions": entries}
    if steps := [step for path in board.paths().values() for step in path]:
        document["steps"] = [_json_entry(step, has_interval) for step in steps]
    if board.rollouts:
        document["rollouts"] = list(map(_json_rollouts, board.rollouts))
    if board.alarms:
        document["alarms"] = [alarm.as_json() for alarm in board.alarms.alarms]
    return document


def heading(board: Scoreboard) -> str:
    """The line above the table."""
    rows = "1 row" if board.rows == 1 else f"{board.rows:,} rows"
    if not (board.engine.predictions and board.rows):
        return f"{rows}."
    has_chance = any(prediction.is_chance for prediction in board.engine.predictions)
    brier = " (for a chance, the Brier score)" if has_chance else ""
    only_estimates = all(prediction.is_estimate for prediction in board.engine.predictions)
    truth = "what was measured" if only_estimates else "what came next"
    return f"{rows}. Mean absolute error against {truth}{brier}:"


def table(results: Sequence[Result]) -> tuple[list[str], list[list[str]]]:
    """The table's headings, and a row of cells for each prediction."""
    headings = ["Target", "Horizon", "Rows scored", "Error", "Best simple rule", "Its error"]
    headings += ["Ratio", "Persistence"]
    rows = [_cells(result) for result in results]
    if any(result.score.coverage is not None for result in results):
        headings.append("Coverage")
        for cells, result in zip(rows, results, strict=True):
            coverage = result.score.coverage
            cells.append(_NOTHING if coverage is None else f"{coverage:.1%}")
    return headings, rows


def sentences(board: Scoreboard) -> list[str]:
    """The lines below the table. Of many predictions, those that simply win are left out."""
    if not board.rows:
        return []
    results = board.results()
    lines = [
        f"{prediction.name}: {full_verdict(score)}"
        for prediction, score in results
        if score.note or not wins(score) or len(results) <= _MOST_WINS_TOLD
    ]
    for target, steps in list(board.paths().items())[:_MOST_WINS_TOLD]:
        if steps[0].score.scored_rows:
            lines.append(f"The path of {target} {path_verdict(steps)}")
    for score in board.rollouts[:_MOST_WINS_TOLD]:
        if len(score.rows):
            lines.append(f"Given the controls, the path of {score.target} {rollout_verdict(score)}")
    if refusal := plans_refused(board):
        lines.append(refusal)
    if board.alarms:
        alarms = board.alarms.alarms
        lines.append(board.alarms.summary())
        lines += map(str, alarms[:_MOST_ALARMS_TOLD])
        if len(alarms) > _MOST_ALARMS_TOLD:
            lines.append(f"These are the first {_MOST_ALARMS_TOLD}. Use --json to see the others.")
    return lines


def wins(score: Score) -> bool:
    """Whether a prediction beats the best simple rule by enough to matter."""
    return score.baseline_ratio is not None and score.baseline_ratio < _CLEAR_WIN


def percent_less_error(score: Score) -> int:
    """By how much it does so, rounded down."""
    return 0 if score.baseline_ratio is None else int(100 * (1 - score.baseline_ratio))


def rule_in_words(score: Score) -> str:
    """The best simple rule, as it is named in a sentence."""
    return "persistence" if score.baseline in (None, "persistence") else f"the {score.baseline}"


def verdict(score: Score) -> str:
    """Whether to trust a prediction, in a few words."""
    if not score.scored_rows:
        return str(score).partition(":")[0]
    rule = rule_in_words(score)
    ratio = score.baseline_ratio
    if ratio is None:
        return f"does not beat {rule}, which made no error"
    if ratio >= 1:
        return f"does not beat {rule}"
    return f"beats {rule}" if wins(score) else f"hardly differs from {rule}"


def full_verdict(score: Score) -> str:
    """The verdict with its margin, and with the score's note."""
    if not score.scored_rows:
        return str(score)
    margin = f", with {percent_less_error(score)}% less error" if wins(score) else ""
    note = f" ({score.note})" if score.note else ""
    return verdict(score) + margin + note


def path_verdict(steps: Sequence[Result]) -> str:
    """Whether to trust a path, of which some steps were scored."""
    scores = [step.score for step in steps if step.score.scored_rows]
    which = "steps" if len(scores) == len(steps) else "steps that could be scored"
    text = f"beats the best simple rule at {sum(map(wins, scores))} of {len(scores)} {which}"
    return text + _held([score.coverage for score in scores if score.coverage is not None])


def rollout_verdict(score: "RolloutScore") -> str:
    """Whether to trust a target's answers to plans, of which some steps were scored."""
    n_wins = (score.mae < _CLEAR_WIN * score.persistence_mae).sum()
    errors = f"error {_figure(score.mae[-1])} against {_figure(score.persistence_mae[-1])}"
    text = f"beats persistence at {n_wins} of {len(score.rows)} steps ({errors} at the last)"
    return text + _held([] if score.coverage is None else score.coverage.tolist())


def plans_refused(board: Scoreboard) -> str | None:
    """The sentence that says why a model with controls cannot answer plans, if it cannot."""
    refusal = board.rollouts[0].refusal if board.rollouts else None
    return refusal and f"Plans will be refused: {refusal}"


def _held(shares: Sequence[float]) -> str:
    if not shares:
        return ""
    span = " to ".join(dict.fromkeys([f"{min(shares):.0%}", f"{max(shares):.0%}"]))
    return f", and its intervals held {span} of the values"


def _cells(result: Result) -> list[str]:
    prediction, score = result
    return [
        *prediction.table_cells,
        f"{score.scored_rows:,}",
        _figure(score.brier if prediction.is_chance else score.mae),
        score.baseline or _NOTHING,
        _figure(score.baseline_brier if prediction.is_chance else score.baseline_mae),
        _NOTHING if score.baseline_ratio is None else f"{score.baseline_ratio:.3f}",
        _figure(None if prediction.is_sum or prediction.is_estimate else score.persistence_mae),
    ]


def _json_entry(result: Result, with_interval: bool) -> dict[str, Any]:
    prediction, score = result
    fields = ["scored_rows", "baseline"]
    if prediction.is_chance:
        fields += ["brier", "baseline_brier"]
    else:
        fields += ["mae", "baseline_mae", "persistence_mae"]
    if with_interval and prediction.has_interval:
        fields.append("coverage")
    if score.note:
        fields.append("note")
    entry = {"name": prediction.name, "target": prediction.target, "horizon": prediction.horizon}
    return entry | {field: getattr(score, field) for field in fields}


def _json_rollouts(score: "RolloutScore") -> dict[str, Any]:
    """Each list has an entry for each of `rows_ahead`."""
    by_step = {"rows_ahead": score.rows, "scored_rows": score.counts, "mae": score.mae}
    by_step["persistence_mae"] = score.persistence_mae
    if score.coverage is not None:
        by_step["coverage"] = score.coverage
    lists = {name: values.tolist() for name, values in by_step.items()}
    return {"target": score.target, **lists, "refusal": score.refusal}


def _figure(value: float | None) -> str:
    """An error, to four digits or more.

    >>> _figure(0.123456), _figure(12345.6), _figure(1e12), _figure(None)
    ('0.1235', '12,346', '1e+12', '–')
    """
    if value is None:
        return _NOTHING
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"
