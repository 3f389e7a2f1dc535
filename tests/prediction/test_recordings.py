"""The default learner on real logs."""

import pytest

import nexting as nx
from benchmarks.recordings import RECORDINGS
from tests.data.logs import read_all

AT_MOST = {"demo": 0.47, "grip": 0.56, "critterbot": 0.78, "tiago": 0.47, "air quality": 0.54}


@pytest.fixture(scope="module", params=RECORDINGS, ids=lambda log: log.name)
def recording(request):
    if request.param.path:
        request.getfixturevalue("data")
    return request.param, request.param.read()


def ratios(log, frame, targets, horizons, **options):
    predicted = nx.Predictor(targets, horizons, episode=log.episode, **options).run(frame)
    episode = frame[log.episode] if log.episode else None
    scores = [
        nx.score(frame[target], predicted[f"{target}@{horizon}"], horizon, episode=episode)
        for target in targets
        for horizon in horizons
    ]
    return [score.ratio for score in scores if score.ratio is not None]


def test_the_usual_target_is_predicted_well(recording):
    log, frame = recording
    assert ratios(log, frame, [log.target], log.horizons[1:2])[0] <= AT_MOST.get(log.name, 1)


def test_no_signal_is_predicted_much_worse_than_by_persistence(recording):
    """On a part of each log. The accuracy benchmark takes all of it."""
    log, frame = recording
    signals = read_all(frame, episode=log.episode).schema.signals
    found = ratios(log, frame[:16_000], signals[:: 1 + len(signals) // 16], log.horizons)
    assert max(found) <= 1.05
    assert sum(ratio <= 1.02 for ratio in found) >= 0.97 * len(found)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_large_fault_is_the_most_surprising_moment(recording, rows):
    log, frame = recording
    faulty, signal = frame.copy(), frame[log.target]
    at = signal.dropna().index[signal.count() * 2 // 3 + 7]
    faulty.loc[at : at + rows - 1, log.target] += 3 * (signal.max() - signal.min())
    predictor = nx.Predictor(log.target, log.horizons[1], episode=log.episode, surprise=True)
    assert at <= predictor.run(faulty).iloc[:, 1].idxmax() <= at + rows + 5
