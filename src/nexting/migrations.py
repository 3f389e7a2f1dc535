"""From a checkpoint of an earlier format to one of today's. Nothing else knows of old formats.

A state here is plain: dictionaries, lists, JSON values and arrays. Each step changes it in place.
No step needs to check it, because the class that then restores it checks everything.
A part that an old model did not have is set to None, and so starts anew.
"""

import numpy as np

from nexting.checkpoint import Saveable, State
from nexting.data.names import distinct
from nexting.errors import InputError
from nexting.networks.network import Network
from nexting.prediction.predictor import Predictor


def migrate(kind: type[Saveable], state: State, version: int) -> None:
    """Bring the state of a checkpoint of format `version` up to date."""
    try:
        if version < 2:
            _to_format_2(kind, state)
        if version < 3:
            _to_format_3(kind, state)
    except InputError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"it is not a whole checkpoint of format {version} ({error})") from error


def _to_format_2(kind: type[Saveable], state: State) -> None:
    if issubclass(kind, Predictor):
        _predictor_to_format_2(state)
    if (source := state.get("source")) and (log := source.pop("log", None)):  # A network's file.
        source["reading"] = _reading_in_format_2(log["roles"], source["timeline"], log)


def _predictor_to_format_2(state: State) -> None:
    learner = state["settings"]["learner"]
    state["settings"]["model"] = {"name": "fast" if learner == "auto" else learner, "version": 1}
    if roles := state.get("roles"):
        state["reading"] = _reading_in_format_2(roles, state["timeline"], state.get("log"))
        state["inputs"] = roles["signals"]
        state["rate"] = roles["rate"]


def _reading_in_format_2(roles: State, timeline: State, log: State | None) -> State:
    """One section for the three of format 1. Only a command stored a `log`.

    Format 1 stored detected formats as options. They go to the schema, and can be overruled.
    """
    stored = log["options"] if log else {"day_first": roles["day_first"]}
    signals = (log["roles"] if log else roles)["signals"]
    time = {"name": roles["time"], "parts": [roles["time"]], "kind": None, "pattern": None}
    time |= {"unit": stored.get("time_unit"), "day_first": stored["day_first"]}
    schema = {
        **{name: [] for name in ("excluded", "labels", "text", "missing", "with_hundreds")},
        **{name: roles[name] for name in ("episode", "rate", "step")},
        "columns": distinct(log["header"]) if log else [],
        "numbers": signals,
        "signals": signals,
        "time": time if roles["time"] else None,
        "sample_rows": 1000,
        "decimal": stored.get("decimal"),
        "decimal_may_be_given": bool(log),
        "newest_first": False,
    }
    clock = timeline | {"step": roles["step"], "starts_in_a_row": 0, "measured_rows": 1000}
    clock["latest"] = log["latest"] if log else 0
    unset = dict.fromkeys(
        ["decimal", "day_first", "time_unit", "time_format", "resample", "series"]
    )
    options = log and unset | {"encoding": stored["encoding"], "missing": stored["missing"] or None}
    return {"schema": schema, "clock": clock, "options": options, "resampler": None}


def _to_format_3(kind: type[Saveable], state: State) -> None:
    if issubclass(kind, Predictor):
        _predictor_to_format_3(state)
    if issubclass(kind, Network):
        _network_to_format_3(state)
    if state.get("alarm"):
        _detector_to_format_3(state["alarm"])


def _detector_to_format_3(detector: State) -> None:
    """Format 2 had one alarm at a time. Now each signal is a member of a numbered one."""
    kinds = detector["monitors"]["kind"]
    detector["members"] = {"alarm": kinds, "kind": kinds, "blame": detector["monitors"]["strength"]}
    detector["alarm"] |= dict.fromkeys(["period", "latest", "joined", "rows"])
    detector["alarm"]["count"] = kinds.max(keepdims=True)


def _predictor_to_format_3(state: State) -> None:
    """A model has no versions, and `auto` is stored as the model that it stood for."""
    settings = state["settings"]
    model = settings.pop("model")
    settings["learner"] = model["name"]
    if state.get("model") and model == {"name": "fast", "version": 1}:
        state["model"]["resets"] = None
        state["model"]["guard"]["still"] = None


def _network_to_format_3(state: State) -> None:
    """There were no options. Traces and counters were columns, and only traces in use were kept."""
    state["questions"] |= {"until": None, "gamma": None}
    memory = state["memory"]
    memory["ones"] = memory.pop("cues")
    steps, updates, n_traces, in_episode = memory["counts"][:, None]
    memory["counts"] = {"steps": steps, "updates": updates, "traces": n_traces}
    memory["counts"]["in_episode"] = in_episode > 0
    n_rows = min(state["settings"]["lookahead"], len(memory["actions"])) * len(memory["answers"])
    node, step, ancestor = np.pad(memory["traces"], ((0, n_rows - n_traces[0]), (0, 0))).T
    memory["traces"] = {"node": node, "step": step, "ancestor": ancestor, "chance": np.ones(n_rows)}
