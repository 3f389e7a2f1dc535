"""`nexting reproduce`: run a paper's experiment, and set its claims beside what was measured."""

import importlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nexting.cli.console import print_json, print_table, tell
from nexting.cli.flags import READING, flag, with_options
from nexting.cli.running import Scheduler, Workers, resumable
from nexting.data.demo_recording import RECORDING, TARGET
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.pipeline.output_checks import check_outputs

if TYPE_CHECKING:
    from nexting.papers.claims import Claim, Reproduction

_EXPERIMENTS = {  # Name: its function in `papers`, and that of its figures in `reports`.
    "one-state": ("true_online.examples.one_state", "true_online_figures.one_state"),
    "two-state": ("true_online.examples.two_state", "true_online_figures.two_state"),
    "random-mrp": ("true_online.random_mrp.reproduce", "true_online_figures.random_mrp"),
    "myoelectric": ("true_online.myoelectric.reproduce", "true_online_figures.myoelectric"),
    "cost": ("true_online.cost.reproduce", "true_online_figures.cost"),
    "td-networks": ("td_networks.reproduce", "network_figures.figures"),
}
_ARM = "For myoelectric"


@with_options(options=READING)
def reproduce(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(_EXPERIMENTS)}; or all.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for figures and tables.")],
    quick: Annotated[bool, typer.Option("--quick", help="A smaller, rougher run.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the claims as JSON.")] = False,
    data: Annotated[
        Path | None, flag(_ARM, "FILE", "A log. By default, the demo's recording.")
    ] = None,
    targets: Annotated[
        list[str] | None, flag(_ARM, "NAME", "To predict. Repeats.", "--target")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        flag(_ARM, "NAME", "To tile. Repeats. By default, every signal.", "--input"),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    *,
    options: ReadOptions,
) -> None:
    """Run a paper's experiment, and set its claims beside what was measured."""
    if name not in (*_EXPERIMENTS, "all"):
        raise unknown("experiment", name, [*_EXPERIMENTS, "all"])
    chosen = list(_EXPERIMENTS) if name == "all" else [name]
    given: dict[str, list[object]] = {}
    if "myoelectric" in chosen:
        given["myoelectric"] = [_arm(data, targets, inputs, options)]
    elif data or targets or inputs or options != type(options)():
        raise InputError(f"{name} reads no log; --data and its flags are for myoelectric")
    _make_folder(out)
    claims = []
    with resumable(out / f"{name}.parts", workers, scheduler) as runner:
        for each in chosen:
            tell(f"running {each}")
            result = _find("papers", _EXPERIMENTS[each][0])(runner, quick, *given.get(each, ()))
            _write(each, result, out, data)
            claims += result.claims
            for note in result.notes:
                (tell if json else print)(note)
    tell(f"figures and tables are in {out}")
    _print(claims, json)


def _arm(
    data: Path | None, targets: list[str] | None, inputs: list[str] | None, options: ReadOptions
) -> object:
    from nexting.papers.true_online.myoelectric import GAMMA, Arm
    from nexting.sweeps.recording import read_recording

    if data and not targets:
        raise InputError("--data needs a column to predict; name it with --target")
    asked = {"targets": targets or TARGET, "horizons": 1 / (1 - GAMMA), "inputs": inputs}
    return Arm.of(read_recording(data or RECORDING, options, tell, **asked))


def _find(package: str, path: str) -> Any:
    module, _, function = path.rpartition(".")
    return getattr(importlib.import_module(f"nexting.{package}.{module}"), function)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _write(name: str, result: "Reproduction", folder: Path, data: Path | None) -> None:
    import pandas as pd

    from nexting.reports.style import save_png
    from nexting.tables import write_csv

    for stem, table in {**result.tables, f"{name}-claims": pd.DataFrame(result.claims)}.items():
        check_outputs([data], out=folder / f"{stem}.csv")
        write_csv(table, folder / f"{stem}.csv")
    for stem, figure in _find("reports", _EXPERIMENTS[name][1])(result).items():
        save_png(figure, folder / f"{stem}.png")


def _print(claims: list["Claim"], json: bool) -> None:
    if json:
        print_json({"claims": [asdict(claim) for claim in claims]})
    else:
        rows = [(c.claim, c.paper, c.measured, "yes" if c.holds else "NO") for c in claims]
        print_table(("Claim", "Paper", "Measured", "Holds"), rows)
