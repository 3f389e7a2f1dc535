"""A recording with two more methods, by which tests look at its channels."""

from contextlib import contextmanager
from functools import partial

import numpy as np

from nexting.data import recordings
from nexting.data.resampling import Resampler


def samples(recording, name):
    """The seconds and the values of one channel, as they were recorded."""
    parts = [part for batch in recording.batches([recording.find(name)]) for part in batch]
    seconds = np.concatenate([np.empty(0), *(part.seconds for part in parts)])
    return seconds, np.concatenate([np.empty(0), *(part.values[:, 0] for part in parts)])


def ticks(recording, names, rate):
    """Some channels, resampled to `rate` rows a second."""
    resampler = Resampler(rate, len(names))
    for batch in recording.batches([recording.find(name) for name in names]):
        yield from resampler.add(*batch)
    yield from resampler.finish()


@contextmanager
def open_recording(path, **options):
    with recordings.open_recording(path, **options) as recording:
        recording.samples = partial(samples, recording)
        recording.ticks = partial(ticks, recording)
        yield recording
