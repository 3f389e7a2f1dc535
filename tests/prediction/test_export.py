"""Exported models, linked into C programs and run. Python's own `step` is the reference."""

import copy
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import nexting as nx

DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

/* A row is: whether to learn, whether to start, and the inputs. The state moves now and then, and
   is aligned only to 8 bytes. */
int main(void) {
    char *places[] = {malloc(sizeof(model_state) + 8), malloc(sizeof(model_state) + 8)};
    model_state *state = (model_state *)(places[0] + 8);
    double row[2 + MODEL_INPUTS], outputs[MODEL_OUTPUTS];
    model_init(state);
    for (int t = 1; fread(row, sizeof row, 1, stdin); t++) {
        if (t % 100 == 0) {
            void *moved = memcpy(places[t / 100 % 2] + 8, state, sizeof *state);
            memset(state, 0xff, sizeof *state);
            state = moved;
        }
        if (row[1]) model_start(state);
        model_step(state, row + 2, outputs, (int)row[0]);
        fwrite(outputs, sizeof outputs, 1, stdout);
    }
    return 0;
}
"""
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
EVERYTHING = {"ahead": 5, "interval": 0.9, "limits": "a>0.5", "alarm": 10_000, "surprise": True}
EMULATORS = {
    "x86_64-linux-gnu": ["qemu-x86_64", "-cpu", "qemu64"],
    "aarch64-linux-gnu": ["qemu-aarch64", "-cpu", "cortex-a53"],
    "arm-linux-gnueabihf": ["qemu-arm", "-cpu", "cortex-a9,neon=off"],
    "arm-linux-gnueabi": ["qemu-arm", "-cpu", "arm926"],
}


def run(*command, given=b"", folder=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, input=given, capture_output=True, cwd=folder, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def log(n_rows, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(n_rows)
    drive = np.sin(t / 9) + 0.3 * np.sin(t / 2.3)
    return pd.DataFrame({"a": np.roll(drive, 4), "b": drive}) + rng.normal(0, 0.05, (n_rows, 2))


def learned(learner="fast", frame=None, target="a", **settings):
    predictor = nx.Predictor(target, 5, learner=learner, **settings)
    predictor.run(log(600) if frame is None else frame)
    return predictor


def in_c(predictor, folder, target=None):
    """A function from rows, and their masks `learn` and `start`, to the exported outputs."""
    predictor.export(folder, target=target)
    (folder / "driver.c").write_text(DRIVER)
    compiler = [f"{target}-gcc", "-static"] if target else ["gcc"]
    run(*compiler, "driver.c", "model.o", "-lm", "-o", "driver", folder=folder)

    def outputs(rows, learn=True, start=False):
        table = np.column_stack(
            [np.broadcast_to(mask, len(rows)) for mask in (learn, start)] + [rows]
        )
        given = table.astype(float).tobytes()
        found = run(*EMULATORS.get(target, []), folder / "driver", given=given)
        return np.frombuffer(found).reshape(len(rows), -1)

    return outputs


def in_python(predictor, rows, learn=True, start=False):
    predictor, outputs = copy.deepcopy(predictor), []
    for row, learns, starts in zip(
        rows, *np.broadcast_arrays(learn, start, rows[:, 0])[:2], strict=True
    ):
        if starts:
            predictor.start()
        outputs.append([*predictor.step(row, learn=bool(learns)).values()])
    return np.array(outputs)


def assert_agree(found, expected, spreads=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=spreads * np.nanstd(expected[:, 0]))


def assert_as_good(found, expected, signal):
    """Sums in float32 differ by processor, so compare the errors against the value 5 rows on."""
    in_c, in_python, of_persistence = (
        np.abs(predicted[:-5] - signal[5:]).mean() for predicted in (found, expected, signal)
    )
    assert in_c == pytest.approx(in_python, rel=0.02)
    assert in_c < 0.3 * of_persistence


@pytest.fixture(scope="module", params=["fast", "full"])
def exported(request, tmp_path_factory):
    predictor, folder = learned(request.param, **EVERYTHING), tmp_path_factory.mktemp("export")
    return predictor, folder, in_c(predictor, folder)


def test_c_goes_on_learning_as_python_does(exported):
    predictor, _, outputs = exported
    rows, t = log(10_000, seed=1).to_numpy(copy=True), np.arange(10_000)
    rows[::37, 1] = np.nan
    rows[9000:, 0] += 5
    learn, start = t // 500 % 5 != 3, t % 1700 == 900
    found, expected = outputs(rows, learn, start), in_python(predictor, rows, learn, start)
    assert found[9000:, -1].any()  # The alarm
    if predictor._settings.model == "fast":
        assert_agree(found, expected)
    assert_as_good(found[:8000, 3], expected[:8000, 3], rows[:8000, 0])


def test_any_double_is_safe(exported):
    _, _, outputs = exported
    rng = np.random.default_rng(0)
    odd = [np.nan, np.inf, -np.inf, 1.7e308, -1e100, 1e100, 1e30, 1e19, 5e-324, 1e-300, -0.0]
    any_bits = rng.integers(2**64, size=(1500, 2), dtype=np.uint64).view(float)
    stuck = np.repeat(rng.choice(odd, (30, 2)), 50, axis=0)
    rows = np.vstack([rng.choice(odd, (1500, 2)), any_bits, stuck, log(500)])
    assert np.isfinite(outputs(rows)[:, [0, 3]]).all()


def test_the_object_needs_no_heap_and_has_no_variables(exported):
    _, folder, _ = exported
    lines = run("nm", "--format=posix", folder / "model.o").decode().splitlines()
    kinds = {name: kind for name, kind, *_ in map(str.split, lines)}
    public = {"init", "start", "step", "input_names", "output_names"}
    assert {name for name in kinds if kinds[name] in "TDRBC"} == {f"model_{end}" for end in public}
    libm = run("gcc", "-print-file-name=libm.so.6").decode().strip()
    maths = {line.split("@")[0] for line in run("nm", "-Dj", libm).decode().split()}
    assert {name for name in kinds if kinds[name] == "U"} <= {"memcpy", "memmove", "memset", *maths}
    sections = run("size", "-A", folder / "model.o").decode().split()
    assert not {".data", ".bss", ".tdata", ".tbss"} & set(sections)


@pytest.mark.parametrize("target", EMULATORS)
def test_each_target_runs(target, tmp_path):
    frame = log(800).assign(event=lambda rows: 1.0 * (rows["b"] > 1))
    predictor = learned(frame=frame[:600], **EVERYTHING, questions=nx.Question("q", until="event"))
    rows = frame[600:].to_numpy()
    assert_agree(in_c(predictor, tmp_path, target)(rows), in_python(predictor, rows))


def test_the_vectors_of_the_full_model_run_on_arm(tmp_path):
    predictor, rows = learned("full", ahead=5), log(300, seed=1).to_numpy()
    found = in_c(predictor, tmp_path, "aarch64-linux-gnu")(rows)
    assert_as_good(found[:, 1], in_python(predictor, rows)[:, 1], rows[:, 0])


WHAT_IF = r"""
#include <stdio.h>
#include "model.h"
static model_state state;

