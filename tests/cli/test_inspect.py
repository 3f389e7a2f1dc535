import math
import shlex

import pytest


@pytest.fixture
def log(tmp_path):
    def row(i):
        clock, emg = (i + 500 * (i >= 300)) * 25, -999 if i == 9 else i % 5
        return f"{clock};{i};{1 + i // 200};5;{math.sin(i / 7):.2f};{emg};ok"

    rows = map(row, range(400))
    path = tmp_path / "my log.csv"
    path.write_text("Rig 2\nclock;n;trial;bias;- grip $x;[red]emg;note\n" + "\n".join(rows))
    return path


def test_it_shows_the_layout_rate_roles_ranges_and_gaps(command, log):
    outcome = command("inspect", log, "--time-unit", "ms")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert outcome.code == 0
    assert set(lines) >= {
        "layout: separated by semicolons, header on line 2, rows from line 3",
        "time: 'clock'; 40 Hz",
        "left out as text: 'note'",
        "rows: 400, from 0 to 22475",
        "long gaps: 1",
        "n counter 0 399 0",
        "bias signal (constant) 5 5 0",
        "[red]emg signal 0 4 1",
    }
    assert "-999 is far outside the other values" in outcome.err
    assert "time jumps forward on line 303" in outcome.err


def test_the_printed_command_keeps_the_flags_and_runs(command, log):
    out = command("inspect", log, "--time-unit", "ms", "--missing", "-999", "--day-first").out
    _, *arguments = shlex.split(out.splitlines()[-1])
    assert arguments == [
        "predict", str(log), "--target=- grip $x", "--horizon", "250ms", "--episode", "trial",
        "--missing=-999", "--day-first", "--time-unit", "ms",
    ]  # fmt: skip
    assert command(*arguments).code == 0


def test_a_file_that_cannot_be_read_gets_one_line(command, tmp_path):
    outcome = command("inspect", tmp_path / "absent.csv")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
