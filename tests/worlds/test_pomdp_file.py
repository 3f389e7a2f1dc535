import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting import InputError, QuestionNetwork
from nexting.worlds import float_reset, pomdp_file, read_pomdp
from nexting.worlds.pomdp_file import parse

HEAD = """\
discount: 0.9
values: cost
states: dry wet
actions: T R
observations: sun cloud rain
"""
MATRICES = """\
T: T
0.7 0.3
0.4 0.6
T: R
1 0
0 1
O: *
0.8 0.2 0
0 0.5 0.5
"""
ROWS = """\
T: * identity  # Later lines overwrite earlier ones.
T:T:dry .7 3e-1
T : 0 : wet
0.4
0.6
O: * uniform
O: * : 0 0.8 0.2 0.0
O: * : wet 0 +0.5 0.5
R: * : dry
1 2 3 4 5 6
R: R : * : wet -1 -2 -3
"""
ENTRIES = """\
O: * : * : * 0.5  O: * : wet : sun 0  O: * : dry : sun 0.8  O: * : dry : 1 0.2  O: * : 0 : 2 0
T: R : dry : dry 1  T: R : wet : wet 1
T: T : * : dry 0.7  T: T : * : wet 0.3  T: T : wet : dry 0.4  T: T : wet : wet 0.6
R: * : * : * : * 0
"""
WHOLE = HEAD + MATRICES


@pytest.mark.parametrize("body", [MATRICES, ROWS, ENTRIES])
def test_every_form_gives_the_same_model(body):
    world = parse(HEAD + body)
    assert_allclose(world._dynamics.transitions, [[[0.7, 0.3], [0.4, 0.6]], np.eye(2)])
    assert_allclose(world._dynamics.emissions[:, 0], [[[0.8, 0.2, 0], [0, 0.5, 0.5]]] * 2)
    assert (world.action_names, world.observation_names) == (("T", "R"), ("sun", "cloud", "rain"))


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start:\n0.25 0.75", [0.25, 0.75]),
        ("start: 1 0", [1, 0]),
        ("start: 1", [0, 1]),
        ("start: wet", [0, 1]),
        ("start: wet dry", [0.5, 0.5]),
        ("start include: 0", [1, 0]),
        ("start  exclude : dry", [0, 1]),
    ],
)
def test_every_form_of_start(line, start):
    assert_allclose(parse(f"{HEAD}{line}\n{MATRICES}")._dynamics.start, start)
    world = parse(f"{HEAD}{line}\n{MATRICES}T: R : dry reset")
    assert_allclose(world._dynamics.transitions[1, 0], start)


def test_an_observation_may_depend_on_the_state_left():
    emissions = parse(WHOLE + "OO: T : dry : * 0 0 1\nO: T : dry 0 1 0")._dynamics.emissions
    assert_allclose(emissions[0], [[[0, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0.5, 0.5]]])
    assert_allclose(emissions[1], [[[0.8, 0.2, 0], [0, 0.5, 0.5]]] * 2)


def test_a_step_that_cannot_happen_needs_no_observation():
    world = parse(HEAD + "T: * identity OO: * : dry : dry 1 0 0 OO: * : wet : wet 0 1 0")
    assert world.answers(QuestionNetwork.chain(1)).tolist() == [[0], [1]]


def test_rounded_rows_are_made_exact():
    world = parse(WHOLE + "O: * : dry 0.33333 0.33333 0.33333")
    assert_allclose(world._dynamics.emissions[0, 0, 0], 1 / 3, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WHOLE.replace("0.4 0.6", "0.4 0.5"), "line 8: 'T: T : wet' sums to 0.9"),
        (WHOLE + "O: R : wet : sun 0.1", "line 15: 'O: R : wet' sums to 1.1"),
        (WHOLE + "OO: R : wet : wet : sun 1", "line 15: 'OO: R : wet : wet' sums to 2"),
        (WHOLE.replace("0.4 0.6", "1.4 -0.4"), "line 8: '1.4' is not a probability"),
        (WHOLE.replace("0.4 0.6", "0,4 0,6"), "line 8: '0,4' is not a probability"),
        (WHOLE.replace("0.4 0.6", "nan 0.6"), "line 8: 'nan' is not a probability"),
        (WHOLE.replace("0.4 0.6", "0.4 0.6 0"), "line 6: 'T: T' has 5 of 4 numbers"),
        (WHOLE[:-8], "line 12: 'O: \\*' has 4 of 6 numbers; is it cut off"),
        (WHOLE[: WHOLE.index("O:")], "no line gives the row 'O: T : dry'; is the file cut off"),
        (WHOLE + "R: T :", "line 15: R: lacks its state"),
        (WHOLE + "R: T : * : * : * lots", "line 15: 'lots' is not a number"),
        (WHOLE + "T: fly uniform", "line 15: unknown action 'fly'"),
        (WHOLE + "O: T : 2 uniform", "line 15: unknown state '2'"),
        (WHOLE + "O: T : 0 : hail 1", "line 15: unknown observation 'hail'"),
        (WHOLE + "O: T identity", "line 15: 'identity' is not a probability"),
        (WHOLE + "T: T : 0 : 0 : 0 1", "line 15: T: takes at most 3 fields"),
        (WHOLE + "start: wet", "line 15: start: must come before the tables"),
        (HEAD + "start: 0.5 0.6\n" + MATRICES, "line 6: start: sums to 1.1"),
        (HEAD + "start: damp\n" + MATRICES, "line 6: unknown state 'damp'"),
        (HEAD + "start exclude: *\n" + MATRICES, "line 6: start exclude: leaves no state"),
        (HEAD + "states: 2", "line 6: states: is already on line 3"),
        (HEAD + "agents: 2", "line 6: unknown keyword 'agents'"),
        (WHOLE.replace("dry wet", "dry dry"), "line 3: 'dry' does not name one state"),
        (WHOLE.replace("dry wet", ""), "line 3: states: has no value"),
        (WHOLE.replace("dry wet", "0"), "line 3: there are 0 states"),
        (WHOLE.replace("dry wet", "9" * 5_000), "line 3: there are inf states"),
        (WHOLE.replace("dry wet", "9000"), "the table T would hold 162,000,000 numbers"),
        (WHOLE.replace("cost", "joy"), "line 2: values: must be reward or cost"),
        ("", "no line 'states:'"),
        ("\n\naction,observation\n0,1", "line 3: 'action,observation' opens no statement"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, message, tmp_path):
    (tmp_path / "bad.pomdp").write_text(text)
    with pytest.raises(InputError, match=f"cannot read .*bad.pomdp: .*{message}"):
        read_pomdp(tmp_path / "bad.pomdp")


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(WHOLE) - 1):
        with pytest.raises(InputError):
            parse(WHOLE[:length])


def test_limits_on_length_and_work(tmp_path, monkeypatch):
    (tmp_path / "long.pomdp").write_text(WHOLE + "O: * uniform\n" * 100)
    monkeypatch.setattr(pomdp_file, "_MAX_WRITES", 1_000)
    with pytest.raises(InputError, match="wildcards have written over 1,000"):
        read_pomdp(tmp_path / "long.pomdp")
    monkeypatch.setattr(pomdp_file, "MAX_CHARACTERS", 1_000)
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        read_pomdp(tmp_path / "long.pomdp")


@pytest.mark.parametrize("path", ["absent.pomdp", ".", "a\0b", None])
def test_a_path_that_is_no_file_is_refused(path):
    with pytest.raises(InputError):
        read_pomdp(path)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_mark_other_line_ends_and_foreign_comments_change_nothing(end, tmp_path):
    text = b"\xef\xbb\xbf# M\xe9t\xe9o\n" + WHOLE.replace(" ", "\t").encode()
    (tmp_path / "saved.pomdp").write_bytes(text.replace(b"\n", end.encode()))
    np.testing.assert_equal(read_pomdp(tmp_path / "saved.pomdp")._dynamics, parse(WHOLE)._dynamics)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("4x3.POMDP", (12, 4, 7)),
        ("cheese.95.POMDP", (11, 4, 7)),
        ("network.POMDP", (7, 4, 2)),
        ("shuttle.POMDP", (9, 3, 6)),
        ("tiger.original.pomdp", (2, 3, 2)),
    ],
)
def test_published_models_are_read(data, name, sizes):
    world = read_pomdp(data / "pomdp" / name)
    assert (world.n_states, world.n_actions, world.n_observations) == sizes


def test_the_published_float_reset_is_ours(data):
    world, tree = read_pomdp(data / "pomdp/floatreset.v0.pomdp"), QuestionNetwork.tree(2, 5)
    assert_allclose(world.answers(tree), float_reset().answers(tree))
    np.testing.assert_equal(world.sample(200), float_reset().sample(200))


def test_a_colon_may_come_before_a_number_and_values_may_be_plural():
    world = parse(
        "discount: 0.9  values: rewards  states: a b  actions: go  observations: x y\n"
        "T: go : a : b : 1.0\nT: go : b : a : 1.0\nO: go\nidentity\n"
    )
    assert world._dynamics.transitions.tolist() == [[[0, 1], [1, 0]]]
    assert world._dynamics.emissions[0, 0].tolist() == [[1, 0], [0, 1]]
