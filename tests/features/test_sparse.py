import numpy as np
import pytest
import scipy.sparse

import nexting as nx
from nexting.features import sparse


def test_a_block_gives_its_rows():
    block = nx.Sparse([[0, 1], [2, 3]], [[0.5, 1], [2, 4]])
    assert [row.indices.tolist() for row in block] == [[0, 1], [2, 3]]
    assert [row.values.tolist() for row in block] == [[0.5, 1], [2, 4]]
    assert block[1:].values.tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("whole numbers", ([0.5],)),
        ("whole numbers", ([True, False],)),
        ("unequal length", ([[0], [1, 2]],)),
        (r"indices has shape \(\)", (3,)),
        ("one value for each index", ([0, 1], [1.0])),
    ],
)
def test_bad_input_is_named(cause, arguments):
    with pytest.raises(nx.InputError, match=cause):
        nx.Sparse(*arguments)


def test_a_malformed_matrix_never_reaches_a_kernel():
    matrix = scipy.sparse.csr_array(np.eye(3))
    matrix.indptr[1] = 99
    with pytest.raises(nx.InputError, match="malformed"):
        nx.TrueOnlineTD(3).run(matrix, 0)


def test_a_row_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(sparse, "MAX_ROW_ENTRIES", 2)
    nx.TrueOnlineTD(3).run(nx.Sparse([[0, 1]] * 5), 0)
    with pytest.raises(nx.InputError, match="past the limit of 2 entries"):
        nx.TrueOnlineTD(3).start(nx.Sparse([0, 1, 2]))
