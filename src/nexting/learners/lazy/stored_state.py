"""What a checkpoint holds of a `Store`.

The state is stored twice. The plain vectors mean the same in any release. The section `lazy` holds
the lazy form, which makes resuming exact to the bit, and is used if it fits this release's layout.
"""

import numpy as np

from nexting.arrays import Ints
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.learners.lazy.folding import FOLD_EVERY
from nexting.learners.lazy.row_pairs import LONGEST_STREAK
from nexting.learners.lazy.store import Store

_LAZY_VERSION = 1
_PLAIN_SCALARS = {  # The key in a checkpoint, and the field of `SCALARS`.
    "td_error": "delta",
    "v": "w.at_x",
    "v_old": "v_old",
    "e_x": "e_x",
    "h_x": "h.at_x",
    "gamma": "gamma",
    "lam": "lam",
    "interest": "interest",
    "carried_0": "carried_0",
    "carried_1": "carried_1",
}
_LAZY_SCALARS = ("g", "E", "w.S", "w.U", "h.s", "h.S", "h.U")


def state(store: Store) -> State:
    """Everything but the plain weights, which every learner stores."""
    indices, values = store.current_row()
    return {
        "traces": store.traces(),
        "h": store.vectors("h") if store.auxiliary else None,
        "x_indices": indices,
        "x_values": values,
        **{key: store.scalar(name) for key, name in _PLAIN_SCALARS.items()},
        "lazy": _lazy_state(store),
    }


def load_state(store: Store, stored: Section, finite: bool) -> None:
    """Fill a new store that has the plain weights already. `finite` is False after divergence."""
    settings = store.settings
    for key, name in _PLAIN_SCALARS.items():
        store.set_scalar(name, stored.array(key, (settings.n_predictions,), finite=finite))
    indices = _distinct(_features(store, stored, "x_indices"))
    store.set_current_row(indices, stored.array("x_values", indices.shape))
    if "lazy" in stored and _fits(store, stored.section("lazy")):
        _load_lazy_state(store, stored.section("lazy"), finite)
        return
    if store.auxiliary:
        shape = (settings.n_predictions, settings.n_features)
        store.set_vectors("h", stored.array("h", shape, finite=finite))
    shape = (settings.n_traces, settings.n_features)
    store.set_traces(stored.array("traces", shape, finite=finite))


def _lazy_state(store: Store) -> State:
    memory = store.memory
    last = memory.pairs[0]
    is_known = np.arange(store.settings.n_features) < memory.scalars["n_known"][:, None]
    return {
        "version": _LAZY_VERSION,
        "panel_of": store.panel_of,
        "weights": memory.weights,
        "traces": memory.traces,
        "order": memory.features[is_known],
        "n_live": memory.scalars["n_live"],
        "n_known": memory.scalars["n_known"],
        "age": memory.scalars["age"],
        "streak": last["streak"].item(),
        "binary": last["next_is_binary"].item(),
        "whole": last["next_is_dense"].item(),
        "next_next": last["next_next"].item(),
        **{name: store.scalar(name) for name in _LAZY_SCALARS},
    }


def _fits(store: Store, lazy: Section) -> bool:
    return (
        lazy.integer("version") == _LAZY_VERSION
        and lazy.value("weights", np.ndarray).shape == store.memory.weights.shape
        and np.array_equal(lazy.value("panel_of", np.ndarray), store.panel_of)
    )


def _load_lazy_state(store: Store, lazy: Section, finite: bool) -> None:
    memory = store.memory
    memory.weights[:] = lazy.array("weights", memory.weights.shape, finite=finite)
    memory.traces[:] = lazy.array("traces", memory.traces.shape, finite=finite)
    for name in _LAZY_SCALARS:
        store.set_scalar(name, lazy.array(name, store.panel_of.shape, finite=finite))
    memory.scalars["age"] = _counts(store, lazy, "age", FOLD_EVERY)
    _load_features(store, lazy)
    last = memory.pairs[0]
    last["streak"] = lazy.integer("streak", 0, LONGEST_STREAK)
    last["next_is_binary"] = lazy.value("binary", bool)
    last["next_is_dense"] = lazy.value("whole", bool)
    last["next_next"] = lazy.value("next_next", float)
    if last["next_is_dense"] and not _can_be_dense(store):
        raise InputError("its last row of features is marked as dense, but is not")


def _can_be_dense(store: Store) -> bool:
    indices, _ = store.current_row()
    return np.array_equal(indices, np.arange(store.settings.n_features))


def _load_features(store: Store, lazy: Section) -> None:
    n_live = _counts(store, lazy, "n_live", store.settings.n_features)
    n_known = _counts(store, lazy, "n_known", store.settings.n_features)
    features = _features(store, lazy, "order")
    if len(features) != n_known.sum() or (n_live > n_known).any():
        raise InputError("its lists of features do not fit together")
    for index, known in enumerate(np.split(features, n_known.cumsum()[:-1])):
        store.set_features(index, _distinct(known), n_live[index])


def _counts(store: Store, lazy: Section, key: str, most: int) -> Ints:
    """One count for each panel."""
    return lazy.array(key, store.memory.scalars.shape, np.int64, low=0, high=most)


def _features(store: Store, stored: Section, key: str) -> Ints:
    return stored.array(key, (None,), np.int64, low=0, high=store.settings.n_features - 1)


def _distinct(features: Ints) -> Ints:
    if len(np.unique(features)) != len(features):
        raise InputError("it lists a feature twice")
    return features
