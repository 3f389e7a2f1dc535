from examples import day_ahead


def test_tomorrows_plan_more_than_halves_the_error():
    scores = day_ahead.compare()
    assert scores["error"]["with a plan"] < 0.5 * scores["error"]["without a plan"]
    assert scores["inside"].between(0.8, 0.97).all()
