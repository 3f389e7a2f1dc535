"""Questions that keep an action until they stop, and Compass World."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting import InputError, LeastSquaresTDNetwork, QuestionNetwork, TDNetwork
from nexting.worlds import POMDP, compass, cycle, network_scores, ring
from tests.reference import td_networks as reference
from tests.reference.pomdps import random_tables

COMPASS = QuestionNetwork.compass()
UNTIL_A_WALL = slice(3, None, 8)


def random_questions(random, n_bits=None):
    """Seven nodes over two actions and three symbols or bits, and the arguments of their twin."""
    parents, asked = [], []
    for node in range(7):
        parent = int(random.integers(node)) if node and random.random() < 0.75 else None
        parents.append(parent)
        asked.append(int(random.integers(3)) if parent is None else asked[parent])
    actions = random.choice([0, 0, 1, None], 7).tolist()
    until = [[None, None, [0], [1, 2]][at] for at in random.integers(4, size=7)]
    gamma = [random.choice([0, 0.3, 0.8] if ending is None else [1, 1, 0.6]) for ending in until]
    options = {"until": until, "gamma": gamma}
    observed = {"n_bits": n_bits} if n_bits else {"n_observations": 3}
    questions = QuestionNetwork(parents, actions, asked, n_actions=2, **observed, **options)
    return questions, (parents, actions, asked, 2, 2 if n_bits else 3, n_bits), options


def random_steps(random, n_bits=None, steps=100):
    actions = (random.random(steps) < 0.2).astype(int)
    seen = random.integers(2, size=(steps, n_bits)) if n_bits else random.integers(3, size=steps)
    return actions, seen, random.random(steps) < 0.03


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("kind", "twin_kind"),
    [(TDNetwork, reference.TDNetworkTwin), (LeastSquaresTDNetwork, reference.LeastSquaresTwin)],
)
def test_a_network_equals_its_twin_on_random_questions(kind, twin_kind, seed):
    random, n_bits = np.random.default_rng(seed), 3 if seed % 4 == 3 else None
    questions, nodes, options = random_questions(random, n_bits)
    settings = {"lam": [1, 0.7, 1, 0.4, 0][seed % 5], "lookahead": [12, 2, 5][seed % 3]}
    network, twin = kind(questions, **settings), twin_kind(*nodes, **options, **settings)
    actions, seen, starts = random_steps(random, n_bits)
    learn = random.random(len(actions)) < 0.9
    expected = []
    for action, observation, opens, learns in zip(actions, seen, starts, learn, strict=True):
        if opens:
            twin.start()
        expected.append(twin.step(action, observation, learns))
    answers = network.run(actions, seen, starts=starts, learn=learn)
    assert_allclose(answers, expected, rtol=0, atol=1e-9)
    assert_allclose(network.weights, twin.weights, rtol=0, atol=1e-9)
    assert network.updates == twin.updates


@pytest.mark.parametrize("seed", range(4))
def test_outcomes_are_what_followed_in_blocks_of_any_length(seed):
    random, n_bits = np.random.default_rng(seed), 3 if seed == 3 else None
    questions, nodes, options = random_questions(random, n_bits)
    twin, steps = reference.Twin(*nodes, **options), random_steps(random, n_bits, 60)
    expected = np.full((60, 7), np.nan)
    for t, node in np.ndindex(expected.shape):
        shown, share = reference.outcome(twin, node, *steps, t)
        expected[t, node] = shown / share if share >= 0.999 else np.nan
    found = questions.outcomes(*steps[:2], starts=steps[2])
    assert np.isfinite(expected).any()
    assert_allclose(found, expected, atol=1e-12)
    blocks = network_scores.with_outcomes(questions, questions._steps(*steps), max_block=1)
    assert_array_equal(np.vstack([truth for _, truth in blocks]), found)


def test_a_discounted_outcome_on_the_cycle_is_the_exact_answer():
    questions, steps = QuestionNetwork([None], gamma=0.8), cycle(6).sample(300)
    outcomes = questions.outcomes(None, steps.observations)
    assert_allclose(outcomes[:250], cycle(6).answers(questions)[steps.states[:250]], atol=1e-4)
    assert np.isnan(outcomes[-30:]).all()  # 0.8 ** 30 is above 0.001.


@pytest.mark.parametrize("seed", range(3))
def test_a_worlds_answers_are_the_fixed_point_of_the_targets(seed):
    questions, nodes, options = random_questions(np.random.default_rng(seed))
    start, transitions, emissions = random_tables(seed)
    world = POMDP(transitions, emissions, start, policy=[0.3, 0.7])
    twin = reference.Twin(*nodes, **options)
    expected = reference.true_answers(twin, transitions, emissions, [0.3, 0.7])
    assert_allclose(world.answers(questions), expected, atol=1e-9)


def test_discovery_answers_options_that_it_never_learned():
    questions = QuestionNetwork(
        [None, None, 1], [0, 1, 0], until=[None, None, [1]], gamma=[0.8, 0, 0.9]
    )
    steps, network = ring(5).sample(400), nx.DiscoveringNetwork(2, 2)
    network.run(steps.actions, steps.observations)
    assert_allclose(network.ask(questions), ring(5).answers(questions)[steps.states[-1]], atol=0.02)


@pytest.mark.parametrize(
    ("world", "plain", "actions", "kind", "steps"),
    [
        (cycle(6), QuestionNetwork.chain(5), [0], LeastSquaresTDNetwork, 3_000),
        (cycle(6), QuestionNetwork.chain(5), [0], TDNetwork, 30_000),
        (ring(8), QuestionNetwork.lines(2, 8), [0, 1], LeastSquaresTDNetwork, 30_000),
        (ring(8), QuestionNetwork.lines(2, 8), [0, 1], TDNetwork, 300_000),
    ],
)
def test_discounted_questions_are_learned(world, plain, actions, kind, steps):
    """With the slope at the ancestor, the paper's rule drove one answer on the cycle to 0."""
    gammas = [0.5, 0.8, 0.9] * len(actions)
    questions = QuestionNetwork(
        [*plain._wiring.parent, *[None] * len(gammas)],
        [*plain._wiring.action, *np.repeat(actions, 3)],
        gamma=[0] * len(plain) + gammas,
    )
    walk = world.sample(steps)
    answers = kind(questions).run(walk.actions, walk.observations)[-1_000:]
    errors = (answers - world.answers(questions)[walk.states[-1_000:]])[:, len(plain) :]
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.03


