import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nexting.cli.app import main
from nexting.data.demo_recording import RECORDING

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, but some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not ours to distribute."""
    if not os.environ.get("NEXTING_TEST_DATA"):
        pytest.skip("NEXTING_TEST_DATA does not name a folder of real recordings")
    return Path(os.environ["NEXTING_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def biceps():
    return RECORDING


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run the `nexting` command in this process."""

    def run(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run
