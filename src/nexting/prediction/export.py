"""A predictor's `step` as C functions: a header, an object file and an example of their use."""

import hashlib
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jinja2
import numpy as np

from nexting import files
from nexting.arrays import Bools, Floats, Ints
from nexting.call_sequence import MachineCall, machine_call
from nexting.compiled import compile_ahead, kernel, recorded_calls
from nexting.data.cells import missing_numbers
from nexting.data.log import ReadingState
from nexting.data.options import Request
from nexting.data.values import MAX_LABELS
from nexting.errors import InputError
from nexting.object_file import ALIGNMENT, MAKER, Function, StateLayout, object_code, target_named
from nexting.prediction.engine import Engine

_LARGEST = Request.max_magnitude
_NUMPY_LOCK = threading.Lock()
_LONGEST_NAME = 63
_KEYWORDS = re.compile(
    "auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float|for|"
    "goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|"
    "true|typedef|union|unsigned|void|volatile|while"
)


class _Inputs(NamedTuple):
    """How the inputs of `step` in C become the engine's values. Each is `[engine's column]`."""

    source: Ints  # The input that it comes from
    label: Floats  # The label's number for which it is 1, or NaN if it is a plain reading
    codes: Floats  # `[engine's column, code]`: the numbers that mean "missing", padded with NaN


def export(
    engine: Engine,
    reading: ReadingState,
    missing: Sequence[str],
    *,
    folder: files.PathLike,
    name: str,
    target_name: str | None,
    overwrite: bool,
    checkpoints: Iterable[Path],
) -> list[Path]:
    """Write the three files, and return their paths. The engine does not change.

    Args:
        missing: The words that the user gave for "no value".
        checkpoints: The model's own files, which are never replaced.
    """
    _check_engine(engine)
    _check_name(name)
    target = target_named(target_name)
    paths = [Path(folder, file) for file in (f"{name}.h", f"{name}.o", "example.c")]
    checks = (_is_unedited, _is_exported_object, _is_unedited)
    what = "an earlier export, as it was written"
    outputs = [
        files.OutputFile("--out", path, what, check)
        for path, check in zip(paths, checks, strict=True)
    ]
    files.check_outputs(outputs, checkpoints, overwrite=overwrite, makes_folders=True)

    columns = engine.columns
    markers = missing_numbers(missing, reading.schema.decimal)
    found = reading.codes.found() if reading.codes else {}
    codes = {column: sorted({*markers, *found.get(column, ())}) for column in columns.read}
    labels = {
        columns.read[at]: reading.labels.labels[columns.read[at]] for at in columns.label_places
    }
    functions = _functions(engine, _inputs(codes, labels), reading.clock.state()["opening"])
    layout = StateLayout(functions.values())
    texts = {"input_names": columns.read, "output_names": engine.output_names}
    if engine.controls:
        targets = [columns.find(target) for target in engine.settings.targets]
        texts |= {"control_names": columns.controls, "target_names": targets}
    facts: dict[str, object] = {"name": name, "target": target, "codes": codes, "labels": labels}
    facts["rate"] = columns.rate
    facts["path"] = engine.controls and engine.controls.rollouts.n_rows
    contents = [
        _source("model.h", **facts, **texts, state_bytes=len(layout.content), alignment=ALIGNMENT),
        object_code(name, functions, texts, layout, target),
        _source("example.c", **facts),
    ]
    Path(folder).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:  # No file is replaced until all three are written.
        for path, content in zip(paths, contents, strict=True):
            stream = stack.enter_context(files.whole_file(path))
            stream.write(content)
            stream.flush()
    return paths


def _check_engine(engine: Engine) -> None:
    if not engine.uses_only_kernels:
        raise InputError(
            f"the model {engine.settings.model} cannot be exported, because a part of its step "
            "is in Python; use --learner full or fast"
        )
    if engine.columns.known:
        raise InputError(
            "a model with known inputs cannot be exported, because the step in C takes no coming "
            "values; learn a model without --known"
        )
    if engine.columns.actions:
        raise InputError(
            "a question about an action cannot be exported, because its rows hold text; "
            "learn a model without that question"
        )
    if engine.controls:
        engine.controls.check()  # C could not refuse to answer.


def _check_name(name: object) -> None:
    is_identifier = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_identifier or _KEYWORDS.fullmatch(str(name)):
        raise InputError(
            f"the name {name!r} is not a C identifier; use letters from A to Z, digits and _, "
            "with no digit first, and no keyword of C"
        )
    if len(str(name)) > _LONGEST_NAME:
        raise InputError(f"the name is past the limit of {_LONGEST_NAME} characters")