/* A row is the inputs, and then two plans. The answer is their paths, and then the outputs. */
int main(void) {
    double row[MODEL_INPUTS + 2 * MODEL_PATH * MODEL_CONTROLS];
    double answer[2 * MODEL_PATH * MODEL_TARGETS + MODEL_OUTPUTS];
    model_init(&state);
    while (fread(row, sizeof row, 1, stdin)) {
        model_what_if(&state, row, row + MODEL_INPUTS, 2, answer);
        model_step(&state, row, answer + 2 * MODEL_PATH * MODEL_TARGETS, 1);
        fwrite(answer, sizeof answer, 1, stdout);
    }
    return 0;
}
"""


def test_what_if_a_path_and_an_estimate_reach_c(tmp_path):
    rng = np.random.default_rng(0)
    flow = rng.uniform(-1, 1, 900)
    level = lfilter([0, 1], [1, -0.9], flow) + rng.normal(0, 0.01, 900)
    frame = pd.DataFrame({"level": level, "flow": flow, "weight": 3 * level + 1})
    predictor = nx.Predictor("level", path=4, controls="flow", estimates="weight", learner="fast")
    predictor.run(frame[:800])
    spare = predictor._engine.controls.rollouts._spare_front.ticker.cells
    bytes_of_spare = spare.view(np.uint8)
    bytes_of_spare[:] = 0xA5  # As if the padding of these records held other memory.
    spare[:] = np.zeros_like(spare)
    assert b"\xa5" * 4 in bytes_of_spare.tobytes()
    assert b"\xa5" * 4 not in predictor.export(tmp_path)[1].read_bytes()
    (tmp_path / "plans.c").write_text(WHAT_IF)
    for source in ("example.c", "plans.c"):
        run(
            "gcc", *STRICT, "-std=c99", source, "model.o", "-lm", "-o", source[:-2], folder=tmp_path
        )
    assert b"level on the next row = " in run(tmp_path / "example")

    def in_c(rows, plans):
        given = np.hstack([rows, plans.reshape(len(rows), -1)]).tobytes()
        return np.frombuffer(run(tmp_path / "plans", given=given)).reshape(len(rows), -1)

    rows, plans = frame[800:].to_numpy(), rng.uniform(-1, 1, (100, 2, 4, 1))
    expected = np.array(
        [
            [*predictor.what_if(row, its).ravel(), *predictor.step(row).values()]
            for row, its in zip(rows, plans, strict=True)
        ]
    )
    plans[0, 1, 2] = expected[0, 6:8] = np.nan
    assert_agree(in_c(rows, plans), expected, spreads=1e-3)  # The networks sum in float32.
    odd = [np.inf, -np.inf, 1.7e308, 1e100, -1e30, 5e-324, 0.5]
    assert np.isfinite(in_c(rng.choice(odd, rows.shape), rng.choice(odd, plans.shape))).all()


def test_codes_labels_and_a_pending_start_reach_c(tmp_path):
    frame = log(900).assign(mode=np.repeat(["low", "high", "idle"] * 30, 10))
    frame["a"] += frame["mode"].shift(3) == "high"
    frame.loc[20::50, "b"] = -9999
    frame.loc[30::50, "a"] = 7
    with pytest.warns(nx.LogWarning, match="-9999"):
        predictor = learned(frame=frame[:600], missing=7)
    predictor.start()
    rows = frame[600:].assign(mode=pd.factorize(frame["mode"])[0][600:]).to_numpy()
    assert_agree(in_c(predictor, tmp_path)(rows), predictor.run(frame[600:]).to_numpy())
    header = (tmp_path / "model.h").read_text()
    assert '1 means "high"' in header
    assert "-9999.0 means missing" in header


def test_two_models_with_any_column_names_link_into_one_cpp_program(command, tmp_path):
    name = '*/ #error "??/ \x01%s {{ 1 }} /* °C \u202e\\'
    predictor = learned(frame=log(600).rename(columns={"b": name}), rate=40)
    predictor.save(tmp_path / "pump.nx")
    assert command("export", tmp_path / "pump.nx", "--out", tmp_path, "--name", "pump").code == 0
    first = (tmp_path / "pump.o").read_bytes()
    predictor.export(tmp_path, "fan")
    assert "40 rows a second" in (tmp_path / "pump.h").read_text()
    (tmp_path / "both.cpp").write_text("""
        #include <cstdio>
        #include "pump.h"
        #include "fan.h"
        static pump_state pump;
        static fan_state fan;
        int main() {
            double inputs[PUMP_INPUTS] = {0.5, 0.25}, first[PUMP_OUTPUTS], second[FAN_OUTPUTS];
            pump_init(&pump), fan_init(&fan);
            pump_step(&pump, inputs, first, 1), fan_step(&fan, inputs, second, 1);
            std::printf("%d %s %s", *first == *second, fan_output_names[0], pump_input_names[1]);
        }""")
    run("g++", *STRICT, "-std=c++11", "both.cpp", "pump.o", "fan.o", "-o", "both", folder=tmp_path)
    assert run(tmp_path / "both").decode() == f"1 a@5 {name}"
    run("gcc", *STRICT, "-std=c99", "example.c", "fan.o", "-lm", "-o", "example", folder=tmp_path)
    assert run(tmp_path / "example").startswith(b"a@5 = ")

    # The same model gives the same bytes, so they hold nothing of this process's memory.
    assert command("export", tmp_path / "pump.nx", "--out", tmp_path, "--name", "pump").code == 0
    assert (tmp_path / "pump.o").read_bytes() == first


def with_a_question_about_an_action():
    action = {"action": "act", "actions": [0, 1], "probability": "p"}
    question = nx.Question("kept", target="a", horizon=5, keep=1, **action)
    return learned(frame=log(50).assign(act=np.arange(50) % 2, p=0.5), questions=question)


@pytest.mark.parametrize(
    ("make", "flags", "cause"),
    [
        (learned, ["--for", "aarch64-linux"], "did you mean 'aarch64-linux-gnu'"),
        *(
            (learned, ["--name", name], "not a C identifier")
            for name in ("", "9a", "../a", "é", "int")
        ),
        (learned, ["--name", "a" * 300], "limit of 63"),
        (lambda: nx.Predictor("a", 5), [], "has seen no rows"),
        (lambda: learned("full", known="b"), [], "known inputs cannot be exported"),
        (lambda: learned(frame=log(20), path=4, controls="b"), [], "too few rows"),
        (with_a_question_about_an_action, [], "about an action cannot be exported"),
        (lambda: learned("lstd"), [], "lstd cannot be exported"),
        (lambda: nx.TrueOnlineTD(3), [], "holds a TrueOnlineTD"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(command, tmp_path, make, flags, cause):
    make().save(tmp_path / "model.nx")
    done = command("export", tmp_path / "model.nx", "--out", tmp_path / "build", *flags)
    assert done.code == 2
    assert cause in done.err
    assert not (tmp_path / "build").exists()


def test_only_an_unedited_export_is_replaced(command, tmp_path):
    predictor = learned()
    _, object_file, example = predictor.export(tmp_path)
    example.write_text(edited := example.read_text().replace("0.1", "0.2"))
    with pytest.raises(nx.InputError, match=r"example\.c.*--force"):
        predictor.export(tmp_path)
    assert example.read_text() == edited

    object_file.unlink()
    predictor.save(object_file)
    assert "the input" in command("export", object_file, "--out", tmp_path, "--force").err
    assert command("export", object_file, "--out", tmp_path, "--name", "b", "--force").code == 0
    assert example.read_text() != edited
