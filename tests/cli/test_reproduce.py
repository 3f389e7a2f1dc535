import json

import numpy as np
import pandas as pd
import pytest

from nexting.files import check_outputs
from nexting.papers import true_online
from nexting.pipeline.studies import EXPERIMENTS

NAMES = ("one-state", "two-state", "random-mrp", "myoelectric", "cost")


def test_all_writes_each_experiments_figure_table_and_verdicts(command, tmp_path, monkeypatch):
    monkeypatch.delitem(EXPERIMENTS, "td-networks")  # It has its own tests.
    monkeypatch.setattr(true_online, "PROCESSES", {(10, 3, 0.1): 100})
    result = command("reproduce", "all", "--quick", "--json", "--out", tmp_path / "new")
    assert result.code == 0, result.err
    claims = json.loads(result.out)["claims"]
    assert all(claim.keys() == {"claim", "paper", "measured", "holds"} for claim in claims)
    kept = pd.concat(pd.read_csv(tmp_path / "new" / f"{name}-claims.csv") for name in NAMES)
    assert kept["holds"].tolist() == [claim["holds"] for claim in claims]
    for name in NAMES:
        assert (tmp_path / "new" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert len(pd.read_csv(tmp_path / "new" / f"{name}.csv")) > 1
    assert "not the paper's recording" in result.err
    declared = [
        file for name in NAMES for file in EXPERIMENTS[name].outputs(name, tmp_path / "new")
    ]
    assert {file.path for file in declared} == set((tmp_path / "new").iterdir())
    check_outputs(declared)  # The command may be run again.

    cells, cost = (pd.read_csv(tmp_path / "new" / f"{name}.csv") for name in ("random-mrp", "cost"))
    assert len(cells) == 9
    assert cells["normalised"].between(0, 1 + 1e-9).all()
    assert cost["operations_ratio"].tolist() == pytest.approx([1, 14 / 8], abs=1e-3)
    assert cost["memory_ratio"].tolist() == pytest.approx([1, 1], abs=0.01)


def test_myoelectric_runs_on_any_log(command, tmp_path):
    t, log = np.arange(600), tmp_path / "log.csv"
    columns = {
        "$a_": np.sin(t / 20),
        "b": np.where(t % 50, np.cos(t / 20), np.nan),
        "c": 1,
        "d": t % 7,
    }
    pd.DataFrame(columns).to_csv(log, index=False)
    flags = "--target", "$a_", "--target", "b", "--input", "c", "--input", "b", "--quick"
    result = command("reproduce", "myoelectric", "--data", log, *flags, "--out", tmp_path)
    assert "not the paper's recording" in result.out
    assert "600 rows of 'c', 'b';" in result.out
    table = pd.read_csv(tmp_path / "myoelectric.csv")
    assert table["target"].unique().tolist() == ["$a_", "b"]
    assert table.query("lam == 0")["normalised"].to_numpy() == pytest.approx(np.ones(6))


def test_myoelectric_on_the_grip_log(command, data, tmp_path):
    log = data / "grip" / "grip_emg_40hz.csv.gz"
    flags = "--data", log, "--target", "force", "--episode", "trial", "--quick", "--json"
    result = command("reproduce", "myoelectric", *flags, "--out", tmp_path)
    assert len(json.loads(result.out)["claims"]) == 3
    assert "60,000 rows" in result.err
    assert pd.read_csv(tmp_path / "myoelectric.csv")["normalised"].min() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("two-states",), "did you mean 'two-state'"),
        (("two-state", "--out", "file/figures"), "cannot make the folder"),
        (("two-state", "--data", "file"), "are for myoelectric"),
        (("all", "--data", "file"), "--target"),
        (("all", "--data", "file", "--target", "flat"), "never changes"),
        (("all", "--data", "file", "--target", "x"), "cannot be scored"),
        (("all", "--target", "force"), "unknown column 'force'"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("x,flat\n1.5,2\n0.5,2\n2.5,2\n")
    result = command("reproduce", "--out", "figures", *arguments)
    assert result.code == 2
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_table_never_takes_the_place_of_the_data(command, tmp_path):
    data = tmp_path / "myoelectric.csv"
    data.write_text(text := "x\n" + "".join(f"{np.sin(t / 9):.3f}\n" for t in range(400)))
    asked = "--quick", "--data", data, "--target", "x", "--out", tmp_path
    result = command("reproduce", "myoelectric", *asked)
    assert (result.code, data.read_text()) == (2, text)
    assert "would overwrite the input" in result.err
