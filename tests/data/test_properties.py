"""Whatever the layout and however a file is cut up, a cell gives the float that its text names."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nexting as nx
from nexting.data.formats import delimited, table
from nexting.data.formats import text as text_files
from nexting.data.options import Request
from tests.data.logs import read_live
from tests.fuzz.logs import outcome, untidy_text

_TITLES = ["Grip test", "Subject: 12", "# gain 2, offset 3", "", "Rig 4 of 9", "2024-03-01 10:00"]
_NAMES = ["force", "EMG 1", "x", "Temp (°C)", "a.b", "V", "größe"]


@st.composite
def layouts(draw):
    """A table of random numbers, and the text of it in a random layout."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    delimiter = draw(st.sampled_from([",", ";", "\t", " ", "   ", ", ", "|"]))
    names = ["angle", *draw(st.lists(st.sampled_from(_NAMES), min_size=1, max_size=5, unique=True))]
    # Among spaces, `angle 7` would be as likely a faulty row as a header.
    names += ["7"] * draw(st.integers(0, int(delimiter[0] != " ")))
    numbers = random.normal(size=(draw(st.integers(8, 60)), len(names))) * 10.0 ** random.integers(
        -3, 5
    )
    form = draw(st.sampled_from(["{!r}", "{:.2f}", "{:.0f}", "{:+.5E}"]))
    cells = [[form.format(value) for value in row] for row in numbers.tolist()]
    expected = np.array(cells, float)
    if draw(st.booleans()):
        cells = [[cell.replace(".", ",") for cell in row] for row in cells]
    quoted, trailing = draw(st.booleans()), delimiter * draw(st.integers(0, 2))

    def line(row):
        quote = (f'"{c}"' if quoted or delimiter[0] in c else c for c in row)
        return delimiter.join(quote) + trailing

    lines, above = (
        [line(row) for row in cells],
        draw(st.lists(st.sampled_from(_TITLES), max_size=3)),
    )
    header = [line(names), *[line(["deg"] + ["mV"] * (len(names) - 1))] * draw(st.booleans())]
    for aside in draw(st.lists(st.sampled_from([[""], ["# pause"], above + header]), max_size=2)):
        lines.insert(random.integers(1, len(lines)), "\n".join(aside))
    text = "\n".join([*above, *header, *lines]) + "\n" * draw(st.integers(0, 2))
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return "\ufeff" * draw(st.booleans()) + text.replace("\n", end), names, expected


@settings(max_examples=80)
@given(layouts())
def test_any_layout_gives_the_table_that_was_written(read, layout):
    text, names, expected = layout
    frame = read(text)
    assert (list(frame), read.warnings) == (names, [])
    np.testing.assert_array_equal(frame, expected)


@pytest.mark.parametrize("decimal", ".,")
def test_a_cell_gives_the_same_bits_by_any_path(saved, decimal):
    random = np.random.default_rng(0)
    values = (random.normal(size=1500) * 10.0 ** random.integers(-320, 300, 1500)).tolist()
    fractions = ["0.5", "-0.0", "9007199254740993.0", *map(repr, values)]
    fractions += [f"{value:.25f}" for value in random.random(1500)]
    integers = ["-0", "+7", "007", *map(str, random.integers(-(2**63), 2**63, 3000))]
    rows = list(
        zip(fractions, integers, (cell.lstrip("-") + "1" for cell in integers), strict=True)
    )
    expected = np.array([[float(cell) + 0.0 for cell in row] for row in rows])
    text = "a;b;c\n" + "".join(";".join(row).replace(".", decimal) + "\n" for row in rows)
    paths = [read_live(text, Request(max_magnitude=np.inf)).values]
    with warnings.catch_warnings(action="ignore"):
        paths += [nx.read_log(saved(text + end)) for end in ("", "# aside\n", "x;y;z\n")]
    for frame in paths:
        assert frame.to_numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("seed", range(60))
def test_neither_the_chunks_nor_the_parser_change_rows_or_warnings(saved, monkeypatch, seed):
    random = np.random.default_rng(seed)
    path = saved(untidy_text(random))
    monkeypatch.setattr(delimited, "HEAD_LINES", 25)
    whole = outcome(path)
    monkeypatch.setattr(table, "CHUNK_ROWS", int(random.integers(1, 20)))
    monkeypatch.setattr(text_files, "_PIECE_CHARACTERS", int(random.integers(1, 50)))
    assert outcome(path) == whole
    monkeypatch.setattr(delimited.DelimitedReader, "_split_by_pandas", lambda *_: None)
    assert outcome(path) == whole
