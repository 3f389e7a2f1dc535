import pytest

from nexting.cli.demo import RECORDING


@pytest.fixture(scope="session")
def biceps():
    return RECORDING
