"""Worlds whose answers are known exactly."""

from nexting.worlds.baird import Baird
from nexting.worlds.reward_examples import one_state, random_process, two_state
from nexting.worlds.reward_process import RewardProcess

__all__ = [
    "Baird",
    "RewardProcess",
    "one_state",
    "random_process",
    "two_state",
]
