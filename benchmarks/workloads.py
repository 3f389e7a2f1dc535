"""The streams that the speed benchmarks learn from."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

import nexting as nx
from nexting.arrays import Floats

LAM = 0.9


@dataclass(frozen=True)
class Workload:
    """Signals from 0 to 1, their tiles, and what is predicted from them."""

    signals: Floats
    coder: nx.TileCoder
    x: nx.Sparse
    cumulants: Floats
    alpha: float
    gamma: float | Floats

    def learner(self, kind: type = nx.TrueOnlineTD, **options: object) -> nx.TrueOnlineTD:
        """A fresh learner with this workload's settings."""
        settings = {"alpha": self.alpha, "gamma": self.gamma, "lam": LAM} | options
        learner: nx.TrueOnlineTD = kind(self.coder.n_features, **settings)
        return learner

    @property
    def turnover(self) -> float:
        """The share of active tiles that are new on a step."""
        return float((np.diff(self.x.indices, axis=0) != 0).mean())


def signals(n_steps: int, n_signals: int, smooth: bool) -> Floats:
    """Noise from 0 to 1. Smooth noise turns about every 100 steps, and has a little jitter."""
    rng = np.random.default_rng(0)
    if not smooth:
        return rng.random((n_steps, n_signals))
    slow = gaussian_filter1d(rng.normal(size=(n_steps, n_signals)), sigma=40, axis=0, mode="wrap")
    values: Floats = 0.5 + 0.18 * slow / slow.std(axis=0) + rng.normal(0, 0.001, slow.shape)
    return values.clip(0, 1)


def arm(smooth: bool, size: int = 200_000, n_steps: int = 58_000) -> Workload:
    """The prosthetic arm of van Seijen and others: one prediction from 5 signals tiled together."""
    values = signals(n_steps, 5, smooth)
    coder = nx.TileCoder([(0, 1)] * 5, tiles=10, tilings=8, size=size)
    return Workload(values, coder, coder(values), values[:, 0].copy(), 0.1 / 9, 0.97)


def robot(smooth: bool, n_steps: int = 2000) -> Workload:
    """The sizes of Modayil, White and Sutton's robot: 2,160 predictions, 457 of 6,065 features."""
    values, groups = signals(n_steps, 57, smooth), [[signal] for signal in range(57)]
    coder = nx.TileCoder([(0, 1)] * 57, tiles=[13] * 17 + [12] * 40, tilings=8, groups=groups)
    targets = np.tile(signals(n_steps, 540, smooth), 4)
    gamma = np.repeat([0, 0.8, 0.95, 0.9875], 540)
    return Workload(values, coder, coder(values), targets, 0.1 / 457, gamma)
