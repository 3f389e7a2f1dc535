import gc
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import nexting as nx


@pytest.fixture
def process(asked):
    """The real command, between pipes."""
    arguments = [sys.executable, "-m", "nexting", "predict", "-", *asked, "--save", "model.nx"]
    with subprocess.Popen(arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as child:
        yield child
        child.kill()


def exchange(process, line):
    process.stdin.write(line.encode())
    return process.stdout.readline().decode()


def test_a_stream_gives_the_very_text_that_its_file_gives(command, feed, lines, log, asked):
    flags = [*asked, "--surprise", "--json"]
    feed(lines)
    live, replayed = command("predict", "-", *flags), command("predict", log, *flags, "--out", "-")
    assert (live.code, live.out) == (0, replayed.out)
    scores = [json.loads(result.err.splitlines()[-1]) for result in (live, replayed)]
    assert scores[0]["predictions"][0] == pytest.approx(scores[1]["predictions"][0])


def test_rows_are_answered_before_the_next_comes_until_sigterm_saves(process, lines):
    assert exchange(process, lines[0]) == "time,force@0.25s\n"
    for line in lines[1:21]:
        assert exchange(process, line).split(",")[0] == line.split(",")[0]
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert nx.load("model.nx")._rows_seen == 20


def test_a_closed_pipe_ends_the_run_quietly_and_saves(process, lines):
    exchange(process, lines[0])
    exchange(process, lines[1])
    process.stdout.close()
    process.stdin.write(lines[2].encode())
    assert process.wait(60) == 0
    assert process.stderr.read().decode().splitlines()[-1].startswith("model: ")
    assert nx.load("model.nx")._rows_seen == 2


def test_bad_lines_are_reported_and_leave_no_trace(command, feed, lines, asked):
    feed(lines[:40])
    clean = command("predict", "-", *asked)
    feed([*lines[:10], "0.2,a\n", *lines[10:20], "0.5,a,oops,3\n", *lines[20:40]])
    result = command("predict", "-", *asked)
    assert (result.code, result.out) == (0, clean.out)
    assert "line 11 was skipped" in result.err
    assert "line 22 was skipped" in result.err


def test_a_row_that_the_predictor_refuses_is_skipped_too(command, feed):
    Path("run.toml").write_text(
        'question = {name = "q", target = "x", horizon = 2, keep = "up", action = "a", '
        'actions = ["up", "down"], probability = "p"}'
    )
    feed(["x,a,p\n", "1,up,0.5\n", "2,sideways,0.5\n", "3,down,0\n", "4,up,0.5\n"])
    result = command("predict", "-", "--config", "run.toml")
    assert (result.code, len(result.out.splitlines())) == (0, 3)
    assert result.err.count("was skipped") == 2


def test_out_keeps_a_copy_and_frees_standard_output_for_json(command, feed, lines, asked):
    feed(lines[:50])
    copied = command("predict", "-", *asked, "--out", "copy.csv")
    assert Path("copy.csv").read_text() == copied.out
    feed(lines[:50])
    assert json.loads(command("predict", "-", *asked, "--out", "2.csv", "--json").out)["rows"] == 49
    assert Path("2.csv").read_text() == copied.out


def test_a_header_alone_is_a_run_of_no_rows(command, feed, lines, asked):
    feed(lines[:1])
    result = command("predict", "-", *asked, "--report", "report.html")
    assert (result.code, result.out) == (0, "time,force@0.25s\n")
    assert "too short to score" in Path("report.html").read_text()


def test_a_duration_needs_the_rate(refused, feed, lines):
    feed(lines)
    message = refused("-", "--target", "force", "--horizon", "1s")
    assert "--rate" in message
    assert "for a file, its time column" in message


def test_memory_does_not_grow_with_the_stream(command, feed):
    allocated = []

    def rows():
        yield "t,x\n"
        for t, x in zip(range(6001), itertools.cycle([1, 4, 2, 8])):
            if t in (1000, 6000):
                gc.collect()
                allocated.append(sys.getallocatedblocks())
            yield f"{t},{x}\n"

    feed(rows())
    assert command("predict", "-", "--target", "x", "--horizon", 4).code == 0
    assert allocated[1] - allocated[0] < 1000  # One object kept for each row would add 5,000.
