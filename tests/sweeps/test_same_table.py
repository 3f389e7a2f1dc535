"""However a sweep is shared out or broken off, its table is the same, byte for byte."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.cli.app import main
from nexting.sweeps import runner

LAMS = ",".join(f"{lam / 16}" for lam in range(16))
N_PARTS = 64
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture(scope="module")
def sweep(biceps):
    flags = (
        "--target amplitude --horizon 10 --horizon 1s --learner accumulating --learner true-online"
    )
    return ["sweep", str(biceps), *flags.split(), "--alpha", "0.03,0.1,0.3,1,3", "--lam", LAMS]


@pytest.fixture(scope="module")
def expected(sweep, tmp_path_factory):
    out = tmp_path_factory.mktemp("one-worker") / "sweep.csv"
    with pytest.raises(SystemExit, match="0"):
        main([*sweep, "--out", str(out), "--workers", "1"])
    assert set(pd.read_csv(out)["diverged"]) == {True, False}
    return out.read_bytes()


@contextmanager
def process(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options) as started:
        try:
            yield started
        finally:
            started.kill()


class Cluster:
    """A real scheduler on loopback. It and each worker have an empty folder to themselves."""

    def __init__(self, folders, stack):
        self._folders, self._stack = folders, stack
        card = folders.mktemp("card") / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", card)
        while not (card.exists() and card.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(card.read_text())["address"]
        distributed = pytest.importorskip("distributed")
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def worker(self):
        flags = "--no-nanny", "--nthreads", 1, "--local-directory", "."
        return self._start("worker", self.address, *flags)

    def _start(self, *arguments):
        options = {"cwd": self._folders.mktemp("machine"), "stderr": subprocess.DEVNULL}
        return self._stack.enter_context(process("dask", *arguments, *LOOPBACK, **options))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        started = Cluster(tmp_path_factory, stack)
        started.worker()
        started.client.wait_for_workers(1, timeout=120)
        yield started


def test_on_two_workers(command, sweep, expected, tmp_path):
    assert command(*sweep, "--out", tmp_path / "sweep.csv", "--workers", 2).code == 0
    assert (tmp_path / "sweep.csv").read_bytes() == expected


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_after_a_stop_and_a_resume(command, sweep, expected, tmp_path, stop):
    out = tmp_path / "sweep.csv"
    options = {"stderr": subprocess.PIPE, "text": True}
    with process("nexting", *sweep, "--out", out, "--workers", 1, **options) as first:
        assert any(re.match(r"[1-9]\d* of", line) for line in first.stderr)
        first.send_signal(stop)
        said = first.stderr.read()
        assert first.wait() == (1 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in said
    assert not out.exists()
    kept = len(list(tmp_path.glob("sweep.csv.parts/*.npz")))
    assert 0 < kept < N_PARTS

    assert f"resuming: {kept} of {N_PARTS} parts" in command(*sweep, "--out", out).err
    assert out.read_bytes() == expected
    assert list(tmp_path.iterdir()) == [out]


def test_on_dask(command, sweep, expected, cluster, tmp_path):
    with pytest.importorskip("distributed").get_task_stream(cluster.client) as ran:
        result = command(*sweep, "--out", tmp_path / "sweep.csv", "--scheduler", cluster.address)
    assert result.code == 0
    assert (tmp_path / "sweep.csv").read_bytes() == expected
    assert len(ran.data) >= N_PARTS


def test_a_world_on_a_clients_executor(cluster):
    world = nx.worlds.random_process(10, 3, 0.1, features="normal")
    asked = {
        "learners": ["replacing", "true-online"],
        "alpha": [0.1, 1, 9],
        "lam": [0, 0.9],
        "runs": 5,
    }
    tables = [
        nx.sweep(world, **asked, **where).to_csv()
        for where in ({"workers": 1}, {"workers": 2}, {"executor": cluster.client.get_executor()})
    ]
    assert tables[0] == tables[1] == tables[2]


def test_when_a_dask_worker_is_killed_midway(biceps, cluster):
    before = set(cluster.client.nthreads())
    doomed = cluster.worker()
    cluster.client.wait_for_workers(2, timeout=120)
    (address,) = set(cluster.client.nthreads()) - before

    def kill_while_it_works(done, _):
        if done and doomed.poll() is None and cluster.client.processing()[address]:
            doomed.kill()
            doomed.wait()

    asked = {"targets": "amplitude", "horizons": 10, "alpha": [0.1, 1], "lam": np.arange(40) / 40}
    table = nx.sweep(biceps, **asked, scheduler=cluster.address, progress=kill_while_it_works)
    assert doomed.poll() == -signal.SIGKILL
    assert table.to_csv() == nx.sweep(biceps, **asked, workers=1).to_csv()


def test_a_scheduler_with_no_workers_that_then_dies(sweep, tmp_path_factory, tmp_path):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        empty = Cluster(tmp_path_factory, stack)
        empty.client.close()
        flags = "--out", tmp_path / "sweep.csv", "--scheduler", empty.address
        with process("nexting", *sweep, *flags, stderr=subprocess.PIPE, text=True) as waiting:
            assert any("no workers yet" in line for line in waiting.stderr)
            empty.scheduler.kill()
            said = waiting.stderr.read()
            assert waiting.wait() == 1
    assert said.splitlines()[-1].startswith("error: ")
    assert "Traceback" not in said


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer_is_named(command, sweep, tmp_path, monkeypatch, listens):
    pytest.importorskip("distributed")
    monkeypatch.setattr(runner, "_CONNECT_TIMEOUT", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = command(*sweep, "--out", tmp_path / "sweep.csv", "--scheduler", address)
    assert result.code == 2
    assert f"no Dask scheduler answered at {address} within 0.5 s" in result.err
    assert not list(tmp_path.iterdir())
