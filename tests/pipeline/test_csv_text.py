import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nexting.files import as_text
from nexting.pipeline.outputs import predictions as csv_text


def parsed(text):
    return list(csv.reader(io.StringIO(text.decode(), newline="")))


@given(arrays(np.float64, array_shapes(min_dims=2, max_dims=2)))
def test_every_number_reads_back_exactly(values):
    read = [[float(cell or "nan") for cell in row] for row in parsed(csv_text.lines(None, values))]
    assert np.array_equal(read, values, equal_nan=True)


@given(st.lists(st.text('=+-@ \t\r\n",a1%s'), min_size=1))
def test_every_time_reads_back_as_text(stamps):
    rows = parsed(csv_text.lines(stamps, np.ones((len(stamps), 1))))
    assert rows == [[as_text(stamp), "1.0"] for stamp in stamps]