@pytest.mark.parametrize("kind", [TDNetwork, LeastSquaresTDNetwork])
def test_traces_are_bounded_in_an_option_that_does_not_stop(kind):
    network = kind(QuestionNetwork([None], until=[[1]]))
    network.run(None, np.zeros(10_000, int))
    assert network._memory.counts["traces"] == len(network._memory.traces) == 12
    with pytest.raises(InputError, match=r"lookahead 1,000,000,000,000 .* GiB"):
        kind(network.questions, lookahead=10**12)


def test_an_option_says_when_it_stops():
    questions = QuestionNetwork(
        [None, 0, None, None],
        [0, 1, None, 1],
        until=[[1, 2], 3, None, [1, 2, 3]],
        gamma=[None, 0.5, 0.9, None],
    ).named(actions=["up", "down"], observations=list("abcd"))
    assert [questions.describe(node).split(":")[0] for node in (1, 2, 3)] == [
        "after down until d (gamma 0.5), up until b or c",
        "after any action (gamma 0.9)",
        "after down until not a",
    ]
    bits = QuestionNetwork([None], until=[[1]], n_bits=2).named(observations=["door", "lamp"])
    assert bits.describe(0) == "after any action until bit lamp is on: is bit door on?"


def two_nodes(**arguments):
    return QuestionNetwork([None, 0], [0, 1], **arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: two_nodes(gamma=[0, 1.5]), "gamma of node 1 is 1.5"),
        (lambda: two_nodes(gamma=[0, -0.1]), "gamma of node 1 is -0.1"),
        (lambda: two_nodes(gamma=[np.nan, 0]), "gamma of node 0 is nan"),
        (lambda: two_nodes(gamma=[0, "high"]), "gamma of node 1 is 'high'"),
        (lambda: two_nodes(gamma=[0.5]), "gamma has 1 entries for 2 nodes"),
        (lambda: two_nodes(gamma=[0, 1]), "node 1 can never stop"),
        (lambda: two_nodes(until=[None, []]), "node 1 can never stop"),
        (lambda: two_nodes(until=1), "until is 1; give a list"),
        (lambda: two_nodes(until=[None, ["red"]]), "until of node 1 is 'red'"),
        (lambda: two_nodes(until=[None, [-1]]), "until of node 1 is -1"),
        (lambda: two_nodes(until=[None, [3]], n_observations=3), "until of node 1 is 3"),
        (lambda: ring().answers(two_nodes(until=[None, [2]])), "node 1 names observation 2"),
        (lambda: nx.DiscoveringNetwork(2, 2).ask(two_nodes(until=[2, None])), "node 0 names"),
        (lambda: compass().answers(two_nodes(until=[None, [1]])), "node 1 can never stop from"),
        (lambda: compass(1), "size is 1"),
        (lambda: compass(16), "size is 16"),
        (lambda: POMDP([[[1]]], [[[1]]], policy=[0.5, 0.5]), "policy has shape"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_compass_world_equals_an_agent_that_walks_through_a_room():
    steps = compass(4).sample(3_000)
    row, column, heading = np.unravel_index(steps.states[0], (4, 4, 4))
    for action, seen, state in list(zip(*steps[:3], strict=True))[1:]:
        heading = (heading + [0, -1, 1][action]) % 4
        if action == 0:
            row = min(max(row + [-1, 0, 1, 0][heading], 0), 3)
            column = min(max(column + [0, 1, 0, -1][heading], 0), 3)
        wall = ["orange", "yellow", "red", "blue" if row else "green"][heading]
        faces_it = [row == 0, column == 3, row == 3, column == 0][heading]
        assert COMPASS.observation_names[seen] == (wall if faces_it else "white")
        assert state == (row * 4 + column) * 4 + heading
    assert_allclose(np.bincount(steps.actions) / 3_000, [0.5, 0.25, 0.25], atol=0.03)


def test_the_compass_questions_name_the_walls():
    world = compass(6)
    assert (world.n_states, len(COMPASS), COMPASS.depth) == (144, 40, 3)
    answers = world.answers(COMPASS).reshape(6, 6, 4, 5, 8)
    # Facing north in the middle: nothing after F, L or R. Then J, LJ, RJ, JLJ and JRJ.
    assert_allclose(answers[2, 2, 0].T, np.eye(6)[[0, 0, 0, 1, 4, 2, 5, 2], 1:], atol=1e-12)
    assert world.question_rank(COMPASS) < world.linear_dimension()


def test_least_squares_solves_compass_world():
    world, solved = compass(6), []
    for seed in range(3):
        steps = world.sample(25_000, seed=seed)
        answers = LeastSquaresTDNetwork(COMPASS).run(steps.actions, steps.observations)
        errors = (answers - world.answers(COMPASS)[steps.states])[:, UNTIL_A_WALL]
        curve = np.sqrt(np.mean(errors.reshape(25, -1) ** 2, axis=1))
        solved.append(network_scores.steps_to_stay_solved(1_000 * np.arange(1, 26), curve))
    assert np.median(solved) <= 11_000


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
def test_discovery_solves_a_small_compass_world():
    world, network = compass(3), nx.DiscoveringNetwork(3, 6)
    steps = world.sample(4_000)
    network.run(steps.actions[:-200], steps.observations[:-200])
    answers = []
    for step in zip(steps.actions[-200:], steps.observations[-200:], strict=True):
        network.step(*step, learn=False)
        answers.append(network.ask(COMPASS))
    errors = (answers - world.answers(COMPASS)[steps.states[-200:]])[:, UNTIL_A_WALL]
    assert np.sqrt(np.mean(errors**2)) < 0.05
