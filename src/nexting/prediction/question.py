"""General questions: predictions that end at an event, or that suppose an action is kept."""

import numbers
import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from nexting import checks
from nexting.data.cells import cell_text
from nexting.errors import InputError, unknown
from nexting.prediction.horizons import Horizon


@dataclass(frozen=True)
class Question:
    """A prediction that ends when a column says so, or that supposes one action is kept, or both.

    | Given | The prediction |
    |---|---|
    | `until` | The number of rows until the event |
    | `until`, `target` | The sum of the target's coming values, the event's row included |
    | `keep`, `target`, `horizon` | The target's coming mean, were that action always taken |

    Args:
        name: The name of the prediction's column.
        target: The column to add up or to average.
        horizon: As for `Predictor`. With `until` it is optional, and discounts the sum.
        until: A column that is not 0 on the rows where the event happens.
        keep: The action that is supposed to be taken on this row and on all that follow.
        action: The column of the action taken on each row, whose effect shows on the next.
        actions: Every action that this column may hold.
        probability: The column of the probability with which each row's action was chosen.

    Examples:
        >>> Question("rows_to_bump", until="bump").until
        'bump'
    """

    name: str
    _: KW_ONLY
    target: str | None = None
    horizon: int | float | str | None = None
    until: str | None = None
    keep: int | float | str | None = None
    action: str | None = None
    actions: Sequence[int | float | str] | None = None
    probability: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a question's name is {reprlib.repr(self.name)}; it must be text")
        for field in ("target", "until", "action", "probability"):
            if not isinstance(value := getattr(self, field), str | None) or value == "":
                raise self._refusal(f"has {field}={reprlib.repr(value)}; give a column's name")
        if self.horizon is not None:
            object.__setattr__(self, "horizon", Horizon.parse(self.horizon).label)
        if self.until is None and (self.keep is None or None in (self.target, self.horizon)):
            raise self._refusal("needs until=, or else keep= with a target= and a horizon=")
        parts = {f: getattr(self, f) for f in ("keep", "action", "actions", "probability")}
        absent = [f"{field}=" for field, value in parts.items() if value is None]
        if 0 < len(absent) < len(parts):
            raise self._refusal(f"supposes that an action is kept, so it needs {', '.join(absent)}")
        if not absent:
            self._spell_actions()

    def _spell_actions(self) -> None:
        given = [*self.actions, self.keep] if checks.is_many(self.actions) else [None]
        if not all(
            isinstance(action, str | numbers.Real) and cell_text(action) for action in given
        ):
            raise self._refusal("needs a list of names or numbers as actions=, and one as keep=")
        *actions, keep = (cell_text(action) for action in given)
        if keep not in actions:
            raise self._refusal(f"keeps an {unknown('action', keep, actions)}")
        object.__setattr__(self, "actions", tuple(actions))
        object.__setattr__(self, "keep", keep)

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"question {self.name!r} {fault}")
