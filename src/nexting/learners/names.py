"""The learners that `learner=` and `--learner` choose among."""

from nexting.learners.accumulating import AccumulatingTD
from nexting.learners.base import Learner
from nexting.learners.lstd import LSTD
from nexting.learners.replacing import ReplacingTD
from nexting.learners.swift import SwiftTD
from nexting.learners.true_online import TrueOnlineTD

LEARNERS: dict[str, type[Learner]] = {
    "true-online": TrueOnlineTD,
    "accumulating": AccumulatingTD,
    "replacing": ReplacingTD,
    "lstd": LSTD,
    "swift": SwiftTD,
}

WITH_ALPHA = tuple(name for name, kind in LEARNERS.items() if kind is not LSTD)
"""The names of the learners that have a step size."""
