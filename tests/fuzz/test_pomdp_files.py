"""Whatever a POMDP file holds, it gives a world that works, or an `InputError`."""

import re
import warnings

import numpy as np

from nexting import InputError, QuestionNetwork
from nexting.worlds import read_pomdp
from tests.worlds.test_pomdp_file import ENTRIES, HEAD, MATRICES, ROWS

_FILES = [
    *(HEAD + body for body in (MATRICES, ROWS, ENTRIES)),
    HEAD + "start: 0.5 0.5\n" + MATRICES + "OO: T : dry\n1 0 0\n0 1 0\nO: R uniform\n",
    "states: 1\nactions: 1\nobservations: 1\nstart include: 0\nT: * identity\nOO: * uniform\n",
]
_PIECES = [
    *sorted({word for text in _FILES for word in text.split()}),
    *(
        ":",
        "::",
        "#",
        "\n",
        "\r",
        "\0",
        "\ufeff",
        "\x85",
        "reset",
        "start exclude:",
        "OO:",
        "²",
        "٣",
    ),
    *("1e999", "1e-320", "-0", "nan", "1_0", "1.0001", "0.99995", "40", "10001", "9" * 400, ""),
]


def _mangled(random):
    words = re.findall(r"\s+|[^\s:]+|:", _FILES[random.integers(len(_FILES))])
    for _ in range(random.integers(1, 5)):
        at, other = random.integers(len(words) + 1, size=2)
        piece = _PIECES[random.integers(len(_PIECES))]
        new = ([piece], [" ", piece, " "], words[other : other + random.integers(20)])
        words[at : at + random.choice([0, 1, 1, 1, 8])] = new[random.integers(3)]
    content = "".join(words).encode()
    at = random.integers(len(content) + 1)
    return content if random.random() < 0.9 else content[:at] + random.bytes(random.integers(3))


def test_mangled_files(fuzz, tmp_path):
    def attempt(random):
        (tmp_path / "model.pomdp").write_bytes(_mangled(random))
        try:
            world = read_pomdp(tmp_path / "model.pomdp")
        except InputError as error:
            assert len(str(error).splitlines()) == 1  # noqa: PT017
            return
        actions, seen, *_ = world.sample(20)
        exact = world.beliefs(actions, seen) @ world.answers(
            QuestionNetwork([None, 0], None, [0, 0])
        )
        assert np.all((exact >= 0) & (exact < 1 + 1e-9))

    with warnings.catch_warnings(action="error"):
        fuzz(attempt, 500)
