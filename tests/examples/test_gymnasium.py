import numpy as np

from benchmarks.controls import TrueEquations
from examples import beside_an_agent, cheese_maze, mountain_car, pendulum


def test_sarsa_solves_mountain_car():
    assert np.mean([mountain_car.train(seed)[400:] for seed in range(5)]) > -120


def test_predictions_beside_an_agent_tell_the_actions_apart():
    state = np.array([-0.5, 0.0])
    learned = beside_an_agent.learn(20_000).predict(beside_an_agent.TILES(state))
    truth = np.array(beside_an_agent.true_moves(state))
    assert np.abs(learned - truth).sum() < 0.5 * np.abs(truth).sum()


def test_sarsa_earns_more_on_discovered_answers_than_on_observations():
    maze = cheese_maze.cheese_maze()
    answers = cheese_maze.on_answers(cheese_maze.explore(maze, seed=0, steps=2_000))
    on_answers = cheese_maze.train(maze, answers, seed=0, n_episodes=90)
    on_observation = cheese_maze.train(maze, cheese_maze.on_observation(maze), 0, n_episodes=90)
    assert on_answers > 40 > 30 > on_observation


def test_a_learned_pendulum_is_swung_up_as_well_as_with_the_true_equations():
    model = pendulum.explore(seed=0)
    learned = [pendulum.swing_up(model, seed) for seed in range(3)]
    true = [pendulum.swing_up(TrueEquations(), seed) for seed in range(3)]
    assert np.mean(learned) > np.mean(true) - 20 > -300
