"""The command among closed pipes, signals, narrow encodings and odd names."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.cores import usable_cores

NEXTING = [sys.executable, "-m", "nexting"]
ASKED = ["--target", "x", "--horizon", "3", "--learner", "fast"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(name="log.csv", column="x", n_rows=200):
    pd.DataFrame({column: np.sin(np.arange(n_rows) / 9)}).to_csv(name, index=False)


def live(*flags):
    command = [*NEXTING, "predict", "-", *ASKED, *flags]
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)


def answer(process, line):
    process.stdin.write(line)
    return process.stdout.readline()


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="this system has no SIGHUP")
def test_sighup_saves_a_live_run():
    with live("--save", "m.nx") as process:
        for line in (b"x\n", b"1\n", b"2\n"):
            answer(process, line)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert nx.load("m.nx")._rows_seen == 2


def test_a_live_run_goes_on_when_nobody_reads_its_warnings():
    with live() as process:
        answer(process, b"x\n")
        process.stderr.close()
        assert answer(process, b"1\n") == b"1.0\n"
        assert answer(process, b"1,2,3\n1\n") == b"1.0\n"
        process.stdin.close()
        assert process.wait(60) == 0


def test_a_reader_that_leaves_early_does_not_cost_the_model():
    write_log(n_rows=50_000)
    command = [*NEXTING, "predict", "log.csv", *ASKED, "--out", "-", "--save", "m.nx"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"closed its pipe" in process.stderr.read()
    assert nx.load("m.nx")._rows_seen == 50_000


@pytest.mark.parametrize("arguments", [["predict", "--help"], ["inspect", "log.csv"]])
def test_an_encoding_without_greek_letters_still_prints(arguments):
    write_log(column="Δθ")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*NEXTING, *arguments], env=environment, capture_output=True)
    assert done.returncode == 0
    assert b"--horizon" in done.stdout


def test_an_escape_character_in_a_name_is_not_sent_to_the_terminal(command):
    write_log(column="x\x1b[2J")
    outcome = command("inspect", "log.csv")
    assert "Try:" in outcome.out
    assert "\x1b" not in outcome.out + outcome.err


def test_the_suggested_command_works_on_a_file_named_like_a_flag(command):
    write_log("-a b.csv")
    suggested = command("inspect", "--", "-a b.csv").out.splitlines()[-1]
    assert command(*shlex.split(suggested)[1:]).code == 0


def test_ctrl_c_in_inspect_gives_the_documented_exit_code(command, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    write_log()
    monkeypatch.setattr("nexting.pipeline.inspection.inspect_log", interrupted)
    assert command("inspect", "log.csv").code == 1
    assert Path("log.csv").exists()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_workers_follow_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
