from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting.files import check_outputs, write_csv
from nexting.papers import td_networks
from nexting.papers.td_networks import published, trials
from nexting.papers.td_networks.published import improved
from nexting.pipeline.studies import EXPERIMENTS
from nexting.reports.network_figures import figures
from nexting.reports.style import save_png
from nexting.sweeps.runner import Runner
from nexting.worlds import POMDP, ring
from tests.reference import pomdps


def test_an_em_iteration_equals_its_reference():
    start, transitions, emissions = tables = pomdps.random_tables(2)
    actions, seen = np.array([0, 1, 1, 0, 0, 1]), np.array([2, 0, 1, 0, 1, 2])
    model = improved(POMDP(transitions, emissions, start), actions, seen)._dynamics
    for ours, theirs in zip(model, pomdps.baum_welch(*tables, actions, seen), strict=True):
        assert_allclose(ours.reshape(theirs.shape), theirs, atol=1e-9)


def test_em_recovers_the_ring_from_a_blurred_copy():
    world = ring(5)
    start, transitions, emissions = (0.7 * t + 0.3 / t.shape[-1] for t in world._dynamics)
    model, steps = POMDP(transitions, emissions[:, 0], start), world.sample(3_000)[:2]
    errors = []
    for _ in range(21):
        errors.append(published._test_error(published._one_step(model, *steps), world, *steps))
        model = improved(model, *steps)
    assert errors[0] > 0.2
    assert errors[-1] < 0.01


@pytest.fixture(scope="module")
def result():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(td_networks, "QUICK", replace(trials.QUICK, trials=1, restarts=1))
        return td_networks.reproduce(Runner(), quick=True)


@pytest.mark.parametrize(
    ("words", "count", "holds"),
    [
        ("6-cycle", 10, True),
        ("8-ring:", 7, True),
        ("a larger λ learns sooner", 3, True),
        ("updates", 4, True),
        (": least squares", 6, True),
        ("ring: discovery", 4, True),
        ("as printed learns", 1, False),
        ("largest α, 0.5", 1, False),
    ],
)
def test_the_quick_run_reaches_these_verdicts(result, words, count, holds):
    assert [claim.holds for claim in result.claims if words in claim.claim] == [holds] * count


def test_verdicts_are_plain_truth_values_and_every_figure_is_drawn(result, tmp_path):
    assert {type(claim.holds) for claim in result.claims} == {bool}
    drawn = figures(result)
    assert set(drawn) < set(result.tables)
    assert len(drawn["td-networks-figure-8"].axes[0].get_legend().get_texts()) == 5
    save_png(drawn["td-networks-learners"], tmp_path / "figure.png")


def test_the_command_knows_its_files_beforehand_and_again_afterwards(result, tmp_path):
    experiment = EXPERIMENTS["td-networks"]
    assert set(experiment.drawn) == set(figures(result))
    assert {*experiment.drawn, *experiment.not_drawn} == set(result.tables)
    for stem, table in result.tables.items():
        write_csv(table, tmp_path / f"{stem}.csv")
    check_outputs(experiment.outputs("td-networks", tmp_path))


def test_verdicts_follow_the_measurements():
    def solved_at(steps, lam):
        errors = np.where(np.arange(1, 11) >= steps, 0.01, 0.3)[None]
        return trials.Result("5-ring", trials.Setting(lam=lam), 1_000 * np.arange(1, 11), errors)

    def verdicts(*steps):
        best = trials.best_by_lambda(map(solved_at, steps, trials.LAMBDAS))
        return [claim.holds for claim in published._figure_7(best)]

    assert verdicts(5, 6, 7, 8, 99) == [True] * 4
    assert verdicts(7, 6, 99, 8, 9) == [False] * 4


def test_the_best_step_size_solves_soonest_or_ends_lowest():
    slow = trials.Result("", trials.Setting(), np.array([1, 2]), np.array([[0.3, 0.01]]))
    soon, low, high = (
        replace(slow, errors=np.array([errors])) for errors in ([0.04] * 2, [0.3, 0.1], [0.2] * 2)
    )
    assert trials.best_by_lambda([slow, soon, low])[1] is soon
    assert trials.best_by_lambda([high, low])[1] is low
