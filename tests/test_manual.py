"""The Python in the README and the manual runs as printed."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from nexting.data.demo_recording import RECORDING

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_examples_run_in_order(name, tmp_path, monkeypatch):
    shutil.copy(RECORDING, tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(PAGES[name], "utf-8")
    assert runpy.run_path("page.py").keys() & {"nx", "LazyLearner"}
