"""What an experiment returns: its measurements, and each claim beside what was measured."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Claim:
    """A paper's claim. The verdict is computed, and the claim's words state its tolerance."""

    claim: str
    paper: str
    measured: str
    holds: bool


@dataclass(frozen=True)
class Reproduction:
    """An experiment's tables by file stem, its claims, and anything a reader must be told."""

    tables: dict[str, pd.DataFrame]
    claims: list[Claim]
    notes: tuple[str, ...] = ()
