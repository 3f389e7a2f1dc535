"""The errors and the warning that the package raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the value, its place and the mend. No state has changed."""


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

    def __str__(self) -> str:
        return f"prediction {self.prediction} diverged at row {self.row}; {self.args[2]}"


class LogWarning(UserWarning):
    """Something in a log was handled by a stated rule, and its owner should know."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest suggested.

    >>> unknown("column", "forse", ["time", "force"])
    InputError("unknown column 'forse'; did you mean 'force'?")
    """
    names = {choice.casefold(): choice for choice in known}
    if nearest := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {names[nearest[0]]!r}?")
    choices = ", ".join(map(repr, list(names.values())[:12])) + (", …" if len(names) > 12 else "")
    return InputError(f"unknown {what} {name!r}; choose from {choices}")
