import json

import numpy as np
import pandas as pd
import pytest

import nexting as nx

GRID = "--alpha", "0.1,0.3,50", "--lam", "0,0.9"
ASKED = "log.csv", "--target", "=force", "--horizon", "5"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = np.arange(400)
    pd.DataFrame({"=force": np.sin(t / 9), "emg": np.cos(t / 9)}).to_csv("log.csv", index=False)


def test_a_log_gives_a_row_for_each_setting_and_the_best_is_printed(command, tmp_path):
    result = command("sweep", *ASKED, *GRID, "--out", "sweep.csv", "--figure", "sweep.png")
    header, *rows = (tmp_path / "sweep.csv").read_text().splitlines()
    assert header == "learner,target,horizon,alpha,lam,mae,persistence_mae,diverged"
    assert rows[0].startswith("true-online,'=force,5,0.1,0.0,")
    assert [row.split(",")[-1] for row in rows] == ["false"] * 4 + ["true"] * 2

    table = nx.sweep("log.csv", targets="=force", horizons=5, alpha=[0.1, 0.3, 50], lam=[0, 0.9])
    np.testing.assert_allclose(pd.read_csv("sweep.csv")["mae"], table["mae"])
    best = table.loc[table["mae"].idxmin()]
    printed = result.out.splitlines()[-1].split()
    assert printed[3:6] == [f"{best[name]:.4g}" for name in ("alpha", "lam", "mae")]
    assert "2 of 2 parts done" in result.err
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert {path.name for path in tmp_path.iterdir()} == {"log.csv", "sweep.csv", "sweep.png"}


def test_nothing_is_best_where_all_diverged(command):
    result = command("sweep", *ASKED, "--alpha", "50", "--lam", "1", "--out", "sweep.csv")
    assert result.out.splitlines()[-1].split()[3:] == ["-", "-", "-", "-", "1", "of", "1"]


def test_a_world_gives_what_python_gives(command):
    flags = "--world random:10,3,0.1 --features binary --steps 50 --runs 4 --seed 2"
    assert command("sweep", *flags.split(), *GRID, "--out", "sweep.csv").code == 0
    world = nx.worlds.random_process(10, 3, 0.1, features="binary", seed=2)
    table = nx.sweep(world, alpha=[0.1, 0.3, 50], lam=[0, 0.9], steps=50, runs=4, seed=2)
    pd.testing.assert_frame_equal(pd.read_csv("sweep.csv"), table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*ASKED, "--alpha", ""), "give numbers with commas"),
        ((*ASKED, "--alpha", "0.2;0.4"), "0.2;0.4"),
        ((*ASKED, "--lam", "2"), "is 2; it must be from 0 to 1"),
        ((*ASKED, "--learner", "sarsa"), "unknown learner 'sarsa'"),
        ((*ASKED, "--out", "absent/sweep.csv"), "there is no folder absent"),
        ((*ASKED, "--out", "log.csv"), "would overwrite the input"),
        ((*ASKED, "--figure", "sweep.pdf"), "end it in .png"),
        ((*ASKED, "--horizon", "1s"), "the rate is not known"),
        ((*ASKED, "--input", "egm"), "did you mean 'emg'"),
        ((*ASKED, "--runs", "3"), "--runs is for --world"),
        ((*ASKED, "--world", "one-state"), "give one or the other"),
        ((*ASKED, "--scheduler", " "), "give an address"),
        (("-", *ASKED[1:]), "standard input"),
        (ASKED[:3], "--horizon"),
        (("--world", "one_state"), "did you mean 'one-state'"),
        (("--world", "random:10,3"), "states, successors and noise"),
        (("--world", "two-state", "--features", "binary"), "is for a random world"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, tmp_path, arguments, message):
    result = command("sweep", *GRID, "--out", "sweep.csv", *arguments)
    assert result.code == 2
    assert message in result.err
    assert "parts done" not in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_predict_gives_a_swept_setting_its_score(command):
    setting = "--learner", "replacing", "--alpha", "0.3", "--lam", "0.5"
    command("sweep", *ASKED, *setting, "--out", "sweep.csv")
    [scored] = json.loads(command("predict", *ASKED, *setting, "--json").out)["predictions"]
    assert scored["mae"] == pytest.approx(pd.read_csv("sweep.csv")["mae"].item())
