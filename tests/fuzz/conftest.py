import itertools
import os
import time

import numpy as np
import pytest


@pytest.fixture
def fuzz():
    """Try a function on a few seeds, or on as many as fit in NEXTING_FUZZ_SECONDS."""

    def run(attempt, rounds):
        seconds, began = float(os.environ.get("NEXTING_FUZZ_SECONDS", 0)), time.process_time()
        for seed in itertools.count():
            if seed >= rounds and time.process_time() - began >= seconds:
                print(f"{seed:,} seeds")
                return
            try:
                attempt(np.random.default_rng(seed))
            except BaseException as error:
                error.add_note(f"with seed {seed}")
                raise

    return run
