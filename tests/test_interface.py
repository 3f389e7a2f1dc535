"""Programs written against a release keep working, so its names, signatures and flags are pinned.

After adding to the interface, record it with `python -m tests.test_interface`. A line of the record
may gain an optional argument, and must never change otherwise.
"""

import inspect
import subprocess
import sys
from pathlib import Path

import typer

import nexting as nx
from nexting.cli.app import app

RECORD = Path(__file__).with_name("interface.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("nexting")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if name == "__call__" or not name.startswith("_"))


def python_names(module):
    for name in sorted(set(module.__all__) - {"worlds"}):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        is_error = isinstance(value, type) and issubclass(value, Exception)
        yield f"{path}: {value.__base__.__name__}" if is_error else path + signature(value)
        for member in members(value) if isinstance(value, type) else ():
            found = getattr(value, member, None)
            yield f"{path}.{member}" + (signature(found) if inspect.isroutine(found) else "")


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            spellings = "/".join(parameter.opts + parameter.secondary_opts)
            yield f"nexting {name} {spellings}" + " (repeats)" * parameter.multiple


def interface():
    return [*python_names(nx), *python_names(nx.worlds), *flags()]


def test_the_interface_is_as_recorded():
    assert interface() == RECORD.read_text("utf-8").splitlines()


def test_the_manual_lists_every_name():
    page = (RECORD.parents[1] / "docs" / "api.md").read_text("utf-8")
    assert [name for name in nx.__all__ if f"::: nexting.{name}\n" not in page] == []


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nexting", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in run.stdout
    assert [name for name in ("numba", "pandas", "matplotlib") if name in run.stderr] == []


if __name__ == "__main__":
    RECORD.write_text("\n".join(interface()) + "\n", "utf-8")
