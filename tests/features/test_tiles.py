import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from nexting.features.tiles import offsets
from tests.reference.tiles import tile_coordinates


def active(coder, point):
    return coder(point).indices.tolist()


@given(seed=st.integers(0, 2**32), tilings=st.integers(1, 9), size=st.sampled_from([None, 2**31]))
def test_points_share_an_index_just_where_they_share_a_tile(seed, tilings, size):
    rng = np.random.default_rng(seed)
    ranges, tiles = np.sort(rng.normal(size=(3, 2))), rng.integers(1, 5, 3).tolist()
    wrap, points = (rng.random(3) < 0.3).tolist(), rng.normal(size=(30, 3))
    coder = nx.TileCoder(ranges, tiles, tilings, size=size, wrap=wrap, bias=False)
    indices = coder(points).indices
    named = [
        t for p in points for t in tile_coordinates(p, ranges, tiles, offsets(3, tilings), wrap)
    ]
    assert (
        len(set(zip(indices.flat, named, strict=True))) == len(set(indices.flat)) == len(set(named))
    )
    assert 0 <= indices.min() <= indices.max() < coder.n_features
    assert [active(coder, point) for point in points] == indices.tolist()


def test_the_hash_never_changes():
    """Saved weights depend on it."""
    coder = nx.TileCoder([(0, 1)] * 5, tiles=10, tilings=8, size=200_000)
    assert coder.n_features == 200_001
    assert active(coder, [0.1, 0.3, 0.5, 0.7, 0.9]) == [
        127435,
        116683,
        106634,
        109343,
        103865,
        11515,
        169922,
        159974,
        200000,
    ]


def test_the_hash_spreads_tiles_as_chance_would():
    points = np.random.default_rng(0).random((3000, 3))
    tiles, used = (
        len(np.unique(nx.TileCoder([(0, 1)] * 3, size=size, bias=False)(points).indices))
        for size in (None, 8192)
    )
    assert used == pytest.approx(8192 * (1 - np.exp(-tiles / 8192)), rel=0.02)


def test_values_outside_the_range_fall_in_the_edge_tiles():
    coder = nx.TileCoder([(0, 20)])
    assert active(coder, [5]) == active(coder, [5.0]) == active(coder, 5)
    assert active(coder, [-6]) == active(coder, [0]) != active(coder, [20])
    assert active(coder, [28]) == active(coder, [20]) == active(coder, [1e308])


@pytest.mark.parametrize("tilings", [1, 3, 8, 16])
def test_a_tiles_width_does_not_depend_on_the_tilings(tilings):
    line = np.linspace(-1.2, 0.5, 17_001)
    for tiling in nx.TileCoder([(-1.2, 0.5)], 10, tilings, bias=False)(line[:, None]).indices.T:
        edges = line[np.flatnonzero(np.diff(tiling))]
        assert len(edges) >= 9
        np.testing.assert_allclose(np.diff(edges), 0.17, atol=2e-4)


@pytest.mark.parametrize(("n_signals", "tilings"), [(5, 8), (20, 8), (6, 2), (12, 3)])
def test_no_two_signals_share_their_offsets(n_signals, tilings):
    assert len(np.unique(offsets(n_signals, tilings), axis=0)) == n_signals


@pytest.mark.parametrize("wrap", [True, [True], [0]])
def test_a_wrapped_signal_meets_itself(wrap):
    coder = nx.TileCoder([(0, 2 * np.pi)], wrap=wrap)
    assert active(coder, [0]) == active(coder, [2 * np.pi])
    assert active(coder, [-1]) == active(coder, [2 * np.pi - 1]) != active(coder, [0])


def test_groups_are_tiled_apart():
    coder = nx.TileCoder([(0, 1)] * 3, tilings=4, groups=[[0], [1, 2]])
    before, after = coder([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]]).indices
    assert (before != after).tolist() == [True] * 4 + [False] * 5
    assert before[-1] == coder.n_features - 1


def test_a_loaded_coder_gives_the_same_tiles(tmp_path):
    coder = nx.TileCoder([(0, 1), (2, 5)], [3, 4], 5, size=99, wrap=[1], groups=[[1], [1, 0]])
    coder.save(tmp_path / "tiles")
    assert active(nx.load(tmp_path / "tiles"), [0.3, 7]) == active(coder, [0.3, 7])


@pytest.mark.parametrize("bad", [(0, np.inf), (1, 1), (2, 1), (np.nan, 1)])
def test_a_bad_range_names_its_signal(bad):
    with pytest.raises(nx.InputError, match="signal 1 has range"):
        nx.TileCoder([(0, 1), bad])


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        (r"x\[1, 0\] is nan", lambda: nx.TileCoder([(0, 1)])([[0], [np.nan]])),
        ("a row needs 2 signals", lambda: nx.TileCoder([(0, 1)] * 2)([0.5])),
        ("hash them with size=", lambda: nx.TileCoder([(0, 1)] * 40)),
        ("tiles is 0", lambda: nx.TileCoder([(0, 1)], tiles=0)),
        ("a signal in a group is 1", lambda: nx.TileCoder([(0, 1)], groups=[[1]])),
    ],
)
def test_bad_input_is_named(cause, call):
    with pytest.raises(nx.InputError, match=cause):
        call()
