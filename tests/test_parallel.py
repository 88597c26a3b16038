import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest

from pl_qtsne.errors import InputError
from pl_qtsne.parallel import cluster_executor, parallel_map, seeded_map


@pytest.fixture
def pool():
    with ThreadPoolExecutor(3) as executor:
        yield executor


def test_results_come_in_order(pool):
    assert list(parallel_map(abs, range(0, -200, -1), pool, 5)) == list(range(200))


def test_tasks_are_drawn_only_a_little_ahead(pool):
    endless = count()
    assert list(islice(parallel_map(abs, endless, pool, 4), 3)) == [0, 1, 2]
    assert next(endless) == 6


def test_a_task_that_fails_raises_its_own_error(pool):
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda x: 1 / x, [1, 0, 2], pool))


def test_seeded_results_equal_the_serial_ones_and_differ_by_task(pool):
    def draws(executor):
        rng = np.random.default_rng(3)
        values = list(seeded_map(lambda _, own: own.random(), range(100), rng, executor))
        return [*values, rng.random()]

    assert draws(pool) == draws(None)
    assert len(set(draws(None))) == 101


def test_what_is_no_executor_is_refused():
    with pytest.raises(InputError, match="get_executor"):
        list(parallel_map(abs, [1], 4))


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with cluster_executor(None) as nothing:
        assert nothing is None
    with pytest.raises(InputError, match=r"pip install .*\[dask\]"), cluster_executor("anywhere"):
        pass
