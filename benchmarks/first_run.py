"""`nexting demo` with an empty cache, and again: `python -m benchmarks.first_run [SOURCE]`.

SOURCE is the `src` folder of another version, whose first run is timed for comparison.
"""

import os
import subprocess
import sys
import tempfile

from benchmarks.timing import seconds


def first_and_second(**settings: str) -> tuple[float, float]:
    """The seconds of two runs, with these environment variables."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | settings | {"NUMBA_CACHE_DIR": folder}

        def demo() -> None:
            command = [sys.executable, "-m", "nexting", "demo"]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        return seconds(demo), seconds(demo)


if __name__ == "__main__":
    first, second = first_and_second()
    print(f"nexting demo: {first:.1f} s at first, and then {second:.1f} s", flush=True)
    others = {"on one core": {"NUMBA_NUM_THREADS": "1"}}
    others |= {source: {"PYTHONPATH": os.path.realpath(source)} for source in sys.argv[1:]}
    for name, settings in others.items():
        other, _ = first_and_second(**settings)
        print(f"  {name}: {other:.1f} s at first; the first figure is {first / other:.2f} of that")
