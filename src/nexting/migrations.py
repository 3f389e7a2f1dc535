"""From a checkpoint of an earlier format to one of today's. Nothing else knows of old formats.

A state here is plain: dictionaries, lists, JSON values and arrays. Each step changes it in place.
No step needs to check it, because the class that then restores it checks everything.
A part that an old model did not have is set to None, and so starts anew.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.checkpoint import Saveable, State
from nexting.data.names import distinct, find_column
from nexting.errors import InputError
from nexting.networks.network import Network
from nexting.prediction.models import fast_experts
from nexting.prediction.models.brake import BRAKE
from nexting.prediction.models.full import searches
from nexting.prediction.predictor import Predictor


def migrate(kind: type[Saveable], state: State, version: int) -> None:
    """Bring the state of a checkpoint of format `version` up to date."""
    try:
        _flatten_lazy_learners(state)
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


def _resampler_to_format_3(resampler: State) -> State:
    """The clock was one array. The columns knew nothing of their own clocks, and learn them now."""
    order = "origin next_tick latest step steps_seen episode_start last_gap opens late"
    clock = dict(zip(order.split(), resampler["clock"][:, None], strict=True))
    clock |= {name: clock[name].astype(np.int64) for name in ("steps_seen", "late")}
    clock |= {"opens": clock["opens"] == 1, "first_stamp": None, "first_origin": None}
    unknown = "is_new last_step new_step steps n_steps other_value is_blank is_lost"
    counts = "n_samples n_repeats n_returns n_blank_runs usual_step is_even n_steps_measured"
    columns = dict.fromkeys([*unknown.split(), *counts.split()])
    columns |= {"value": resampler["held"], "stamp": resampler["stamps"]}
    return {"clock": clock, "columns": columns}


def _to_format_3(kind: type[Saveable], state: State) -> None:
    if resampler := (state.get("reading") or {}).get("resampler"):
        state["reading"]["resampler"] = _resampler_to_format_3(resampler)
    for holder in (state, state.get("source") or {}):
        if reading := holder.get("reading"):
            _reading_to_format_3(reading)
    if issubclass(kind, Predictor):
        _predictor_to_format_3(state)
    if issubclass(kind, Network):
        _network_to_format_3(state)
    if issubclass(kind, Predictor) and "changes" in state:  # It has seen rows.
        _engine_to_format_3(state)
    if state.get("alarm"):
        _detector_to_format_3(state["alarm"])


def _engine_to_format_3(state: State) -> None:
    """There was one model, whose signals followed from the settings. Chances had no names."""
    state |= {"possible_values": None, "modelled": None, "further_models": []}
    state.setdefault("alarm", None)
    for name in ("intervals", "chances"):
        if part := state.setdefault(name, None):
            _queue_to_format_3(part)
    settings = state["settings"]
    limits = settings.get("limits", ())
    names = [f"{limit} within {ahead}" for limit in limits for ahead in settings["ahead"]]
    if names:
        state["chances"]["names"] = names
    first_chance = len(settings["targets"]) * (
        len(settings["horizons"]) + len(settings.get("ahead", ()))
    )
    _surprise_to_format_3(state["surprise"], range(first_chance, first_chance + len(names)))


def _queue_to_format_3(part: State) -> None:
    queue = part.pop("queue")
    queue["rows"] = queue["samples"]["row"]
    part["waiting"] = {"queue": queue, "samples": queue["samples"], "highest": queue["highest"]}


def _surprise_to_format_3(surprise: State, chances: range) -> None:
    """Chances have no surprise now. The rule of format 1 did not keep the squares in `learning`."""
    usual = surprise["usual"]
    is_format_1 = surprise.pop("is_format_1", True)
    stored = surprise.pop("learning", {})
    learning = {
        name: np.where(is_format_1, usual, stored.get(name, usual))
        for name in ("error", "step", "usual_step")
    }
    surprise.setdefault("still", np.zeros(len(usual), np.int64))
    for part in (surprise, learning):
        part |= {name: np.delete(array, chances) for name, array in part.items()}
    surprise["learning"] = learning


def _reading_to_format_3(reading: State) -> None:
    """An old model goes on reading as it did: it takes no labels, and keeps codes as readings."""
    schema = reading["schema"]
    schema["assumes_decimal"] = schema.pop("decimal_may_be_given")
    schema |= {"labelled": [], "switches": [], "open_switches": []}
    schema |= {"days_a_week": 7, "drops_repeats": False}
    if schema["time"]:
        schema["time"]["counts_days"] = False
    reading |= {"label_numbers": {"columns": []}, "codes": None}
    if table := reading.get("before_resampling"):
        _reading_to_format_3(table)


def _detector_to_format_3(detector: State) -> None:
    """Format 2 had one alarm at a time, one view of each signal, and no patterns or groups."""
    monitors, trackers, tails = detector["monitors"], detector["trackers"], detector["tails"]
    kinds = monitors["kind"]
    detector["alarm"] |= dict.fromkeys(["latest", "joined", "rows"])
    detector["alarm"]["count"] = kinds.max(keepdims=True)
    detector["members"] = {"alarm": kinds, "kind": kinds}
    detector["members"] |= dict.fromkeys(["blame", "disagrees", "is_compared"])
    detector |= dict.fromkeys(["patterns", "scales", "groups"])
    monitors |= dict.fromkeys(["ending", "best_view", "excursion", "is_explained"])
    monitors["level"] = trackers["means"][:, 3]

    examples = np.minimum(trackers["learned"], 4000)  # Its ridge held means, not sums.
    trackers["ridge"] = {
        "A": trackers.pop("products") * examples[:, None, None],
        "b": trackers.pop("products_with_step") * examples[:, None],
        "w": trackers.pop("weights"),
        "prior": None,
    }
    trackers["must_restart"] = monitors.pop("must_restart")
    trackers["spread"] = np.maximum(trackers["usual_step"], tails["start"][:, 2])
    trackers |= {"distance": None, "predicted": trackers["last"]}
    tails["chance"] = None
    for count in ("blocks", "blocks_in_generation"):  # The error's blocks were twice as long.
        tails[count] = tails[count] * [2, 1, 1, 1]
    for part in (trackers, trackers["ridge"], tails):
        for name, array in part.items():
            if isinstance(array, np.ndarray):
                part[name] = np.stack([array, np.zeros_like(array)], axis=1)


def _predictor_to_format_3(state: State) -> None:
    """A model has no versions, and `auto` is stored as the model that it stood for."""
    settings = state["settings"]
    model = settings.pop("model")
    settings["learner"] = model["name"]
    if state.get("model"):
        brakes = _brakes_in_format_3(state["model"], settings, state["columns"])
        state["model"] = _model_in_format_3(state["model"]) | {"brakes": brakes}
    if "changes" in state:
        state["changes"] |= dict.fromkeys(["sizes", "quietest", "n_windows", "calm"])
    step = state["reading"]["schema"]["step"] if state.get("reading") else None
    if step and state["rate"] and 0.5 < step * state["rate"] < 2:  # Its clock has been even.
        pace: State = dict.fromkeys(["second", "run", "patience", "lag"])
        pace |= {"odd_share": np.zeros(1), "n_steps": np.array([100])}
        state["ticks"] = {"pace": pace, "outputs": None}


def _brakes_in_format_3(old: State, settings: State, columns: list[str]) -> State | None:
    """The brakes are new. But `full` had learned a skew for each prediction, in units of level."""
    if "predictions" not in old:
        return None
    ensembles = [prediction["ensemble"] for prediction in old["predictions"].values()]
    parts = [
        its["skew"] | {"labels": its["own"]["labels"], "correction": its["own"]["to_mean"]}
        for its in ensembles
    ]
    skew = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    limited = [re.split("[<>](?=[^<>]*$)", limit)[0] for limit in settings["limits"]]
    signals = dict.fromkeys(find_column(name, columns) for name in settings["targets"] + limited)
    units = old["levels"]["unit"][0, [columns.index(name) for name in signals]]
    unit = _padded(np.repeat(units, len(settings["horizons"])), len(parts))  # Means come first.
    for name in ("bias", "recent_bias", "correction"):
        skew[name] *= unit
    for name in ("magnitude", "recent_gain"):
        skew[name] *= abs(unit)
    return dict.fromkeys(BRAKE.names or ()) | {"skew": skew | {"still": None}}


def _model_in_format_3(old: State) -> State:
    """Formats 1 and 2 stored each part's arrays side by side. Now a prediction is one record."""
    if "predictions" in old:
        of_means = (
            {"means": _fast_in_format_3(old["fast"]["means"])} if "means" in old["fast"] else {}
        )
        of_aheads = _model_in_format_3(old["fast"]["aheads"]) if "aheads" in old["fast"] else {}
        return {
            "band_size": 1,  # Each prediction has learned its own features, and so keeps them.
            "fast": of_aheads | of_means,
            "levels": {name: field[0] for name, field in old["levels"].items()},
            "bands": {number: _band_in_format_3(its) for number, its in old["predictions"].items()},
        }
    if "read_out" in old:
        models = {name: _model_in_format_3(old[name]) for name in ("means", "source") if old[name]}
        shared = {
            "past": old["past"],
            "scaled_means": old["scaled_means"],
            "scalings": old["scaling"],
        }
        return models | {"read_outs": shared | {"predictions": _read_outs(**old["read_out"])}}
    return _fast_in_format_3(old) if "guard" in old else old


