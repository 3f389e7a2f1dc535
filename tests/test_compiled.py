"""The kernel cache, on a small package of kernels that each test writes for itself."""

import importlib
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from nexting import InputError, kernel_cache
from nexting.compiled import compile_ahead, entry_point, kernel, recorded_calls

SOURCES = {
    "toy_constants": "SCALE = 2.0\nOFFSET = 1.0\nSTEP = 0.0\nEXTRA = 0.0",
    "toy_helpers": """
from nexting.compiled import helper
from toy_constants import SCALE, STEP

@helper
def scaled(x, step=STEP):
    "A docstring."
    return SCALE * x + step
""",
    "toy_kernels": """
import toy_constants
from nexting.compiled import helper, kernel
from toy_helpers import scaled

@kernel
def line(x):
    return scaled(x) + toy_constants.OFFSET + defined_later()

@kernel
def double(x):
    return 2 * x

LATE = toy_constants.EXTRA

@helper
def defined_later():
    return LATE
""",
}


class Toy:
    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        (self.folder / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def imported(self):
        for name in SOURCES:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("toy_kernels")

    def run(self):
        """Import afresh. Returns the kernel's value at 10, and whether it came from the cache."""
        line = self.imported().line
        return line(10.0), bool(line.dispatcher.stats.cache_hits)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    toy = Toy(tmp_path)
    assert toy.run() == (21.0, False)
    return toy


def test_the_cache_is_used_while_the_code_is_the_same(toy):
    toy.edit("toy_helpers", "A docstring.", "Another docstring.")
    assert toy.run() == (21.0, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "value"),
    [
        ("toy_constants", "SCALE = 2.0", "SCALE = 3.0", 31.0),
        ("toy_constants", "OFFSET = 1.0", "OFFSET = 5.0", 25.0),
        ("toy_constants", "STEP = 0.0", "STEP = 2.0", 23.0),
        ("toy_constants", "EXTRA = 0.0", "EXTRA = 3.0", 24.0),
        ("toy_helpers", "SCALE * x", "SCALE + x", 13.0),
        ("toy_helpers", "import helper", "import strict_helper as helper", 21.0),
    ],
)
def test_a_change_to_anything_that_a_kernel_uses_compiles_it_again(toy, name, old, new, value):
    toy.edit(name, old, new)
    assert toy.run() == (value, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share_kept", [0, 0.5])
def test_a_damaged_cache_file_is_replaced(toy, suffix, share_kept):
    (file,) = toy.folder.rglob(f"*.{suffix}")
    content = file.read_bytes()
    file.write_bytes(content[: int(len(content) * share_kept)])
    assert toy.run() == (21.0, False)
    assert toy.run() == (21.0, True)


def test_a_failed_write_neither_stops_a_kernel_nor_brings_back_an_old_one(toy, monkeypatch):
    def disk_is_full(*_):
        raise OSError("No space left on device")

    toy.edit("toy_kernels", "return LATE", "return LATE + 1")
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", disk_is_full)
        assert toy.run() == (22.0, False)
    assert toy.run() == (22.0, False)


@pytest.mark.parametrize("worker_fails", [False, True])
def test_another_process_compiles_some_kernels_if_it_can(toy, monkeypatch, worker_fails):
    toy.edit("toy_constants", "SCALE = 2.0", "SCALE = 3.0")
    module = toy.imported()
    monkeypatch.setattr(kernel_cache, "_SIZE_PER_PROCESS", 1)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    if worker_fails:
        (toy.folder / "toy_helpers.py").unlink()
    with recorded_calls() as calls:
        module.line(10.0)
        module.double(4.0)
    compile_ahead(calls)
    assert (module.line(10.0), module.double(4.0)) == (31.0, 8.0)
    loaded = [bool(call.dispatcher.stats.cache_hits) for call in calls]
    assert any(loaded) != worker_fails


def test_kernels_refuse_to_run_without_the_compiler(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    identity = kernel(lambda x: x)
    with pytest.raises(InputError, match="NUMBA_DISABLE_JIT"):
        identity(1.0)
    with pytest.raises(InputError, match="NUMBA_DISABLE_JIT"):
        entry_point(identity, 1.0)
