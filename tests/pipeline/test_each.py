"""`--each`: one model for each file."""

import json
import sys
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest

import nexting as nx
from nexting.pipeline.loop import run_job

FILES = ["a.csv", "b.csv", "c.csv"]
ASKED = ["--target", "force", "--horizon", 10, "--learner", "fast", "--each"]


@pytest.fixture(autouse=True)
def fleet(frame, in_an_empty_folder):
    for trial, rows in frame.groupby("trial"):
        rows.drop(columns="trial").to_csv(f"{trial}.csv", index=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_file_gets_what_it_would_alone():
    model = nx.Predictor("force", 10, learner="fast")
    scores = nx.run(FILES, model, each=True, out="out", save="out")
    assert list(scores) == FILES
    for file in FILES:
        new = nx.Predictor("force", 10, learner="fast")
        alone = nx.run(file, new, out="p.csv", save="p.nx", overwrite=True)
        assert scores[file] == alone
        assert Path("out", file).read_bytes() == Path("p.csv").read_bytes()
        assert Path("out", file).with_suffix(".nx").read_bytes() == Path("p.nx").read_bytes()
    assert model._rows_seen == 0


def test_the_bytes_are_the_same_on_one_worker_on_two_and_on_dask(command):
    distributed = pytest.importorskip("distributed")

    def run(folder, *flags):
        result = command("predict", *FILES, *ASKED, "--out", folder, "--save", folder, *flags)
        assert result.code == 0, result.err
        return result.out, contents(folder)

    expected = run("one", "--workers", 1)
    assert len(expected[1]) == 6
    assert run("two", "--workers", 2) == expected
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert run("dask", "--scheduler", cluster.scheduler_address) == expected


def test_a_bad_file_is_named_and_the_rest_go_on(command):
    Path("b.csv").write_text("time,speed\n0,1\n1,2\n")
    result = command("predict", *FILES, "gone.csv", *ASKED, "--out", "out", "--json")
    files = {entry["file"]: entry for entry in json.loads(result.out)["files"]}
    assert result.code == 2
    assert "unknown column 'force'" in files["b.csv"]["error"]
    assert "gone.csv failed" in result.err
    assert (files["c.csv"]["rows"], sorted(contents("out"))) == (500, ["a.csv", "c.csv"])


def test_a_cut_feather_file_is_named_and_the_rest_go_on(command, frame):
    frame.to_feather("cut.feather")
    whole = Path("cut.feather").read_bytes()
    for content in (whole[: len(whole) // 2], whole[:600] + bytes(2000) + whole[2600:]):
        Path("cut.feather").write_bytes(content)
        result = command("predict", "cut.feather", "a.csv", *ASKED)
        assert (result.code, "1 of 2 files" in result.out) == (2, True)
        assert "cut.feather: failed" in result.out


def test_an_error_that_nobody_foresaw_stops_only_its_file(monkeypatch):
    def failing(path, *rest):
        return {}[path] if path == "b.csv" else run_job(path, *rest)

    monkeypatch.setattr(sys.modules["nexting.pipeline.run"], "run_job", failing)
    with pytest.warns(nx.LogWarning, match="b.csv failed: KeyError"):
        scores = nx.run(FILES, nx.Predictor("force", 10, learner="fast"), each=True)
    assert (list(scores), list(scores.failures)) == (["a.csv", "c.csv"], ["b.csv"])


def test_of_the_files_that_a_killed_worker_held_only_the_one_to_blame_fails(command, monkeypatch):
    class DiesOnB(Executor):
        """As on Dask, the tasks that were handed to the worker with that one fail too."""

        count = 0

        def submit(self, task):
            self.count += 1
            future = Future()
            if self.count <= len(FILES) or task.args[0] == "b.csv":
                future.set_exception(RuntimeError("its worker died"))
            else:
                future.set_result(task())
            return future

    monkeypatch.setattr("nexting.sweeps.runner.open_executor", lambda *_: DiesOnB())
    result = command("predict", *FILES, *ASKED)
    assert (result.code, "2 of 3 files" in result.out) == (2, True)
    assert "b.csv: failed: RuntimeError: its worker died" in result.out


def test_a_fleet_resumes_from_its_folder_of_models(frame, command):
    command("predict", *FILES, *ASKED, "--save", "models")
    frame[:100].drop(columns="trial").to_csv("b.csv", index=False)
    command("predict", "b.csv", "--resume", "models/b.nx", "--out", "alone.csv")
    assert command("predict", *FILES, "--each", "--resume", "models", "--out", "out").code == 0
    assert Path("out/b.csv").read_bytes() == Path("alone.csv").read_bytes()


def test_files_of_one_name_get_their_folders_names(command):
    for folder in ("north", "south"):
        Path(folder).mkdir()
        Path(folder, "log.csv").write_bytes(Path("a.csv").read_bytes())
    command("predict", "north/log.csv", "south/log.csv", *ASKED, "--out", "out")
    assert sorted(contents("out")) == ["north_log.csv", "south_log.csv"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--out", "."], "a.csv"), (["--out", "-"], "one folder"), (["--save", "a.csv"], "a folder")],
)
def test_outputs_that_would_damage_a_file_are_refused(refused, flags, cause):
    before = contents(".")
    assert cause in refused(*FILES, *ASKED, *flags)
    assert contents(".") == before
