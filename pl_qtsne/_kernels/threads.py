"""Spreading a kernel over the cores.

The kernels release the GIL and run on plain threads. Unlike an OpenMP team these survive a fork,
and do not spin while another program holds a core.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba

_WORK_PER_THREAD = 1_000_000  # vector operations; less is done before a thread has woken
_MAX_SHARES = 16


def thread_limit() -> int:
    """The cores this process may use, or `NUMBA_NUM_THREADS` where that is set."""
    return numba.config.NUMBA_NUM_THREADS


def shares_for(work: int) -> int:
    """Into how many parts to split a sum: one for each thread that would pay, on any machine."""
    return min(_MAX_SHARES, 1 << (work // (2 * _WORK_PER_THREAD)).bit_length())


def share_of(n_items: int, k: int, n_shares: int) -> slice:
    """The k-th of equal runs of items."""
    return slice(n_items * k // n_shares, n_items * (k + 1) // n_shares)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_limit(), thread_name_prefix=f"pl-qtsne-{process_id}")


def run_in_threads(task: Callable[[int, int], object], n_items: int, work_per_item: int) -> None:
    """Call `task(start, stop)` on ranges that cover `range(n_items)`, side by side if that pays."""
    n_threads = min(thread_limit(), n_items, n_items * work_per_item // _WORK_PER_THREAD)
    if n_threads <= 1:
        task(0, n_items)
        return
    edges = [n_items * k // n_threads for k in range(n_threads + 1)]
    others = [_pool(os.getpid()).submit(task, *edges[k : k + 2]) for k in range(1, n_threads)]
    task(*edges[:2])
    for other in others:
        other.result()
