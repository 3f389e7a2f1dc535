"""`--serve`: metrics for Prometheus at `/metrics`, and the report so far at `/`.

Each request has a thread of its own. Rows wait only while the scoreboard is copied, and never for
a client.
"""

import os
import re
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from nexting.errors import InputError
from nexting.extras import require
from nexting.pipeline.notes import logger
from nexting.pipeline.outputs import Output, Run
from nexting.pipeline.outputs.report import page
from nexting.prediction.alarms.log import AlarmEvent
from nexting.prediction.intake import Answers
from nexting.prediction.scores import Scoreboard

ADDRESS = "127.0.0.1"
REFRESH = 10  # seconds

_CLIENT_TIMEOUT = 10  # seconds
_LONGEST_REST = 5.0  # seconds
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SCORES = {
    "nexting_error": ("mae", "The mean absolute error in this run."),
    "nexting_error_ratio": ("baseline_ratio", "The error over that of the best simple rule."),
    "nexting_coverage_ratio": ("coverage", "The share of rows whose interval held the truth."),
}
_WAITING_PAGE = (
    f'<!doctype html><meta http-equiv="refresh" content="{REFRESH}"><title>nexting</title>'
    "<p>No row has come yet.</p>"
).encode()


class Server(Output):
    """Serves for as long as the run lasts."""

    def __init__(self, run: Run, port: int) -> None:
        self._prometheus = require("prometheus_client", "serve", "--serve")
        self._run = run
        self._last_outputs: list[float] = []
        self._last_row_time = 0.0
        self._is_silent = False
        self._is_closed = False
        self._collecting = threading.Lock()
        self._drawing = threading.Lock()
        self._page = _WAITING_PAGE
        self._rows_on_page = 0
        self._rest_until = 0.0
        try:
            self._http = _HttpServer((ADDRESS, port), _Request)
        except OSError as error:
            raise InputError(
                f"cannot serve on port {port}: {error.strerror}; give --serve another port"
            ) from error
        self._http.source = self
        threading.Thread(target=self._http.serve_forever, args=(0.1,), daemon=True).start()
        url = f"http://{ADDRESS}:{self._http.server_address[1]}/"
        logger.info("serving the report at %s, and metrics at %smetrics", url, url)

    def announce(self, event: AlarmEvent) -> None:
        if event.alarm and event.alarm.number is None:
            self._is_silent = event.what == "start"

    def add(self, answers: Answers) -> None:
        if len(answers.outputs):
            self._last_outputs = answers.outputs[-1].tolist()
            self._last_row_time = time.time()

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()
        with self._drawing, self._collecting:  # Python must not exit while a thread draws.
            self._is_closed = True

    def page(self) -> bytes:
        """The report so far. Drawing shares Python's lock with the rows, so it rests in between."""
        time.sleep(max(self._rest_until - time.monotonic(), 0))
        with self._drawing:
            is_rested = time.monotonic() >= self._rest_until
            if is_rested and self._rows() > self._rows_on_page and not self._is_closed:
                began = time.monotonic()
                board = self._board_so_far()
                self._page = page(self._run, board, REFRESH)
                self._rows_on_page = board.rows
                ended = time.monotonic()
                self._rest_until = ended + min(2 * (ended - began), _LONGEST_REST)
            return self._page

    def metrics(self) -> bytes:
        """The metrics, in Prometheus's text format."""
        with self._collecting:
            text: bytes = self._prometheus.generate_latest(self)
        return text

    def collect(self) -> Iterator[Any]:
        """Each family of metrics. `prometheus_client` calls this, and escapes the labels."""
        counter = self._prometheus.metrics_core.CounterMetricFamily
        gauge = self._prometheus.metrics_core.GaugeMetricFamily

        def labelled(name: str, text: str, label: str, values: dict[str, Any]) -> Any:
            family = gauge(name, text, labels=[label])
            for key, value in values.items():
                if value is not None:
                    family.add_metric([key], value)
            return family

        yield counter("nexting_rows", "Rows answered in this run.", self._rows())
        yield gauge("nexting_no_data", "1 while the stream is silent.", self._is_silent)
        if self._is_closed or not self._last_outputs:
            return
        board = self._board_so_far()
        yield gauge(
            "nexting_last_row_timestamp_seconds", "When the last row came.", self._last_row_time
        )
        outputs = dict(zip(board.engine.output_names, self._last_outputs, strict=True))
        yield labelled("nexting_output", "Each output on the last row.", "name", outputs)
        scores = board.scores()
        for name, (field, text) in _SCORES.items():
            values = {key: getattr(score, field) for key, score in scores.items()}
            yield labelled(name, text, "name", values)
        if alarms := board.alarms:
            blamed = {signal for alarm in alarms.active for signal in alarm.signals}
            in_alarm = {signal: signal in blamed for signal in alarms.signals}
            yield counter("nexting_alarms", "Alarms in this run.", alarms.count)
            yield gauge("nexting_alarms_ready", "1 once the warm-up is over.", alarms.is_ready)
            yield labelled("nexting_alarm", "1 while a signal is blamed.", "signal", in_alarm)

    def _rows(self) -> int:
        return self._run.board.rows if self._last_outputs else 0

    def _board_so_far(self) -> Scoreboard:
        with self._run.board_lock:
            board = self._run.board.copy()
        board.finish()
        return board


class _HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # On Windows this would share a port that is taken.
    daemon_threads = True
    request_queue_size = 64
    source: Server


class _Request(BaseHTTPRequestHandler):
    """Any method but GET and HEAD is refused by the base class."""

    server: _HttpServer
    timeout = _CLIENT_TIMEOUT

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        """A web page could reach this port under its own name. The `Host` header shows that."""
        path = self.path.partition("?")[0]
        if not _LOCAL_HOST.fullmatch(",".join(self.headers.get_all("Host", []))):
            self.send_error(HTTPStatus.FORBIDDEN, "The host must be localhost or 127.0.0.1")
        elif path == "/metrics":
            self._send(self.server.source.metrics(), _METRICS_TYPE)
        elif path == "/":
            self._send(self.server.source.page(), "text/html; charset=utf-8")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""

    def _send(self, body: bytes, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
