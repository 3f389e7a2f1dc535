"""Learn, online, to predict what a stream of signals will do next.

The names here and in `nexting.worlds` are the public interface. Every other module is private.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "DivergenceError": "errors",
    "InputError": "errors",
    "LogWarning": "errors",
    "load": "loading",
    "read_log": "logs.reading",
    "score": "streams.scoring",
    "sweep": "studies.sweep",
    "Questions": "networks.questions",
    "Sparse": "features.sparse",
    "AccumulatingTD": "learners.accumulating",
    "EmphaticTD": "learners.emphatic",
    "GTD": "learners.gtd",
    "LSTD": "learners.lstd",
    "LeastSquaresTDNetwork": "networks.least_squares",
    "Predictor": "streams.predictor",
    "Question": "streams.question",
    "ReplacingTD": "learners.replacing",
    "SwiftTD": "learners.swift",
    "TDNetwork": "networks.td_network",
    "TDRC": "learners.tdrc",
    "TileCoder": "features.tiles",
    "TrueOnlineSarsa": "learners.sarsa",
    "TrueOnlineTD": "learners.true_online",
}


def __getattr__(name: str) -> Any:
    if name == "worlds":
        return importlib.import_module("nexting.worlds")
    if name not in _HOMES:
        raise AttributeError(f"module 'nexting' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"nexting.{_HOMES[name]}"), name)
    return globals()[name]
