"""A 40 Hz control loop that gets better by predicting: `python examples/control_loop.py`.

A prosthetic hand should grip as hard as its wearer's other hand does, but its motor lags. Sent the
force that is measured now, it trails behind. Sent the force that is predicted, it keeps up better.
"""

import math
import random
import time
from collections.abc import Iterator
from statistics import fmean

import nexting as nx

RATE = 40  # Hz
LAG = 10  # rows


def sensors(seed: int = 0) -> Iterator[dict[str, float]]:
    """Stands in for real sensors: squeezes of varying pace, and the noisy muscle behind them."""
    noise = random.Random(seed)
    phase = force = 0.0
    while True:
        phase += noise.uniform(0.03, 0.13)
        effort = 1 + math.sin(phase)
        force += (10 * effort - force) / 5
        yield {"force": force + noise.gauss(0, 0.1), "emg": effort + noise.gauss(0, 0.1)}


class Motor:
    """Stands in for the hand: its grip creeps towards whatever it is sent."""

    def __init__(self) -> None:
        self.grip = 0.0

    def send(self, wanted: float) -> None:
        self.grip += (wanted - self.grip) / LAG


def ticks(count: int, period: float) -> Iterator[int]:
    """Count at a steady pace. Deadlines are fixed, so that one late tick delays no other."""
    began = time.monotonic()
    for tick in range(count):
        time.sleep(max(0.0, began + tick * period - time.monotonic()))
        yield tick


def control(seconds: int, period: float = 1 / RATE) -> Iterator[tuple[float, float]]:
    """Run the loop. Each second, yield the mean grip error when reacting and when predicting."""
    predictor = nx.Predictor(targets=["force"], horizons=["0.25s"], rate=RATE)
    rows, reacting, predicting = sensors(), Motor(), Motor()
    predictor.step(next(rows))  # The first step loads the kernels: take it before the clock starts.
    late, early = [], []
    for _ in ticks(seconds * RATE, period):
        row = next(rows)
        late.append(abs(reacting.grip - row["force"]))
        early.append(abs(predicting.grip - row["force"]))

        reacting.send(row["force"])
        predicting.send(predictor.step(row)["force@0.25s"])

        if len(late) == RATE:
            yield fmean(late), fmean(early)
            late, early = [], []


if __name__ == "__main__":
    print("second   error when reacting   when predicting")
    for second, (late, early) in enumerate(control(seconds=20), start=1):
        print(f"{second:6}   {late:19.2f}   {early:15.2f}")
