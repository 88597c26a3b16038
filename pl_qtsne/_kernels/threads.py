"""Threads: the kernels' pool, fork handlers, and a limit on BLAS threads.

The kernels release the GIL and run on plain threads, which survive a fork and do not busy-wait. A
forked child inherits the thread pools of GNU OpenMP (torch, scikit-learn, Lightning, Aer), Rayon
(Qiskit) and Aer's job queue without their threads, and would hang without the fork handlers.
"""

import os
import sys
import threading
from _thread import LockType
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import LibController, ThreadpoolController

_WORK_PER_THREAD = 1_000_000  # vector operations; less is done before a thread has woken
_MAX_SHARES = 16
_OMP_PAUSE_SOFT = 1


def thread_limit() -> int:
    """The cores this process may use, or `NUMBA_NUM_THREADS` where that is set."""
    import numba  # slow to import, and not needed by seriation

    return numba.config.NUMBA_NUM_THREADS


def shares_for(work: int) -> int:
    """The number of parts to split a sum into. It does not depend on the thread count."""
    return min(_MAX_SHARES, 1 << (work // (2 * _WORK_PER_THREAD)).bit_length())


def share_of(n_items: int, k: int, n_shares: int) -> slice:
    """The k-th of `n_shares` equal slices of `range(n_items)`."""
    return slice(n_items * k // n_shares, n_items * (k + 1) // n_shares)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_limit(), thread_name_prefix=f"pl-qtsne-{process_id}")


def thread_pool() -> ThreadPoolExecutor:
    """The kernels' threads. A task on them must not wait for another."""
    return _pool(os.getpid())


def run_in_threads(task: Callable[[int, int], object], n_items: int, work_per_item: int) -> None:
    """Call `task(start, stop)` on ranges covering `range(n_items)`, in parallel for large work."""
    n_threads = min(thread_limit(), n_items, n_items * work_per_item // _WORK_PER_THREAD)
    if n_threads <= 1:
        task(0, n_items)
        return
    edges = [n_items * k // n_threads for k in range(n_threads + 1)]
    others = [thread_pool().submit(task, *edges[k : k + 2]) for k in range(1, n_threads)]
    task(*edges[:2])
    for other in others:
        other.result()


def hold_during_fork(lock: LockType) -> None:
    """Hold `lock` during each fork, so that a child never inherits it locked by another thread."""
    _register(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def install_fork_handlers() -> None:
    """Let a forked child use OpenMP and Qiskit after its parent has."""
    _register(before=_stop_openmp_threads, after_in_child=_avoid_inherited_pools)


def _register(**handlers: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(**handlers)


def _stop_openmp_threads() -> None:
    """Stop OpenMP's threads before a fork. Parent and child restart the same number of them."""
    for runtime in _gnu_openmp(can_pause=True):
        runtime.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _avoid_inherited_pools() -> None:
    for runtime in _gnu_openmp(can_pause=False):
        runtime.set_num_threads(1)
    os.environ["QISKIT_IN_PARALLEL"] = "TRUE"  # as Qiskit sets it for its own workers
    if aer_jobs := sys.modules.get("qiskit_aer.jobs.aerjob"):
        vars(aer_jobs)["DEFAULT_EXECUTOR"] = ThreadPoolExecutor(1)


def _gnu_openmp(can_pause: bool) -> list[LibController]:
    """The loaded copies of libgomp that have OpenMP 5's pause, or those that lack it."""
    runtimes = ThreadpoolController().select(prefix="libgomp").lib_controllers
    return [r for r in runtimes if hasattr(r.dynlib, "omp_pause_resource_all") == can_pause]


class _SharedLimit:
    """BLAS has one thread count for the process. The last holder to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._n_holders = threading.Lock(), 0
        self._original: dict[LibController, int] = {}
        hold_during_fork(self._lock)

    def acquire(self) -> None:
        libraries = _libraries()
        with self._lock:
            self._n_holders += 1
            # threadpoolctl's `limit` describes every library, which is slower than a small product.
            for blas in libraries:
                if (count := blas.num_threads) != 1:
                    self._original.setdefault(blas, count)
                    _set_threads(blas, 1)

    def release(self) -> None:
        with self._lock:
            self._n_holders -= 1
            while self._original and not self._n_holders:
                _set_threads(*self._original.popitem())


_LIMIT = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit NumPy's and SciPy's BLAS to one thread within the block.

    Blocks may overlap on several threads. scikit-learn's own limit may not, so calls that set it
    (k-means, neighbour searches) belong inside this one.
    """
    _LIMIT.acquire()
    try:
        yield
    finally:
        _LIMIT.release()


def _set_threads(blas: LibController, count: int) -> None:
    # Since threadpoolctl 3.8, the public call ignores all threads but the first that has made it.
    getattr(blas, "_real_set_num_threads", blas.set_num_threads)(count)


@cache
def _libraries() -> list[LibController]:
    import_module("scipy.linalg")  # it brings its own BLAS, which must be loaded to be found
    return ThreadpoolController().select(user_api="blas").lib_controllers
