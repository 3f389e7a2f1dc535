"""Worlds whose answers are known exactly."""

from nexting.worlds.pomdp import POMDP, Experience
from nexting.worlds.pomdp_examples import compass, cycle, float_reset, random_walk, ring
from nexting.worlds.pomdp_file import read_pomdp
from nexting.worlds.reward_process import (
    Baird,
    BairdSample,
    RewardProcess,
    Sample,
    one_state,
    random_process,
    two_state,
)

__all__ = [
    "POMDP",
    "Baird",
    "BairdSample",
    "Experience",
    "RewardProcess",
    "Sample",
    "compass",
    "cycle",
    "float_reset",
    "one_state",
    "random_process",
    "random_walk",
    "read_pomdp",
    "ring",
    "two_state",
]
