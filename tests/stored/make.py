"""Write a checkpoint of each kind in the current format, with what it goes on to predict.

Run `python -m tests.stored.make` for a new format or kind. Files that exist are never replaced.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import nexting as nx
from nexting.checkpoint import FORMAT_VERSION
from nexting.cli.app import main
from nexting.learners import LEARNERS
from nexting.learners.base import Learner
from nexting.networks.network import Network

BEFORE, AFTER = slice(300), slice(300, 310)
_T = np.arange(310)
LOG = pd.DataFrame(
    {
        "time": _T / 40,
        "a": np.sin(_T / 5).round(3),
        "b": np.cos(_T / 7).round(3),
        "bump": 1 * (_T % 13 == 0),
        "turn": _T * _T // 7 % 2,
        "chance": 0.5,
        "push": np.sin(_T**2 // 400 * 7).round(3),
    }
)
PLAN = {"b": [0.5, 0.6, 0.7], "push": [1, 1, -1]}


def predictions(model, rows):
    """Take any kind of model through some rows of the log."""
    log = LOG[rows]
    X = log[["a", "b", "bump"]].to_numpy()
    if isinstance(model, Learner):
        return model.run(X, log["a"])
    if isinstance(model, Network):
        return model.run(log["turn"], log["bump"])
    if isinstance(model, nx.DiscoveringNetwork):
        # This keeps searches, whose float32 rounding differs between processors, out of AFTER.
        return model.run(log["turn"], log["bump"], learn=log.index >= 20)
    if isinstance(model, nx.TrueOnlineSarsa):
        return np.array([[model.step(x, x[0]), model.td_error] for x in X])
    if isinstance(model, nx.TileCoder):
        return model(X).indices
    outputs = model.run(log)
    if model._settings.controls:  # With a known input, the last rows are blank.
        return np.append(outputs.dropna(), model.forecast(PLAN))
    return outputs.to_numpy()


def _models():
    for kind in (*LEARNERS.values(), nx.GTD, nx.TDRC, nx.EmphaticTD):
        options = {} if kind is nx.LSTD else {"alpha": 0.002}
        yield kind.__name__, kind(3, gamma=0.9, **options)
        yield f"{kind.__name__}-bank", kind(3, gamma=[0.5, 0.9, 0.9], **options)
    yield "TrueOnlineSarsa", nx.TrueOnlineSarsa(3, 2, epsilon=0.5)
    yield "TileCoder", nx.TileCoder([(-1, 1)] * 3, size=64, wrap=[1], groups=[[0], [1, 2]])
    for kind in (nx.TDNetwork, nx.LeastSquaresTDNetwork):
        yield kind.__name__, kind(nx.QuestionNetwork.tree(2, 2), lam=0.9, history=1)
        options = nx.QuestionNetwork([None, 0], [1, 0], until=[None, [1]], gamma=[0.5, 1])
        yield f"{kind.__name__}-options", kind(options, lam=0.9)
    yield "DiscoveringNetwork", nx.DiscoveringNetwork(2, 2, action_names=["left", "right"])
    for name in ("auto", *LEARNERS):
        yield (
            f"Predictor-{name}",
            nx.Predictor("a", "0.1s", ["a", "b"], learner=name, surprise=True),
        )
    everything = {"ahead": 3, "interval": 0.9, "limits": "a>0.5", "alarm": 1000}
    yield "Predictor-fast-ahead", nx.Predictor("a", 4, ["a", "b"], learner="fast", **everything)
    yield "Predictor-full-ahead", nx.Predictor("a", (), ["a", "b"], learner="full", **everything)
    kept = {"keep": 1, "action": "turn", "actions": [0, 1], "probability": "chance"}
    questions = [nx.Question("n", until="bump"), nx.Question("if", target="a", horizon=3, **kept)]
    yield "Predictor-questions", nx.Predictor(inputs=["a", "b"], questions=questions)
    yield "Predictor-plans", nx.Predictor("a", path=3, known="b", controls="push", interval=0.9)
    yield "Predictor-estimates", nx.Predictor(estimates="a", inputs=["b", "bump"])
    yield "Predictor-alarms", nx.Predictor(["a", "b", "push"], alarm=1000)


def save_by_command(name, rows, path, *flags):
    """A command also stores how it read its log."""
    asked = {
        "predict": ["--target", "a", "--horizon", "0.1s", "--input", "b"],
        "network": ["--action", "turn", "--observation", "bump", "--questions", "tree:2"],
    }
    with tempfile.TemporaryDirectory() as folder:
        LOG[rows].to_csv(log := f"{folder}/log.csv", index=False)
        try:
            main([name, log, *asked[name], "--save", str(path), *map(str, flags)])
        except SystemExit as stop:
            return stop.code


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, model in _models():
        if not (path := folder / f"{name}.nx").exists():
            predictions(model, BEFORE)
            model.save(path)
    for name in ("predict", "network"):
        if not (path := folder / f"command-{name}.nx").exists():
            save_by_command(name, BEFORE, path)
    for path in folder.glob("*.nx"):
        if not (record := path.with_suffix(".json")).exists():
            record.write_text(json.dumps(predictions(nx.load(path), AFTER).tolist()) + "\n")
