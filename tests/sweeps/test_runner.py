import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import nexting as nx
from nexting.sweeps import runner
from nexting.sweeps.runner import Parts, Runner, open_executor

CALLS = []
FAILED = threading.Event()


@dataclass(frozen=True)
class Task:
    number: int
    data: np.ndarray

    def __str__(self):
        return f"task {self.number}"


def tasks(count, data=(1.0, 2.0)):
    return [Task(number, np.array(data)) for number in range(count)]


def scale(task):
    CALLS.append(task.number)
    return task.number * task.data


def named(task):
    return {"scaled": scale(task), "data": task.data}


def fail_while_another_runs(task):
    if task.number == 1:
        FAILED.set()
        raise ZeroDivisionError("on purpose")
    assert FAILED.wait(10)
    return scale(task)


@pytest.fixture
def keeping(tmp_path):
    CALLS.clear()
    return Runner(parts=Parts(tmp_path))


def test_results_come_in_order_and_progress_counts_them():
    heard = []
    with ThreadPoolExecutor(3) as threads:
        results = Runner(threads, progress=lambda *n: heard.append(n)).map(scale, tasks(5))
    assert [result[0] for result in results] == [0, 1, 2, 3, 4]
    assert heard == [(done, 5) for done in range(6)]


@pytest.mark.parametrize("function", [scale, named])
def test_a_finished_task_is_not_run_again(keeping, function):
    first = keeping.map(function, tasks(2))
    second = keeping.map(function, tasks(3))
    assert CALLS == [0, 1, 2]
    np.testing.assert_equal(second[:2], first)


def test_parts_of_other_data_or_another_function_are_not_used(keeping):
    keeping.map(scale, tasks(2))
    assert keeping.map(scale, tasks(2, (1.0, 5.0)))[1].tolist() == [1, 5]
    assert keeping.map(named, tasks(2))[1].keys() == {"scaled", "data"}
    assert len(CALLS) == 6


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-30], lambda b: b[:200] + b[201:]])
def test_a_damaged_part_is_made_again(keeping, tmp_path, damage):
    keeping.map(scale, tasks(2))
    path = keeping.parts.paths(scale, [(task,) for task in tasks(2)])[1]
    path.write_bytes(damage(path.read_bytes()))
    assert keeping.map(scale, tasks(2))[1].tolist() == [1, 2]
    assert CALLS == [0, 1, 1]


def test_a_failure_names_its_task_and_what_was_under_way_is_kept(tmp_path):
    parts = Parts(tmp_path)
    with ThreadPoolExecutor(2) as threads, pytest.raises(RuntimeError, match=r"task 1 .*purpose"):
        Runner(threads, parts).map(fail_while_another_runs, tasks(2))
    paths = parts.paths(fail_while_another_runs, [(task,) for task in tasks(2)])
    assert [path.exists() for path in paths] == [True, False]


def test_a_worker_with_another_version_refuses_the_task():
    with pytest.raises(nx.InputError, match=r"install 0\.0\.1"):
        runner._call("0.0.1", scale, tasks(1)[0])


def test_discarding_leaves_other_files_alone(keeping, tmp_path):
    (tmp_path / "mine.npz").write_text("a user's file")
    keeping.map(scale, tasks(2))
    assert keeping.parts.close() == 2
    keeping.parts.discard()
    assert keeping.parts.close() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npz"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process to some cores")
def test_the_default_is_one_worker_for_each_core_that_may_be_used():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with open_executor(None, None) as executor:
            assert executor._max_workers == 1
    finally:
        os.sched_setaffinity(0, allowed)
