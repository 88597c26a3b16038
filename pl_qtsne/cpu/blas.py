"""Keeping small matrix products off other cores, where they would only leave threads spinning."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Within the block, NumPy's products stay on the calling thread."""
    # `limit` would first describe every library, which takes longer than a small product.
    threaded = [(blas, count) for blas in _libraries() if (count := blas.num_threads) != 1]
    for blas, _ in threaded:
        blas.set_num_threads(1)
    try:
        yield
    finally:
        for blas, count in threaded:
            blas.set_num_threads(count)


@cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers
