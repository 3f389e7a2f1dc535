import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.worlds.network_scores import NetworkScorer

ACTIONS, SEEN, *_ = nx.worlds.ring(5).sample(2_000, seed=1)
STEPS = pd.DataFrame(
    {"action": np.take(["left", "right"], ACTIONS), "observation": np.take(["dark", "light"], SEEN)}
)
TRAP = "states: 2 actions: 2 observations: 2 start: 0 T: 0 identity T: 1 : * 0 1 O: * identity"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STEPS.to_csv("steps.csv", index=False)


@pytest.fixture
def network(command):
    def run(line):
        outcome = command("network", *line.split(), "--json")
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out) | {"notes": outcome.err}

    return run


def answers(path):
    return pd.read_csv(path).filter(like="after").to_numpy()


def expected(steps=slice(None), starts=None):
    network = nx.LeastSquaresTDNetwork(nx.QuestionNetwork.tree(2, 4))
    return network.run(ACTIONS[steps], SEEN[steps], starts=starts)


@pytest.mark.parametrize(
    "world", ["cycle", "ring", "ring:8", "8-ring", "random-walk", "float-reset"]
)
def test_each_world_is_learned_without_tuning(network, world):
    result = network(f"--world {world}")
    assert result["steps_to_solve"] < 10_000
    assert max(abs(q["answer"] - q["exact"]) for q in result["questions"]) < 0.1


def test_it_shows_a_curve_and_the_answers(command):
    outcome = command("network", "--world", "ring", "--steps", 3_000, "--figure", "ring.png")
    assert "####" in outcome.out
    assert "after left, right: is the observation 1?" in outcome.out
    assert "first below 0.05 by step" in outcome.out
    assert Path("ring.png").read_bytes().startswith(b"\x89PNG")


def test_compass_world_is_learned_drawn_and_resumed(network):
    result = network("--world compass:4 --steps 8000 --save net.nx --out out.csv --figure room.png")
    until_a_wall = result["questions"][3::8]
    assert until_a_wall[4]["question"] == "after forward until not white: is the observation green?"
    assert max(question["late_error"] for question in until_a_wall) < 0.05
    assert Path("room.png").read_bytes().startswith(b"\x89PNG")
    network("--world compass:4 --steps 10 --resume net.nx --questions compass --lookahead 12")

    network("--world compass:4 --steps 2000 --seed 1 --out more.csv")
    pd.read_csv("more.csv").iloc[:, :2].to_csv("walk.csv", index=False)
    for flags in ("--questions compass", "--resume net.nx --frozen"):
        on_file = network(f"walk.csv {flags}")["questions"][3::8]
        assert [q["question"] for q in on_file] == [q["question"] for q in until_a_wall]
    assert all(q["scored"] > 100 and q["late_error"] < 0.05 for q in on_file)


def test_flags_reach_the_papers_learner(network):
    flags = "--alpha 0.5 --lam 0.7 --lookahead 2 --history 1 --gradient cross-entropy"
    network(f"--world ring --seed 1 --steps 2000 --questions lines:3 {flags} --out out.csv")
    same = nx.TDNetwork(
        nx.QuestionNetwork.lines(2, 3),
        alpha=0.5,
        lam=0.7,
        lookahead=2,
        history=1,
        gradient="cross-entropy",
    )
    assert_allclose(answers("out.csv"), same.run(ACTIONS, SEEN), rtol=1e-5)


def test_a_world_with_a_trap_is_walked_in_episodes(network):
    Path("trap.pomdp").write_text(TRAP)
    assert "episodes: 50 steps" in network("trap.pomdp --steps 1000 --out out.csv")["notes"]
    assert (pd.read_csv("out.csv")["observation"][500:] == 0).any()


def test_a_file_is_scored_where_its_actions_were_taken(network):
    first = network("steps.csv --out out.csv")["questions"][0]
    went_left = ACTIONS[1:] == 0
    assert first["question"] == "after left: is the observation light?"
    assert first["scored"] == went_left.sum()
    assert first["base_rate"] == pytest.approx(SEEN[1:][went_left].mean())
    assert first["late_error"] < 0.05 < 0.35 < first["base_error"]
    assert_allclose(answers("out.csv"), expected(), rtol=1e-5)


@pytest.mark.parametrize(
    ("write", "flags"),
    [
        (lambda p: STEPS.to_csv(p, sep=";", lineterminator="\r\n", encoding="utf-8-sig"), ""),
        (lambda p: STEPS.rename(columns=str.upper).iloc[:, ::-1].to_csv(p, sep="\t"), ""),
        (lambda p: STEPS.assign(note="fine", volts=0.5).to_csv(p, index=False), ""),
        (lambda p: STEPS.to_csv(p, header=["do", "see"]), "--action do --observation see"),
        (lambda p: STEPS.to_csv(p, header=False), "--header 0 --action 2 --observation 3"),
        (lambda p: STEPS.assign(action=ACTIONS * 8 + 2, observation=SEEN * 1.0).to_csv(p), ""),
    ],
)
def test_other_layouts_give_the_same_answers(network, write, flags):
    write("other.csv")
    network(f"other.csv {flags} --out out.csv")
    assert_allclose(answers("out.csv"), expected(), rtol=1e-5)


def test_a_file_may_have_no_actions_several_symbols_or_bits(network):
    rows = np.arange(900)
    pd.DataFrame({"observation": np.take(["=a", "b", "c"], rows % 3)}).to_csv(
        "abc.csv", index=False
    )
    result = network("abc.csv --questions chain:2 --out out.csv")
    assert [round(q["answer"]) for q in result["questions"]] == [1, 0, 0, 1, 0, 0]
    assert pd.read_csv("out.csv")["observation"][0] == "'=a"

    pd.DataFrame({"door": rows % 2, "lamp": rows % 3 // 2}).to_csv("bits.csv", index=False)
    result = network("bits.csv --observation door --observation lamp --questions chain:3")
    assert result["questions"][5]["question"] == "after 3 steps: is bit lamp on?"
    assert [round(q["answer"]) for q in result["questions"]] == [0, 1, 0, 0, 0, 1]


def test_accents_are_one_label_however_stored_and_lookalikes_are_pointed_out(network):
    Path("labels.csv").write_text("observation\ncaf\u00e9\ntea\ncafe\u0301\nTea\n", "utf-8")
    result = network("labels.csv --questions chain:1")
    assert len(result["questions"]) == 3
    assert "'Tea' and 'tea' in 'observation' count as different" in result["notes"]


def broken_file():
    """A blank on row 500, another trial from row 900, and a long pause before row 1,400."""
    rows = np.arange(2_000)
    table = STEPS.assign(trial=np.where(rows < 900, "a", "b"), time=rows + 500.0 * (rows >= 1_400))
    table.loc[500, "action"] = None
    return table


def test_blanks_trials_and_pauses_open_episodes(network):
    broken_file().to_csv("broken.csv", index=False)
    assert "line 502" in network("broken.csv --episode trial --out out.csv")["notes"]
    kept = np.delete(np.arange(2_000), 500)
    assert_allclose(answers("out.csv"), expected(kept, np.isin(kept, [501, 900, 1_400])), rtol=1e-5)


@pytest.mark.parametrize("cut", [501, 700, 900, 1_400])
def test_a_resumed_file_equals_the_unbroken_one(network, cut):
    table = broken_file()
    for name, part in (("whole", table), ("first", table[:cut]), ("rest", table[cut:])):
        part.to_csv(f"{name}.csv", index=False)
    network("whole.csv --episode trial --save whole")
    network("first.csv --episode trial --save parts")
    network("rest.csv --resume parts --save parts")
    assert_array_equal(nx.load("parts").weights, nx.load("whole").weights)


@pytest.mark.parametrize("table", [STEPS, broken_file()], ids=["plain", "with a clock"])
def test_a_growing_file_is_learned_once(network, table):
    table.to_csv("log.csv", index=False)
    network("log.csv --save whole")
    for length, n_new in ((700, None), (700, 0), (1_200, 500), (2_000, 800), (2_000, 0)):
        table[:length].to_csv("log.csv", index=False)
        result = network("log.csv --resume parts --save parts")
        assert n_new in (None, result["steps"])
        assert ("no new steps" in result["notes"]) == (n_new == 0)
    assert_array_equal(nx.load("parts").weights, nx.load("whole").weights)
    assert "errors are no test" in network("log.csv --resume parts --frozen")["notes"]
    assert network("log.csv --resume parts --repeat")["steps"] > 1_900


def test_an_earlier_file_is_known_after_others_and_a_frozen_run_learns_none(network):
    for name, part in (("a", STEPS[:300]), ("b", STEPS[300:600]), ("c", STEPS[600:900])):
        part.to_csv(f"{name}.csv", index=False)
        network(f"{name}.csv --resume net --save net" + " --frozen" * (name == "c"))
    assert [network(f"{name}.csv --resume net")["steps"] for name in "abc"] == [0, 0, 300]


def test_a_periodic_stream_that_goes_on_is_no_repeat(network):
    pd.DataFrame({"observation": [0, 0, 1] * 50}).to_csv("cycle.csv", index=False)
    assert [network("cycle.csv --resume net --save net")["steps"] for _ in "ab"] == [150, 150]


@pytest.mark.parametrize("learner", ["td", "least-squares"])
def test_a_resumed_walk_equals_the_unbroken_one(network, learner):
    flags = f"--world float-reset --learner {learner} --seed 5 --episode-length 70 --lam 0.9"
    network(f"{flags} --steps 1000 --save whole")
    network(f"{flags} --steps 333 --save parts")
    network("--world float-reset --steps 600 --resume parts --save parts")
    network(f"{flags} --questions tree:3 --steps 67 --resume parts --save parts")
    assert Path("parts").read_bytes() == Path("whole").read_bytes()


def test_a_network_saved_in_python_can_be_tested_frozen(network):
    trained = nx.LeastSquaresTDNetwork(nx.QuestionNetwork.tree(2, 3))
    trained.run(ACTIONS, SEEN)
    trained.save("trained")
    result = network("--world ring --seed 9 --resume trained --frozen --save after")
    assert result["curve"][-1]["error"] < 0.05
    assert_array_equal(nx.load("after").weights, trained.weights)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give either a FILE or --world"),
        ("steps.csv --world ring", "give either a FILE or --world"),
        ("--world rng", "did you mean 'ring'"),
        ("--world absent.pomdp", "cannot read absent.pomdp"),
        ("--world steps.csv", "line 1: 'action,observation' opens no statement"),
        ("--world ring:1", "n_states is 1"),
        ("--world ring --steps 0", "--steps is 0"),
        ("--world ring --bin 0", "length of a bin is 0"),
        ("--world ring --questions bush:3", "--questions is 'bush:3'"),
        ("--world ring --questions compass", "needs the actions and colours"),
        ("--world ring --questions tree:40", "past the limit of 10,000 questions"),
        ("--world ring --questions tree:9 --learner least-squares", "GiB of memory"),
        ("--world ring --learner least-squares --alpha 1", "--alpha applies only to --learner td"),
        ("--world ring --learner lstd", "unknown learner"),
        ("--world ring --action do", "--action applies only to a log"),
        ("steps.csv --seed 0", "--seed applies only to --world"),
        ("steps.csv --observation sight", "unknown column 'sight'"),
        ("steps.csv --observation action", "named twice"),
        ("steps.csv --figure steps.csv", "would overwrite the input"),
        ("steps.csv --figure out.csv", "give each its own file"),
        ("unnamed.csv", "name one with --observation"),
        ("dark.csv", "always 'dark'"),
        ("volts.csv", "line 1002: 'observation' is '1000.5', past the limit of 1,000"),
        ("new.csv --resume on-file", "line 3: 'action' is 'jump'; the network knows only"),
        ("steps.csv --resume on-file --lam 0.5", "--lam is 0.5, but the network was saved with 1"),
        ("steps.csv --resume on-file --learner td", "saved with least-squares"),
        ("steps.csv --resume on-file --questions tree:2", "saved with 30 others"),
        ("steps.csv --resume on-file --observation action", "saved with 'observation'"),
        ("--world float-reset --resume on-file", "the actions are 'float', 'reset', but"),
        ("--world ring:6 --resume on-world", "saved on the world 'ring'"),
        ("--world ring --resume steps.csv", "not a nexting checkpoint"),
        ("--world ring --resume linear", "holds a TrueOnlineTD"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(command, network, line, message):
    STEPS[:50].to_csv("unnamed.csv", header=["do", "see"])
    Path("dark.csv").write_text("action,observation\n0,dark\n1,dark\n")
    Path("new.csv").write_text("action,observation\nleft,dark\njump,dark\n")
    Path("volts.csv").write_text("observation\n" + "".join(f"{n}.5\n" for n in range(1_100)))
    if "--resume" in line:
        STEPS[:50].to_csv("few.csv", index=False)
        network("few.csv --save on-file")
        network("--world ring --steps 50 --save on-world")
        nx.TrueOnlineTD(2, alpha=0.1, gamma=0.9, lam=0.9).save("linear")
    before = set(Path().iterdir())
    outcome = command("network", *line.split(), "--out", "out.csv", "--save", "saved")
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert set(Path().iterdir()) == before


def test_discover_finds_the_questions_of_a_world_and_says_that_they_suffice(command, network):
    flags = "--world ring:8 --learner discover --steps 1500"
    result = network(f"{flags} --figure found.png")
    assert result["steps_to_stay_solved"] <= 1250
    assert (len(result["questions"]), result["linear_dimension"]) == (7, 8)
    assert max(abs(q["answer"] - q["exact"]) for q in result["questions"]) < 0.05
    assert Path("found.png").read_bytes().startswith(b"\x89PNG")
    assert "have rank 8, so they suffice" in command("network", *flags.split()).out


def test_discover_on_a_file_equals_the_class_also_across_a_resume(network):
    STEPS[:300].to_csv("first.csv", index=False)
    STEPS[300:500].to_csv("second.csv", index=False)
    network("first.csv --learner discover --seed 3 --save net.nx")
    result = network("second.csv --resume net.nx --out out.csv")
    same = nx.DiscoveringNetwork(2, 2, seed=3).run(ACTIONS[:500], SEEN[:500])
    assert_allclose(answers("out.csv"), same[300:].reshape(200, 4), rtol=1e-5)
    assert result["questions"][0]["question"].endswith(("dark?", "light?"))


def test_discover_finds_no_question_in_noise(command):
    STEPS.assign(observation=np.random.default_rng(0).integers(2, size=2000))[:400].to_csv("n.csv")
    outcome = command("network", "n.csv", "--learner", "discover", "--figure", "none.png")
    assert "needs no question" in outcome.out
    assert Path("none.png").exists()


def test_too_few_questions_are_called_so(network):
    result = network("--world ring:8 --questions tree:2 --steps 100")
    assert (result["linear_dimension"], result["question_rank"]) == (8, 6)


def test_an_error_that_rises_again_is_not_called_solved_for_good(network):
    result = network("--world float-reset --learner td --steps 50000 --bin 100")
    assert result["steps_to_solve"] < 5000
    assert (result["steps_to_stay_solved"] or np.inf) > 45_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--world ring --steps 100000000000", "1,000,000,000"),
        ("--world ring --learner discover --questions tree:2", "--questions applies only"),
        ("--world ring --max-states 9", "applies only to --learner discover"),
    ],
)
def test_flags_that_cannot_be_followed_are_refused(command, flags, message):
    outcome = command("network", *flags.split())
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_network_and_the_walk_goes_on_exactly(
    command, network, monkeypatch, number
):
    run = NetworkScorer.run

    def interrupted(scorer, *steps):
        signal.raise_signal(number)
        return run(scorer, *steps)

    with monkeypatch.context() as patch:
        patch.setattr(NetworkScorer, "run", interrupted)
        flags = "--world ring --learner discover --save net.nx --out out.csv"
        outcome = command("network", *flags.split())
    assert (outcome.code, Path("out.csv").exists()) == (1, False)
    assert f"stopped by {number.name} after 100 steps" in outcome.err
    resumed = network("--world ring --resume net.nx --steps 100")
    assert (
        resumed["questions"] == network("--world ring --learner discover --steps 200")["questions"]
    )
