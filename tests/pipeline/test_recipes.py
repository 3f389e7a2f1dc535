"""The manual's recipes for a serial port, MQTT and a service, run as they are printed there."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import numpy as np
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 240  # Kernels may have to be compiled.
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def broker():
    """The port of a new Mosquitto, which listens on the loopback interface only."""
    if not (program := shutil.which("mosquitto", path=PATH)):
        pytest.skip("mosquitto is not installed")
    port = free_port()
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
    Path("broker.conf").write_text(settings)
    with subprocess.Popen([program, "-c", "broker.conf"], stderr=subprocess.DEVNULL) as process:
        try:
            yield str(port)
        finally:
            process.kill()


def test_mqtt(broker):
    publish = ["mosquitto_pub", "-h", "127.0.0.1", "-p", broker, "-t", "arm/sensors"]
    first, *later = map(json.dumps, ROWS)
    retain = [*publish, "--retain", "-m", first]
    wait_until(lambda: subprocess.run(retain, capture_output=True).returncode == 0)
    with recipe("mosquitto_sub", {"localhost": f"127.0.0.1 -p {broker}"}) as answers:
        assert answers.readline() == "force@0.25s\n"
        subprocess.run([*publish, "-q", "1", "-l"], input="\n".join(later), text=True, check=True)
        assert [float(answers.readline()) for _ in ROWS] == expected()


def test_the_service_tells_of_a_fault_and_goes_on_after_a_restart(broker):
    def metrics():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        with suppress(ConnectionError):
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        return ""

    @contextmanager
    def service(rows):
        """The first row is retained, and so its answer shows that the service has subscribed."""
        first, *later = (
            json.dumps({"flow": flow, "pressure": pressure}) for flow, pressure in rows
        )
        retain = [*publish, "--retain", "-m", first]
        wait_until(lambda: subprocess.run(retain, capture_output=True).returncode == 0)
        environment = os.environ | {"PATH": PATH}
        with subprocess.Popen(
            ["bash", "-c", script], env=environment, start_new_session=True
        ) as run:
            try:
                wait_until(lambda: "nexting_rows_total 1.0" in metrics() or run.poll() is not None)
                assert run.poll() is None
                subprocess.run([*publish, "-l"], input="\n".join(later), text=True, check=True)
                wait_until(lambda: f"nexting_rows_total {len(rows)}.0" in metrics())
                yield
                run.terminate()
                assert run.wait(60) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(run.pid, 9)

    port = free_port()
    [script] = re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)
    script = script.replace("localhost", f"127.0.0.1 -p {broker}").replace("9464", str(port))
    publish = ["mosquitto_pub", "-h", "127.0.0.1", "-p", broker, "-t", "plant/pump", "-q", "1"]
    rows = np.random.default_rng(0).normal([12, 3], 0.1, (720, 2)).round(3).astype(object)
    rows[670:705, 0] = None
    with service(rows[:700].tolist()):
        shown = metrics()
        assert 'nexting_alarm{signal="flow"} 1.0' in shown
        assert all(f"\n{name}" in shown for name in re.findall(r"(nexting_\w+){job", PAGE))
    with service(rows[700:].tolist()):
        assert 'nexting_alarm{signal="flow"} 0.0' in metrics()
    events = map(json.loads, Path("pump-events.jsonl").read_text().splitlines())
    found = [(event["event"], event["signal"]) for event in events if event["number"]]
    assert found == [("start", "flow"), ("end", "flow")]
    assert nx.load("pump.nx")._rows_seen == 720


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_alert_rules_fire_when_they_should():
    def firing(alert, minute, *alerts):
        return {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": list(alerts)}

    config, rules = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    Path("prometheus.yml").write_text(config)
    Path("pump-rules.yml").write_text(rules)
    series = {
        'nexting_alarm{job="pump", signal="flow"}': "0 0 1 0 0 0 0",
        'nexting_alarms_total{job="pump"}': "0 0 1 1 1 1 1",
        'nexting_no_data{job="pump"}': "0 0 0 1 1 0 0",
        'up{job="pump"}': "1 1 1 1 1 0 0",
    }
    pump = {"exp_labels": {"job": "pump"}}
    flow = {
        "exp_labels": {"job": "pump", "signal": "flow"},
        "exp_annotations": {"summary": "flow is not as expected"},
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [
            *(firing(alert, 1) for alert in ("PumpAlarm", "PumpHadAlarm", "PumpIsNotWatched")),
            firing("PumpAlarm", 2, flow),
            firing("PumpHadAlarm", 3, pump),
            firing("PumpIsNotWatched", 4, pump),
            firing("PumpIsNotWatched", 6, pump),
        ],
    }
    Path("test.yml").write_text(json.dumps({"rule_files": ["pump-rules.yml"], "tests": [test]}))
    subprocess.run(["promtool", "check", "config", "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", "test.yml"], check=True)
