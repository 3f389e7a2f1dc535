"""Missing values, text, faulty lines, and numbers that could be read in two ways."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting.data.names import find_column
from nexting.data.options import Request
from tests.data.logs import read_all


@pytest.mark.parametrize("blank", ["", " ", "NaN", "NAN", "n/a", "null", "-", "inf", "1e999"])
def test_a_blank_cell_is_missing_and_counted(read, blank):
    frame = read(f"a,b,c\n1,2,3\n5,{blank},4\n2,7,1\n3,{blank},8\n6,1,1\n")
    assert_array_equal(frame.b, [2, np.nan, 7, np.nan, 1])
    [warning] = read.warnings
    assert "'b' 2 times, first on line 3" in warning


def test_given_markers_are_missing_however_the_number_is_written(read):
    frame = read("a;b\n1,5;-200\n-200,0;2\nERR;3\n4;4\n", missing=[-200, "ERR"])
    assert_array_equal(frame, [[1.5, np.nan], [np.nan, 2], [np.nan, 3], [4, 4]])
    assert len(read.warnings) == 1


@pytest.mark.parametrize("word", ["oops", "#DIV/0!", "1_0", "0x1F", "1.2.3"])
def test_text_among_numbers_is_missing_and_reported_with_its_line(read, word):
    frame = read(f"a,b\n1,2\n\n{word},3\n4,5\n")
    assert_array_equal(frame.a, [1, np.nan, 4])
    [warning] = read.warnings
    assert f"'a' on line 4 ({word!r})" in warning


def test_a_row_of_missing_values_is_a_row_and_an_empty_one_is_not(read):
    assert_array_equal(read("a,b\n1,2\nNaN,NaN\n,\n3,4\n").a, [1, np.nan, 3])
    assert_array_equal(read('a\n1\n""\n\n3\n').a, [1, np.nan, 3])


def test_a_faulty_first_row_is_not_taken_for_units(read):
    assert len(read("a,b,c\n1,ERR,1\n2,3,4\n5,6,7\n8,9,9\n")) == 4


def test_text_and_empty_columns_are_left_out_and_named(read):
    frame = read("a,who,spare\n1,me,\n2,you,\n")
    assert list(frame) == ["a"]
    [warning] = read.warnings
    assert "'who', 'spare'" in warning
    assert "left out as text: 'who'" in frame.attrs["notes"]


def test_an_episode_column_keeps_its_text(read):
    frame = read("a,trial\n1,NA\n2,\n3,2.0\n", episode="Trial")
    assert frame.trial.tolist() == ["NA", None, "2"]


@pytest.mark.parametrize("index", [False, True])
def test_a_log_of_words_gives_the_labels_that_it_has(saved, index):
    words = {"Action": ["left", "right", "left"], "observation": ["dark", "lit", "lit"]}
    request = Request(optional_labels=("action", "reward", "observation"))
    [block] = read_all(saved(pd.DataFrame(words).to_csv(index=index)), request).blocks
    assert {name: labels.tolist() for name, labels in block.labels.items()} == words


def test_a_fraction_after_many_integers_is_kept(read):
    frame = read("a,b\n" + "1,2\n" * 200_000 + "0.6,2\n")
    assert (len(frame), frame.a.iloc[-1]) == (200_001, 0.6)


@pytest.mark.parametrize("last", ["2", "2,5", "2,5\n", "2,5,", "2,5,-", "2,5,1e"])
def test_a_last_line_cut_short_is_skipped_with_one_warning(read, last):
    assert_array_equal(read("t,a,b\n0,1,2\n1,3,4\n" + last), [[0, 1, 2], [1, 3, 4]])
    [warning] = read.warnings
    assert "cut short on line 4" in warning


def test_lines_with_the_wrong_number_of_cells_are_skipped(read):
    rows = ["1,2"] * 20
    frame = read("\n".join(["a,b", *rows, "3,4,5", "6", *rows, ""]))
    assert_array_equal(frame, [[1, 2]] * 40)
    [warning] = read.warnings
    assert "too many cells on line 22 ('3,4,5'); a row cut short on line 23" in warning


def test_a_stray_quote_does_not_swallow_the_rows_after_it(read):
    assert len(read('a,b,note\n1,2,"open\n' + "3,4,x\n" * 150)) == 151


def test_a_header_repeated_in_another_order_is_refused(read):
    with pytest.raises(nx.InputError, match="line 5 names the columns in another order"):
        read("t,a,b\n0,1,2\n1,1,2\n2,1,2\nt,b,a\n3,2,1\n4,2,1\n5,2,1\n")


@pytest.mark.parametrize(
    "text",
    ["a;b\n1,234;1\n2,345;2\n", 'a,b\n"1,234",1\n"2,345",2\n', "a\n1,234\n2,345\n"],
)
def test_a_comma_that_could_mean_two_things_needs_the_flag(read, text):
    with pytest.raises(nx.InputError, match=r"'1,234' could be 1234 or 1\.234; give --decimal"):
        read(text)
    assert read(text, decimal=",").a.tolist() == [1.234, 2.345]
    assert read(text, decimal=".").a.tolist() == [1234, 2345]


def test_an_ambiguous_number_far_down_is_refused_with_its_line(read):
    with pytest.raises(nx.InputError, match=r"line 5002: '1,234' could be.*--decimal"):
        read("a;b\n" + "998;1\n" * 5000 + "1,234;1\n")


def test_another_number_settles_the_decimal_mark(read):
    assert read("a;b\n1,234;0,5\n1.234;2\n").a.tolist() == [1.234, 1234]
    assert read('a,b\n"1,234",0.5\n1.234,2\n').a.tolist() == [1234, 1.234]


def test_a_point_is_doubted_only_among_hundreds(read):
    with pytest.raises(nx.InputError, match="--decimal"):
        read("a;b\n998;1\n1.360;2\n")
    assert read("a,b\n100,1\n99.234,2\n").a.tolist() == [100, 99.234]
    assert read("a,b\n-999,1\n1.360,2\n").a.tolist() == [-999, 1.36]


def test_repeated_and_blank_names_are_told_apart(read):
    assert list(read("x,x,,x.1\n1,2,3,4\n5,6,7,8\n")) == ["x", "x.2", "3", "x.1"]


def test_a_header_of_numbers_is_named_by_its_line(read):
    assert list(read("400,500\n1.5,2.5\n", header=1)) == ["400", "500"]
    assert list(read("0,1\n1.5,2.5\n3.5,4.5\n")) == ["0", "1"]
    assert len(read("0,1\n1,2\n2,3\n")) == 3


@pytest.mark.parametrize(
    ("told", "found"),
    [("FORCE", "force"), (" emg 1", "EMG_1"), ("t", "t"), ("T", "T"), ("arm", "- arm")],
)
def test_names_match_loosely(told, found):
    assert find_column(told, ["t", "T", "force", "EMG_1", "- arm"]) == found


def test_a_name_that_matches_two_columns_or_none_is_refused():
    with pytest.raises(nx.InputError, match="could be 'Force' or 'FORCE'"):
        find_column("force", ["Force", "FORCE"])
    with pytest.raises(nx.InputError, match="did you mean 'force'"):
        find_column("forse", ["time", "force"])


@pytest.mark.parametrize("cell", ["(1.5)", "1.5-", "−1.5", "－１．５"])
def test_a_negative_number_in_another_style(read, cell):
    assert read(f"a,b\n2.5,1\n{cell},2\n3.5,4\n").a.tolist() == [2.5, -1.5, 3.5]
