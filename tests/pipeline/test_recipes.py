"""The manual's recipes for a serial port and for MQTT, run as they are printed there."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

import nexting as nx

pty = pytest.importorskip("pty")

PAGE = (Path(__file__).parents[2] / "docs" / "live.md").read_text("utf-8")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
ROWS = [{"force": 50.0 + t % 7, "emg": t % 3 / 2} for t in range(40)]


@contextmanager
def recipe(first_word, replacements):
    """Run the block of commands that starts with a word."""
    [block] = re.findall(rf"```console\n(\$ {first_word} .*?)```", PAGE, re.DOTALL)
    script = re.sub(r"(?m)^\$ ", "", block)
    for old, new in replacements.items():
        script = script.replace(old, new)
    environment = os.environ | {"PATH": PATH}
    with subprocess.Popen(
        ["bash", "-ec", script], stdout=PIPE, text=True, env=environment, start_new_session=True
    ) as shell:
        try:
            yield shell.stdout
        finally:
            os.killpg(shell.pid, 9)


def expected():
    predictor = nx.Predictor("force", "0.25s", rate=40)
    return [predictor.step(row)["force@0.25s"] for row in ROWS]


@pytest.mark.skipif(sys.platform != "linux", reason="the recipe uses the flags of GNU stty")
def test_a_serial_port():
    device, port = pty.openpty()
    with recipe("stty", {"/dev/ttyUSB0": os.ttyname(port)}) as answers:
        os.write(device, b"force,emg\r\n")
        assert answers.readline() == "force@0.25s\n"
        for row, prediction in zip(ROWS, expected(), strict=True):
            os.write(device, f"{row['force']},{row['emg']}\r\n".encode())
            assert float(answers.readline()) == prediction
    os.close(device)
    os.close(port)


@pytest.fixture
def broker():
    """The port of a new Mosquitto, which listens on the loopback interface only."""
    if not (program := shutil.which("mosquitto", path=PATH)):
        pytest.skip("mosquitto is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with subprocess.Popen([program, "-c", "broker.conf"], stderr=subprocess.DEVNULL) as process:
        try:
            yield str(port)
        finally:
            process.kill()


def test_mqtt(broker):
    publish = ["mosquitto_pub", "-h", "127.0.0.1", "-p", broker, "-t", "arm/sensors"]
    first, *later = map(json.dumps, ROWS)
    deadline = time.monotonic() + 30
    while subprocess.run([*publish, "--retain", "-m", first], capture_output=True).returncode:
        assert time.monotonic() < deadline, "the broker did not start"
        time.sleep(0.05)
    with recipe("mosquitto_sub", {"localhost": f"127.0.0.1 -p {broker}"}) as answers:
        assert answers.readline() == "force@0.25s\n"
        subprocess.run([*publish, "-q", "1", "-l"], input="\n".join(later), text=True, check=True)
        assert [float(answers.readline()) for _ in ROWS] == expected()
