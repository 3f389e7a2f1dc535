"""The options of `nexting sweep` and `nexting reproduce`, beside those for reading."""

from dataclasses import dataclass

from nexting.options import option

WORLDS = ("one-state", "two-state", "random:K,B,SIGMA")
EXPERIMENTS = ("one-state", "two-state", "random-mrp", "myoelectric", "cost", "td-networks")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The columns of a log."""

    targets: list[str] | None = option(
        str, "NAME", "A column to predict.", flag="--target", repeats=True
    )
    inputs: list[str] | None = option(
        str, "NAME", "A column to tile. By default, every signal.", flag="--input", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class LogOptions(ColumnOptions):
    """What a sweep predicts in a log."""

    horizons: list[str] | None = option(
        str, "H", "Rows (33), or a duration (0.5s).", flag="--horizon", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class WorldOptions:
    """A sweep's world, in place of a log."""

    world: str | None = option(str, "NAME", f"In place of FILE: {', '.join(WORLDS)}.")
    features: str | None = option(
        str, "KIND", "Of a random world: tabular (the default), binary or normal."
    )
    steps: int | None = option(int, "N", "Transitions in a run. By default, 1,000.")
    runs: int | None = option(int, "N", "Runs of each setting. By default, 50.")
    seed: int | None = option(int, "N", "The seed of the world and its runs. By default, 0.")


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the parts run."""

    workers: int | None = option(int, "N", "Local threads. By default, one for each core.")
    scheduler: str | None = option(str, "ADDRESS", "Run on the Dask cluster of this scheduler.")
