"""What an experiment returns: its measurements, and each claim beside what was measured."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Claim:
    """A paper's claim, whose text states its tolerance, and whether the measurements support it."""

    claim: str
    paper: str
    measured: str
    holds: bool


@dataclass(frozen=True)
class Reproduction:
    """An experiment's tables, by their file names without `.csv`, its claims, and notes on them."""

    tables: dict[str, pd.DataFrame]
    claims: list[Claim]
    notes: tuple[str, ...] = ()
