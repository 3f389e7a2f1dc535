import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.data.options import ReadOptions
from nexting.papers import true_online
from nexting.papers.true_online import METHODS, paper_grid
from nexting.sweeps.grid import Grid
from nexting.sweeps.logs import Errors, log_errors, read_recording
from nexting.sweeps.runner import Runner


def test_one_state_at_alpha_one():
    result = true_online.one_state(Runner(), quick=False)
    at_one = result.tables["one-state"].query("alpha == 1").set_index("learner")
    assert at_one["worst"][["true-online", "replacing"]].max() < 1e-12
    assert at_one["error"]["accumulating"] > 1000
    assert all(claim.holds for claim in result.claims)
    assert "1,000 runs" in result.claims[2].measured
    # The error after episode n is (1 − α)ⁿ for replacing traces, whatever the episode's length.
    half = result.tables["one-state"].query("alpha == 0.5 and learner == 'replacing'")
    assert half["error"].item() == pytest.approx(np.mean(0.5 ** np.arange(1, 11)))


def test_two_states_approach_their_limits():
    result = true_online.two_state(Runner(), quick=False)
    curves = result.tables["two-state"].pivot_table(index="lam", columns="learner", values="error")
    for name in ("true-online", "accumulating"):
        assert curves[name].diff().max() < 1e-3  # A constant α overshoots a little at λ = 1.
        assert curves[name].iloc[[0, -1]].tolist() == pytest.approx([2**0.5, 1], rel=0.02)
    assert curves["replacing"].to_numpy() == pytest.approx(curves["true-online"][0])
    assert all(claim.holds for claim in result.claims)


def test_the_full_grid_is_the_authors():
    grid = paper_grid(quick=False)
    assert grid.shape == (3, 30, 20)
    assert grid.alpha[[0, 9, 10, -1]] == pytest.approx([1e-3, 10**-1.2, 0.1, 2])
    assert grid.lam[[0, 9, 10, -1]] == pytest.approx([0, 0.9, 0.91, 1])


def verdict_on(lead):
    """Runs differ a hundred times more than methods do. Replacing is `lead` behind at λ = 1."""
    rng, grid = np.random.default_rng(0), Grid(METHODS, [0.1, 0.2], [0, 1])
    errors = rng.uniform(0, 2, (50, 1, 1, 1)) + rng.normal(0, 1e-3, (50, *grid.shape))
    errors[..., 0] += 1
    errors[:, 1, :, 1] += lead
    errors[:, :, 1] -= 0.5
    errors[0, :, 1] = np.nan  # The better α diverged in one run.
    rows = true_online.at_best(grid, errors.reshape(50, -1), level=0.95)
    best = pd.DataFrame(rows).assign(process="(10, 3, 0.1)", features="binary")
    return best, true_online.never_worse_on_processes(best, "here")


def test_the_best_setting_has_not_diverged_and_is_normalised_by_lam_zero():
    best, _ = verdict_on(0)
    assert best[["alpha", "lam"]].to_numpy().tolist() == [[0.1, 1]] * 3
    assert best["normalised"].to_numpy() == pytest.approx(best["error"] / (best["error"] + 1), 1e-3)


def test_pairing_finds_a_small_loss_and_the_verdict_names_it():
    assert verdict_on(0)[1].holds
    assert verdict_on(0.02)[1].holds
    lost = verdict_on(-0.02)[1]
    assert not lost.holds
    assert "to replacing on (10, 3, 0.1) binary" in lost.measured


def test_the_myoelectric_error_is_that_of_the_protocol_written_out(biceps):
    frame = nx.read_log(biceps).iloc[:700].drop(columns="time")
    arm = true_online.Arm.of(read_recording(frame, ReadOptions(), targets="amplitude", horizons=1))
    (errors,) = log_errors(Runner(), Grid("true-online", [0.3, 1], 0.9), arm, arm.problems)

    scaled = ((frame - frame.min()) / (frame.max() - frame.min())).to_numpy()
    tiles = nx.TileCoder([(0, 1)] * 3, tiles=10, tilings=8, size=200_000, bias=True)
    learner = nx.TrueOnlineTD(200_001, alpha=0.3 / 9, gamma=0.97, lam=0.9)
    predicted = learner.run(tiles(scaled), scaled[:, 0])
    returns = [
        np.average(scaled[t + 1 :, 0], weights=0.97 ** np.arange(699 - t)) / 0.03
        for t in range(700)
        if 0.97 ** (699 - t) <= 0.01
    ]
    assert errors.overall[0] == pytest.approx(np.abs(predicted[: len(returns)] - returns).mean())


@pytest.mark.parametrize(("replacing", "holds"), [(0.8, True), (0.6, False)])
def test_the_myoelectric_verdicts_follow_the_errors(replacing, holds):
    grid, overall = Grid(METHODS, 0.1, [0, 0.9]), np.array([1, 0.9, 1, replacing, 1, 0.7])
    errors = Errors(3 * overall, 3 * overall + np.linspace(-1, 1, 20)[:, None])
    best = true_online.at_best_alpha(grid, errors)
    assert best["normalised"].to_numpy() == pytest.approx(overall)
    assert [claim.holds for claim in true_online.dominance("force", best)] == [True, holds]
    assert true_online.never_worse_on_arm("force", best, errors).holds == holds