def _padded(array: NDArray[Any], *lengths: int) -> NDArray[Any]:
    """With zeros after the end of its last axes, up to these lengths."""
    shape = (*array.shape[: array.ndim - len(lengths)], *lengths)
    return np.pad(array, [(0, new - old) for old, new in zip(array.shape, shape, strict=True)])


def _fast_in_format_3(old: State) -> State:
    parts = {"waited": old["teacher"]["waited"]}
    size = fast_experts.MAX_FEATURES
    for name in ("quick", "broad"):
        parts[name] = {key: _padded(a, *[size] * (a.ndim - 1)) for key, a in old[name].items()}

    tiles = old["residual"]
    new_tiles = np.zeros(len(tiles["coordinates"]), fast_experts.TILE_LEARNER)
    fast_experts.begin_tiles(new_tiles, tiles["coordinates"].shape[1])
    for its, point in zip(new_tiles, tiles["coordinates"], strict=True):
        fast_experts.find_tiles(its["groups"][: its["n_groups"]], point, its["active"])
    table = _padded(np.stack([tiles["u"], tiles["trace"]], -1), *new_tiles["table"].shape[1:])
    parts["tiles"] = tiles | {"table": table, "active": new_tiles["active"]}

    guard = old["guard"]
    numbers = np.moveaxis(guard["samples"], -1, 0)
    samples = dict(zip(("unlimited", "predicted", "so_far", "discount"), numbers[4:], strict=False))
    samples |= {"is_large": numbers[8] != 0, "is_open": numbers[9] != 0}
    parts["guard"] = guard | {
        "samples": samples | {"experts": guard["samples"][..., :4]},
        "weights": guard["mixes"],
        "newest": guard["turn"],
        "still": guard.get("still"),
        "account": {
            "baseline": guard["baseline"],
            "gain": guard["earned"],
            "unlimited_gain": guard["lead"],
        },
    }

    selection = old["selection"]
    parts["selection"] = {"updates": selection["updates"], "error_size": selection["size"]}
    sums = np.stack([selection[name] for name in ("trace", "sum", "squares")], 1)
    return {
        "targets": old["past"],
        "inputs": old["inputs"],
        "scalings": old["scaling"],
        "resets": old.get("resets"),
        "predictions": {"parts": parts, "inputs": selection["seats"], "input_sums": sums},
    }


