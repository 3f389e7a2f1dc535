"""Random logs, from the untidy to the senseless, and all that reading one gives."""

import warnings

from nexting.data.options import Request
from nexting.errors import InputError
from tests.data.logs import read_all

CELLS = [
    "", " ", "NaN", "NA", "-", "inf", "1e999", "-0", "1e308", "-1e308", "5e-324", "True", "false",
    "x", "a", "t", "1_0", "1,5", "1.234", "1.234,5", "1 234", '"3"', '"4,5"', '"', '"a\nb"', '5"',
    "9" * 25, "9" * 400, "#", "#N/A", "%", "//", "٣", "−1", "é", "1e", ".", "+", "\xa0", "1d3",
    "2024-01-01", "9999-12-31T23:59:59-12:00", "0001-01-01", "13/04/2024", "03/04/2024", "23:59:59",
    "9999:99", "99999 days 10:00", "10:00:00.000 -> 1", "Total", "sep=;", "on", "off", "-9999",
    "a:1", "a b=1",
]  # fmt: skip
_STAMPS = ["{0}", "{0}e17", "2024-01-01T{1:02}:00Z", "{1}:00:00", "13/04/2024 {1}:00", "x{0}"]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def untidy_text(random):
    """A table in which some cells and lines are odd."""
    delimiter, stamp = pick(random, [",", ";", "\t", " "]), pick(random, _STAMPS)
    decimal, oddness = (
        pick(random, ".." if delimiter == "," else ".,"),
        pick(random, [0.01, 0.05, 0.2]),
    )
    rows = [["t", "a", "b", "c"][: random.integers(1, 5)]]
    for row in range(random.integers(1, 80)):
        numbers = [f"{value:.2f}".replace(".", decimal) for value in random.normal(size=3)]
        cells = [stamp.format(row, row % 24), *numbers][: len(rows[0])]
        cells = [pick(random, CELLS) if random.random() < oddness else cell for cell in cells]
        faults = [[], cells[:-1], [*cells, ""], [*cells, "1"], [""] * len(cells), rows[0]]
        rows.append(pick(random, faults) if random.random() < oddness else cells)
    return "\n".join(map(delimiter.join, rows)) + pick(random, ["", "\n"])


def outcome(path, labels=(), **options):
    """A log's rows, stamps, lines, notes and warnings; or that it was refused."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = read_all(path, Request(labels=labels, takes_labels=True), **options)
        except InputError:
            return "refused"
    stamps = [stamp for block in found.blocks for stamp in block.stamp_texts() or ()]
    texts = [
        [text for block in found.blocks for text in block.labels[n]] for n in found.schema.labels
    ]
    rows = repr([found.values.to_dict(), found.seconds.tolist(), found.starts.tolist(), texts])
    told = [(warning.category.__name__, str(warning.message)) for warning in caught]
    return rows, stamps, found.log.notes(), told
