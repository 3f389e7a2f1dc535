"""What is checked of the files that a run will write."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

from nexting.errors import InputError
from nexting.files import PathLike, check_output

_OTHER_FORMATS = (
    ".bz2", ".json", ".jsonl", ".npy", ".npz", ".parquet", ".xls", ".xlsx", ".xz", ".zip", ".zst",
)  # fmt: skip


def check_outputs(
    inputs: Iterable[PathLike | None], resume: str | None = None, **by_flag: Any
) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy another file.

    Only `save` may name the checkpoint that is resumed.

    Args:
        by_flag: Each output's path or None, under the name of its flag.
    """
    outputs = {flag: Path(path) for flag, path in by_flag.items() if path is not None}
    read = ["/dev/stdin" if path == "-" else Path(path).expanduser() for path in inputs if path]
    for flag, path in outputs.items():
        if str(path) == "-":
            raise InputError(f"--{flag} cannot go to standard output; name a file")
        check_output(path, [*read, resume] if resume and flag != "save" else read)
    for (first, one), (second, other) in combinations(outputs.items(), 2):
        if one.resolve() == other.resolve():
            raise InputError(f"--{first} and --{second} both name {other}; give each its own file")
    if (out := outputs.get("out")) and out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"cannot write {out}: --out writes CSV; end it in .csv or .csv.gz")
    if (figure := outputs.get("figure")) and figure.suffix.lower() != ".png":
        raise InputError(f"cannot write {figure}: --figure writes PNG; end it in .png")