# The functions.


def _functions(engine: Engine, inputs: _Inputs, starts_next: bool) -> dict[str, Function]:
    """Record the calls of each C function."""
    given = np.zeros(len(engine.columns.read))
    values = np.zeros((1, len(engine.columns.numeric)))
    starts = np.array([starts_next])
    rho = np.ones((1, len(engine.settings.questions)))
    with _empty_arrays_cleared():
        predicted = engine.empty_rows(1)

    def step(learn: bool) -> None:
        _read_row(given, inputs, values)
        engine.fill(predicted, values, starts, rho, learn)
        _set_flag(starts, False)

    functions = {
        "start": Function(_recorded(lambda: _set_flag(starts, True))),
        "step": Function(
            calls=_recorded(lambda: step(learn=True)),
            parameters=(given, predicted.outputs),
            calls_if_zero=_recorded(lambda: step(learn=False)),
        ),
    }
    if engine.controls:  # The header's `what_if` calls these two.
        rollouts = engine.controls.rollouts
        plan = np.zeros((1, rollouts.n_rows, len(engine.columns.controls)))
        path = np.zeros((1, rollouts.n_rows, len(engine.settings.targets)))
        no_known = np.zeros((rollouts.n_rows, 0))

        def begin() -> None:
            _read_row(given, inputs, values)
            rollouts.begin(values, starts)

        rolling = _recorded(lambda: rollouts.roll(plan, no_known, path))
        functions["begin_plans"] = Function(_recorded(begin), parameters=(given,))
        functions["roll_plan"] = Function(rolling, parameters=(plan, path))
    return functions


def _recorded(function: Callable[[], object]) -> list[MachineCall]:
    with _empty_arrays_cleared(), recorded_calls() as calls:
        function()
    compile_ahead(calls)
    return [machine_call(call) for call in calls]


@contextmanager
def _empty_arrays_cleared() -> Iterator[None]:
    """Working arrays go into the object too. They must not carry what this process's memory held.

    Meanwhile `np.empty` gives zeros, which no caller in any thread can object to.
    """
    with _NUMPY_LOCK, mock.patch.object(np, "empty", np.zeros):
        yield


def _inputs(codes: Mapping[str, Sequence[float]], labelled: Collection[str]) -> _Inputs:
    """`codes` has an entry for each input, in order."""
    table = np.full((len(codes), max(map(len, codes.values()))), np.nan)
    for row, numbers in zip(table, codes.values(), strict=True):
        row[: len(numbers)] = numbers
    labels = [
        np.arange(MAX_LABELS, dtype=float) if name in labelled else [np.nan] for name in codes
    ]
    source = np.repeat(np.arange(len(codes)), [len(numbers) for numbers in labels])
    return _Inputs(source, np.concatenate(labels), table[source])


@kernel
def _read_row(given: Floats, inputs: _Inputs, values: Floats) -> None:
    for i in range(len(inputs.source)):
        value = given[inputs.source[i]]
        if inputs.label[i] >= 0:
            values[0, i] = value == inputs.label[i]
            continue
        is_present = abs(value) <= _LARGEST
        for k in range(inputs.codes.shape[1]):
            is_present &= value != inputs.codes[i, k]
        values[0, i] = value + 0.0 if is_present else np.nan  # −0 loses its sign.


@kernel
def _set_flag(flag: Bools, value: bool) -> None:
    flag[0] = value


# The source files.


def _source(template: str, **facts: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nexting.prediction"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    environment.filters["c_string"] = _c_string
    return _signed(environment.get_template(template).render(facts).encode())


def _signed(source: bytes) -> bytes:
    """A last line with a checksum tells a file that we may replace from one that was edited."""
    return source + f"/* {MAKER}. {hashlib.sha256(source).hexdigest()[:16]} */\n".encode()


def _is_unedited(path: Path) -> bool:
    content = path.read_bytes()
    return content == _signed(content.rpartition(f"/* {MAKER}".encode())[0])


def _is_exported_object(path: Path) -> bool:
    content = path.read_bytes()
    return content.startswith(b"\x7fELF") and MAKER.encode() in content


def _c_string(text: str) -> str:
    r"""A string literal that is safe inside a comment too.

    >>> print(_c_string('°C */ "a"\n'))
    "°C \052/ \042a\042\012"
    """

    def escaped(character: str) -> str:
        if character.isprintable() and character not in '"\\?*':
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="backslashreplace"))

    return f'"{"".join(map(escaped, text))}"'
