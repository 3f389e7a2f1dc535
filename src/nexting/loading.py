"""`load`, and its table of the kinds of checkpoint."""

import importlib
from typing import Any

from nexting import checkpoint
from nexting.errors import InputError
from nexting.files import PathLike

KINDS = {
    "AccumulatingTD": "learners.accumulating",
    "EmphaticTD": "learners.emphatic",
    "GTD": "learners.gtd",
    "LSTD": "learners.lstd",
    "LeastSquaresTDNetwork": "networks.least_squares",
    "Predictor": "streams.predictor",
    "ReplacingTD": "learners.replacing",
    "SwiftTD": "learners.swift",
    "TDNetwork": "networks.td_network",
    "TDRC": "learners.tdrc",
    "TileCoder": "features.tiles",
    "TrueOnlineSarsa": "learners.sarsa",
    "TrueOnlineTD": "learners.true_online",
}


def load(path: PathLike) -> Any:
    """Bring back whatever `save` wrote, ready to carry on where it stopped.

    A checkpoint holds only data, so loading runs no code from it.
    """
    with checkpoint.reading(path) as (kind, state):
        if kind not in KINDS:
            raise InputError(f"it holds a {kind!r}, which this release does not know")
        return getattr(importlib.import_module(f"nexting.{KINDS[kind]}"), kind)._restore(state)
