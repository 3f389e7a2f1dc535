"""Worlds whose answers are known exactly."""

from nexting.worlds.baird import Baird, BairdSample
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_examples import cycle, float_reset, random_walk, ring
from nexting.worlds.pomdp_file import read_pomdp
from nexting.worlds.pomdp_walk import Experience
from nexting.worlds.reward_examples import one_state, random_process, two_state
from nexting.worlds.reward_process import RewardProcess, Sample

__all__ = [
    "POMDP",
    "Baird",
    "BairdSample",
    "Experience",
    "RewardProcess",
    "Sample",
    "cycle",
    "float_reset",
    "one_state",
    "random_process",
    "random_walk",
    "read_pomdp",
    "ring",
    "two_state",
]
