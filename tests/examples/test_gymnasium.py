import numpy as np

from examples import beside_an_agent, mountain_car


def test_sarsa_solves_mountain_car():
    assert np.mean([mountain_car.train(seed)[400:] for seed in range(5)]) > -120


def test_predictions_beside_an_agent_tell_the_actions_apart():
    state = np.array([-0.5, 0.0])
    learned = beside_an_agent.learn(20_000).predict(beside_an_agent.TILES(state))
    truth = np.array(beside_an_agent.true_moves(state))
    assert np.abs(learned - truth).sum() < 0.5 * np.abs(truth).sum()
