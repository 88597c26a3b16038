"""Fork handlers. A forked child inherits its libraries' thread pools, but not their threads.

GNU OpenMP (in torch, scikit-learn, Lightning and Aer), Rayon (in Qiskit) and Aer's job queue would
wait for those threads for ever.
"""

import os
import sys
from _thread import LockType
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import LibController, ThreadpoolController

_OMP_PAUSE_SOFT = 1


def hold_during_fork(lock: LockType) -> None:
    """Take `lock` for each fork, so that no child inherits it from a thread that it lacks."""
    _register(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def install_fork_handlers() -> None:
    """Let a forked child use OpenMP and Qiskit after its parent has."""
    _register(before=_stop_openmp_threads, after_in_child=_avoid_inherited_pools)


def _register(**handlers: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(**handlers)


def _stop_openmp_threads() -> None:
    """Parent and child then start new ones. The count is kept, and so is the order of sums."""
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