def _read_outs(totals: State, queues: State, regressions: State) -> State:
    waiting = totals["taken"] - totals["oldest"]
    return totals | {
        "regressions": regressions | {"ridge": regressions | {"prior": None}},
        "queue": totals | {"waiting": waiting, "rows": queues["row"]},
        "samples": queues,
        "account": totals,
    }


def _band_in_format_3(old: State) -> State:
    ticks, labels, lags, network = (old[name] for name in ("ticks", "labels", "lags", "network"))
    oldest = labels["own"]["ticks"][0] % len(labels["waiting"]["start"])
    episodes = np.roll(np.roll(labels["waiting"]["start"], -oldest).cumsum(), oldest)
    width = len(old["ridge"]["sums"])
    n_inputs = len(ticks["inputs"])
    n_lag_features = 32 + (64 // n_inputs * n_inputs if n_inputs else 0)
    ensemble = old["ensemble"]
    n_experts = len(ensemble["weights"])
    return {
        "ticker": {"tick": ticks["own"], "sums": ticks["sums"], "inputs": ticks["inputs"]},
        "lags": lags | {"ticks": lags["own"]["ticks"], "sums": lags["sums"][:n_lag_features]},
        "labeller": {
            "totals": labels["own"] | {"episode": episodes.max(keepdims=True)},
            "waiting": labels["waiting"] | {"episode": episodes},
            "labels": None,
            "fast": labels["waiting"]["fast"][:, None],
            "features": old["examples"]["waiting"][:, :width],
        },
        **_searches_in_format_3([*old["neighbours"].values()], old["seasons"]),
        "network": network
        | {
            "counts": network["own"],
            "sizes": {"label": network["own"]["label_size"], "error": network["own"]["error_size"]},
            "labels": network["labels"][:, None],
        },
        "ridge": old["ridge"]
        | {"counts": old["ridge"]["own"], "weights": old["ridge"]["weights"][:, None]},
        "ensembles": ensemble["own"]
        | ensemble["limiter"]
        | {
            "familiarity": None,
            "products": _padded(ensemble["products"][None], 16, 16),
            "weights": _padded(ensemble["weights"][None], 16),
            "latest": _padded(ensemble["latest"][None], 16),
        },
        "issued": {
            "experts": _padded(ensemble["waiting"][:, None, :n_experts], 16),
            "early": None,
            "unlimited": ensemble["waiting"][:, None, n_experts],
            "limited": ensemble["waiting"][:, None, n_experts + 1],
        },
        **dict.fromkeys(["features", "early", "trusts"]),
    }


def _searches_in_format_3(neighbours: list[State], seasons: State) -> State:
    """Each search had its own copy of the past, in rings whose length depended on the horizon."""
    n_stored = seasons["own"]["stored"][0]

    def ring(old: NDArray[Any], length: int = searches.LONG_RING) -> NDArray[Any]:
        return np.roll(_padded(np.roll(old, n_stored % len(old)), length), -n_stored % length)

    def doubled(old: NDArray[Any], length: int = searches.LONG_RING) -> NDArray[Any]:
        return np.tile(ring(old[: len(old) // 2], length), 2)

    def stacked(searches: list[State], *names: str) -> State:
        return {name: np.stack([search[name] for search in searches]) for name in names}

    labelled = ring(seasons["labelled"])
    labels = np.where(labelled, ring(seasons["labels"]), np.nan)
    found = stacked(
        [search["own"] for search in neighbours], "ticks", "mean", "variance", "nearest"
    )
    past = {name: seasons["own"][name][:1] for name in ("stored", "frozen")}
    past |= {
        "levels": np.tile(ring(seasons["levels"]), 2)[None],
        "labelled": labelled[None].astype(np.int64),
    }
    return {
        "past": {
            "ticks": past,
            "labels": _padded(labels, len(labels) + 16),
        },
        "neighbours": stacked(neighbours, "distances")
        | {
            "means": np.stack([doubled(its["means"], searches.SHORT_RING) for its in neighbours]),
            "found": found | stacked(neighbours, "lags", "weights"),
        },
        "seasons": stacked([seasons], "distances", "updates")
        | {
            "smoothed": doubled(seasons["smoothed"])[None],
            "found": stacked([seasons["own"]], "ticks", "smoothed")
            | stacked([seasons], "lags", "weights"),
        },
    }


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


def _flatten_lazy_learners(state: object) -> None:
    """Before format 3, a learner stored its traces twice. Keep the lazy form, wherever it is."""
    if isinstance(state, dict) and "x_indices" in state:
        lazy = state.pop("lazy")
        state |= lazy | {
            "delta": state["td_error"],
            "w.s": np.zeros_like(state["v"]),
            "w.at_x": state["v"],
            "h.at_x": state["h_x"],
            "x": {"indices": state["x_indices"], "values": state["x_values"]},
            "pair": {
                "next_is_binary": np.array([lazy["binary"]]),
                "next_is_dense": np.array([lazy["whole"]]),
                "streak": np.array([lazy["streak"]]),
                "next_next": np.array([lazy["next_next"]]),
            },
        }
    elif isinstance(state, dict | list):
        for member in state.values() if isinstance(state, dict) else state:
            _flatten_lazy_learners(member)
