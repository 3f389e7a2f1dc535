from pathlib import Path

import pytest

import nexting


@pytest.fixture(scope="session")
def biceps():
    return Path(nexting.__file__).parent / "cli" / "demo_data" / "biceps_emg.csv"
