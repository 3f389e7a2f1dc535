"""The errors and the warning that the package raises."""

import difflib
from collections.abc import Iterable

_MAX_CHOICES_SHOWN = 12


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do. No state has changed."""


class DivergenceError(ArithmeticError):
    """A prediction grew without bound.

    Attributes:
        row: Where it happened, counting from 0 over all the rows that the learner has seen.
        prediction: Its place in the bank, which is 0 for a single prediction.
    """

    row: int
    prediction: int

    def __init__(self, row: int, prediction: int, advice: str) -> None:
        super().__init__(row, prediction, advice)
        self.row = row
        self.prediction = prediction
        self._advice = advice

    def __str__(self) -> str:
        return f"prediction {self.prediction} diverged at row {self.row}; {self._advice}"


class LogWarning(UserWarning):
    """A log has a problem, such as a gap or a bad cell. The message says how it was handled."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest suggested.

    >>> unknown("column", "forse", ["time", "force"])
    InputError("unknown column 'forse'; did you mean 'force'?")
    """
    names = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {names[nearest[0]]!r}?")
    choices = ", ".join(map(repr, list(names.values())[:_MAX_CHOICES_SHOWN]))
    if len(names) > _MAX_CHOICES_SHOWN:
        choices += ", …"
    return InputError(f"unknown {what} {name!r}; choose from {choices}")
