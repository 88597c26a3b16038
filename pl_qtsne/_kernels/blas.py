"""Keeping small matrix products off other cores, where they would only leave threads spinning."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import LibController, ThreadpoolController

from pl_qtsne._kernels.fork import hold_during_fork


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
    """Within the block, NumPy's and SciPy's products stay on the calling thread.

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
