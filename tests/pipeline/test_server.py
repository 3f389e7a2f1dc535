"""`--serve`. Each test asks its questions between two rows of a stream."""

import http.client
import logging
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import nexting as nx
from nexting.pipeline.outputs import server

NAME = '<b>x"\\y</b>'
VALUES = np.random.default_rng(0).normal(size=700).round(3)
VALUES[650:] = np.nan


def predictor():
    return nx.Predictor(NAME, ahead=1, interval=0.9, alarm=100_000)


class Client:
    def __init__(self, port):
        self.port = port

    def ask(self, path, method="GET", host=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, headers={"Host": host} if host else {})
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    def metrics(self):
        families = text_string_to_metric_families(self.ask("/metrics")[1])
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.fixture
def serving(caplog):
    """Run, and call each function with a client before the row of its number."""
    caplog.set_level(logging.INFO, "nexting")

    def run(questions):
        def rows():
            client = Client(int(re.search(r"http://127\.0\.0\.1:(\d+)/", caplog.text)[1]))
            for t, value in enumerate(VALUES):
                if t in questions:
                    questions.pop(t)(client)
                yield {NAME: value}

        scores = nx.run(rows(), predictor(), serve=0)
        assert not questions
        return scores

    return run


def test_the_metrics_follow_the_run_and_change_no_score(serving):
    found = []
    scores = serving(dict.fromkeys([0, 600, 699], lambda client: found.append(client.metrics())))
    first, normal, faulty = found
    assert first == {("nexting_rows_total",): 0, ("nexting_no_data",): 0}
    assert (normal["nexting_rows_total",], faulty["nexting_rows_total",]) == (600, 699)
    assert (normal["nexting_alarm", NAME], faulty["nexting_alarm", NAME]) == (0, 1)
    assert (normal["nexting_alarms_total",], faulty["nexting_alarms_total",]) == (0, 1)

    rows = [{NAME: value} for value in VALUES]
    so_far = nx.run(rows[:600], predictor())
    assert normal["nexting_error", f"{NAME}+1"] == so_far[f"{NAME}+1"].mae
    model = predictor()
    last = [model.step(row) for row in rows[:600]][-1]
    assert {name: normal["nexting_output", name] for name in last} == last
    assert scores == nx.run(rows, predictor())


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(serving):
    def check(client):
        text = client.ask("/metrics")[1]
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        assert all(line.startswith(("# ", "nexting_")) for line in text.splitlines())

    serving({699: check})


def test_the_page_is_the_report_so_far_and_refreshes_itself(serving):
    pages = []
    serving(dict.fromkeys([0, 699], lambda client: pages.append(client.ask("/")[1])))
    assert all('http-equiv="refresh"' in page for page in pages)
    assert "699 rows" in pages[1]
    assert "&lt;b&gt;x" in pages[1]
    assert "<b>" not in pages[1]


def test_it_only_reads_only_its_two_paths_and_only_for_a_local_host(serving):
    def check(client):
        for host in ("localhost", f"LOCALHOST:{client.port}", "127.0.0.1:1"):
            assert client.ask("/metrics?x=1", host=host)[0] == 200
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80"):
            assert [client.ask(path, host=host)[0] for path in ("/", "/metrics")] == [403, 403]
        for path in ("/log.csv", "/metrics/", "/../metrics", "/favicon.ico"):
            assert client.ask(path)[0] == 404
        for method in ("POST", "PUT", "DELETE"):
            assert client.ask("/metrics", method)[0] == 501
        assert client.ask("/metrics", "HEAD") == (200, "")

    serving({5: check})


def test_it_listens_on_the_loopback_address_and_frees_its_port(serving, monkeypatch):
    addresses = []
    activate = server._HttpServer.server_activate

    def noting(self):
        addresses.append(self.socket.getsockname())
        activate(self)

    monkeypatch.setattr(server._HttpServer, "server_activate", noting)
    serving({5: Client.metrics})
    [address] = addresses
    assert address[0] == "127.0.0.1"
    socket.create_server(address).close()


def test_rows_go_on_while_clients_are_stuck_and_a_page_is_drawn(serving, monkeypatch):
    is_drawing, may_end = threading.Event(), threading.Event()
    waits = []

    def endless_page(*_):
        is_drawing.set()
        waits.append(may_end.wait(60))
        return bytes(50_000_000)  # Far more than a socket holds

    def get_stuck(client):
        for request in (b"", b"GET /met", b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n"):
            stack.enter_context(socket.create_connection(("127.0.0.1", client.port))).send(request)
        assert is_drawing.wait(60)

    def check(client):
        may_end.set()
        assert client.metrics()["nexting_rows_total",] == 300

    monkeypatch.setattr(server, "page", endless_page)
    with ExitStack() as stack:
        assert serving({5: get_stuck, 300: check}).rows == len(VALUES)
    assert waits == [True]


def test_a_taken_port_is_refused_before_the_first_row(refused, feed):
    feed(pytest.fail("a row was read") for _ in range(1))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = ["--target", "x", "--ahead", 1, "--events", "e.jsonl", "--serve", port]
        assert f"cannot serve on port {port}" in refused("-", *flags)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--serve 70000", "65,535"), ("--serve 0 --each", "leave out --each")],
)
def test_a_bad_request_to_serve_is_named(refused, log, asked, flags, cause):
    assert cause in refused(log, *asked, *flags.split())


def test_the_missing_library_is_named(refused, log, asked, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    assert refused(log, *asked, "--serve", 0).endswith("pip install prometheus-client")
