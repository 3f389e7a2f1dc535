import numpy as np

from examples import control_loop


def test_acting_on_predictions_tracks_better_than_reacting():
    reacting, predicting = np.mean(list(control_loop.control(20, period=0))[10:], axis=0)
    assert predicting < 0.8 * reacting


def test_a_late_tick_does_not_delay_the_next(monkeypatch):
    now, naps = iter([0.0, 0.0, 0.04, 0.041]), []
    monkeypatch.setattr(control_loop.time, "monotonic", lambda: next(now, 1.0))
    monkeypatch.setattr(control_loop.time, "sleep", naps.append)
    assert list(control_loop.ticks(3, period=0.025)) == [0, 1, 2]
    assert np.allclose(naps, [0, 0, 0.009])
