import warnings

import pytest

import nexting as nx


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file."""

    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    """Read text as a log. What it warned of is in `read.warnings`."""

    def read(content, name="log.csv", **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frame = nx.read_log(saved(content, name), **options)
        read.warnings = [str(warning.message) for warning in caught]
        return frame

    return read
