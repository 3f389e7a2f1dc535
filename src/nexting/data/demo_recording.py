"""The real recording that ships with the package. Its credit and licence are beside it."""

from pathlib import Path

RECORDING = Path(__file__).parents[1] / "cli" / "demo_data" / "biceps_emg.csv"
TARGET = "amplitude"
RATE = 40  # Hz
