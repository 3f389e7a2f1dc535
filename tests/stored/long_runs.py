"""Long runs on a wide log, as the first release (commit 04ac43d) predicted them.

The log has twelve inputs, missing values, spikes, episodes, a gap in time, events and actions. Each
model was saved after `BEFORE` and then ran on through `AFTER`. `python -m tests.stored.long_runs`
writes the records that do not exist yet.
"""

import hashlib
import json
from pathlib import Path

import llvmlite
import numpy as np
import pandas as pd
from llvmlite import binding

import nexting as nx
from nexting.cli.app import main

FOLDER = Path(__file__).with_name("long-runs")
N_ROWS = 7000
BEFORE = slice(0, 3000)
AFTER = slice(3000, N_ROWS)
KEPT_EVERY = 40  # rows. The other rows are covered by a digest.

INPUTS = [f"s{i}" for i in range(10)]
KEPT_ACTION = {"keep": 1, "action": "turn", "actions": [0, 1], "probability": "chance"}
COMMAND = ["--target", "y", "--horizon", "0.25s", "--episode", "trial", "--missing=-999"]


def wide_log():
    random = np.random.default_rng(0)
    rows = np.arange(N_ROWS)
    log = pd.DataFrame({"time": (rows + 2000 * (rows >= 4500)) / 40, "trial": rows // 1700})
    for i, name in enumerate(INPUTS):
        log[name] = np.sin(rows / (5 + 3 * i)) + 0.2 * random.normal(size=N_ROWS)
    log["y"] = np.roll(log["s7"], 6) - 0.5 * np.roll(log["s2"], 3) + np.sin(rows / 90)
    log["z"] = np.cumsum(random.normal(size=N_ROWS))
    log.loc[[900, 5200], ["y", "s3"]] = 500.0
    for name in ("y", "s1", "s7"):
        log.loc[random.random(N_ROWS) < 0.02, name] = np.nan
    log.loc[random.random(N_ROWS) < 0.02, "s4"] = -999
    log.loc[3500:3600, "z"] = np.nan
    log["bump"] = (rows % 37 == 0).astype(int)
    log["turn"] = (random.random(N_ROWS) < 0.8).astype(int)
    log["chance"] = np.where(log["turn"] == 1, 0.8, 0.2)
    return log.round(3)


def predictors(default):
    """`default` is the name under which a release offers the first release's default model."""
    shared = {"episode": "trial", "missing": -999, "surprise": True}
    questions = [
        nx.Question("wait", until="bump"),
        nx.Question("total", target="y", until="bump", horizon=30),
        nx.Question("kept", target="y", horizon=5, **KEPT_ACTION),
    ]
    few = ["y", "s2", "s7"]
    return {
        "default": nx.Predictor(["y", "z"], [1, "0.25s", "5s"], learner=default, **shared),
        "questions": nx.Predictor("y", 10, INPUTS, learner=default, questions=questions, **shared),
        "true-online": nx.Predictor("y", [5, 20], INPUTS, learner="true-online", **shared),
        "swift": nx.Predictor("y", 10, INPUTS, learner="swift", **shared),
        "lstd": nx.Predictor("y", [5, 20], few, learner="lstd", **shared),
    }


def by_command(log, folder, *flags):
    """The predictions that `nexting predict` writes for a log."""
    log.to_csv(folder / "log.csv", index=False)
    arguments = ["predict", folder / "log.csv", *COMMAND, "--out", folder / "out.csv", *flags]
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        if stop.code:
            raise
    return pd.read_csv(folder / "out.csv", dtype=object)[["y@0.25s"]].astype(float)


def compiler():
    """Sums are vectorised, so their last bits depend on the compiler and on the processor."""
    features = binding.get_host_cpu_features().flatten()
    return f"llvmlite {llvmlite.__version__} {hashlib.sha256(features.encode()).hexdigest()[:12]}"


def summary(predictions):
    """Some rows of each column, and a digest of all its bits."""
    columns = {}
    for name, column in predictions.items():
        values = np.nan_to_num(column.to_numpy(), nan=0.0)
        digest = hashlib.sha256(values.tobytes()).hexdigest()
        columns[name] = {"digest": digest, "rows": values[::KEPT_EVERY].tolist()}
    return columns


def _write(name, before, after):
    record = {"compiler": compiler(), "before": summary(before), "after": summary(after)}
    (FOLDER / f"{name}.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    import tempfile

    FOLDER.mkdir(exist_ok=True)
    log = wide_log()
    for name, predictor in predictors("auto").items():
        if not (path := FOLDER / f"{name}.nx").exists():
            before = predictor.run(log[BEFORE])
            predictor.save(path)
            _write(name, before, predictor.run(log[AFTER]))
    if not (path := FOLDER / "command.nx").exists():
        with tempfile.TemporaryDirectory() as scratch:
            before = by_command(log[BEFORE], Path(scratch), "--save", path)
            _write("command", before, by_command(log[AFTER], Path(scratch), "--resume", path))
