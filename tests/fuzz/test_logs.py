"""Whatever a log or a duration holds, it is read or it is refused with an `InputError`."""

import warnings
from contextlib import suppress

import numpy as np

from nexting.data.options import Request
from nexting.errors import InputError, LogWarning
from nexting.prediction.targets import MAX_HORIZON, Horizon
from tests.data.forms import FORMS
from tests.data.logs import read_live
from tests.fuzz.logs import CELLS, outcome, pick, untidy_text

_OPTIONS = {
    "time": ["t", "a", "1", ""], "episode": ["t", "b", "2"], "rate": [1e-300, 40, 1e300],
    "missing": ["x", 0, "t", ""], "delimiter": [",", "space", "\\", "#", ".", "-", "^"],
    "decimal": [".", ","], "day_first": [True, False], "time_unit": ["ns", "d"],
    "header": [0, 1, 2, 5], "encoding": ["utf-16", "latin-1", "utf-7"], "labels": [("a",), ("t",)],
    "time_format": ["%H:%M:%S", "%Y", "%Q", "%d/%m/%Y %H:%M"], "series": ["a", "t"],
    "resample": ["1Hz", "1d"], "exclude": ["a", "*"],
}  # fmt: skip
_PIECES = [piece.encode() for piece in (*CELLS, *"\n\n\n\r\0,,;;\t\t  |\ufeff{}[]:")]
_DURATIONS = [*"0123456789..-+e  ", "ms", "s", "min", "h", "d", "e308", "9" * 70, "nan", "٣", "\n"]


def _options(random):
    return {key: pick(random, values) for key, values in _OPTIONS.items() if random.random() < 0.1}


def _mutated(random, content):
    content = content.encode() if isinstance(content, str) else content
    for _ in range(random.integers(6)):
        at = random.integers(pick(random, [min(len(content), 60), len(content)]) + 1)
        piece = pick(random, _PIECES) if random.random() < 0.9 else random.bytes(1)
        content = content[:at] + piece + content[at + pick(random, [0, 1, len(piece), 30]) :]
    return content


def _log(random):
    if random.random() < 0.3:
        return b"".join(pick(random, _PIECES) for _ in range(random.integers(40)))
    return _mutated(random, untidy_text(random))


def _check(path, content, options):
    path.write_bytes(content)
    if (found := outcome(path, **options)) == "refused":
        return False
    assert {category for category, _ in found[-1]} <= {"LogWarning"}
    return True


def test_delimited_text(fuzz, tmp_path):
    read = []
    path = tmp_path / "log.csv"
    fuzz(lambda random: read.append(_check(path, _log(random), _options(random))), 150)
    assert sum(read) > len(read) / 4


def test_every_format_when_damaged(fuzz, tmp_path):
    forms = [form for form in FORMS.values() if form.name != "log.csv"]

    def attempt(random):
        content, name, options = pick(random, forms)
        _check(tmp_path / name, _mutated(random, content), options)

    fuzz(attempt, 60)


def test_streams(fuzz):
    read = []

    def attempt(random):
        read.append(False)
        options = _options(random)
        request = Request(labels=options.pop("labels", ()), takes_labels=True)
        with suppress(InputError), warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", LogWarning)
            found = read_live(_log(random), request, **options)
            assert len(found.values) == len(found.starts) == len(found.seconds)
            read[-1] = bool(np.isfinite(found.values.to_numpy()).any())

    fuzz(attempt, 300)
    assert sum(read) > len(read) / 4


def test_durations(fuzz):
    def attempt(random):
        text = "".join(pick(random, _DURATIONS) for _ in range(random.integers(6)))
        others = [None, True, b"1", [1], 10**400, 1e308, -0.0, float("nan"), random.normal()]
        given = text if random.random() < 0.9 else pick(random, others)
        with suppress(InputError):
            horizon = Horizon.parse(given)
            assert 1 <= horizon.rows(pick(random, [None, 1e-300, 40, 1e300])) <= MAX_HORIZON
            assert Horizon.parse(horizon.label) == horizon

    fuzz(attempt, 2000)
