"""Linear TD learners. Each family has its own file, with its equations and its papers.

`base` is the interface that they share. Most of them are a `rule` that `lazy` applies. `lstd` and
`swift` do not fit that form, and keep plain weights.
"""

from nexting.learners.base import Learner
from nexting.learners.conventional import AccumulatingTD, ReplacingTD
from nexting.learners.lstd import LSTD
from nexting.learners.swift import SwiftTD
from nexting.learners.true_online import TrueOnlineTD

LEARNERS: dict[str, type[Learner]] = {
    "true-online": TrueOnlineTD,
    "accumulating": AccumulatingTD,
    "replacing": ReplacingTD,
    "lstd": LSTD,
    "swift": SwiftTD,
}
"""The learners that `learner=` and `--learner` choose among."""

WITH_ALPHA = tuple(name for name, kind in LEARNERS.items() if kind is not LSTD)
"""The names of the learners that have a step size."""
