"""A symmetric (N, N) matrix that is computed in tiles, either whole or as its top-k entries."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations_with_replacement, starmap

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread, thread_limit, thread_pool
from pl_qtsne.errors import require_memory
from pl_qtsne.parallel import IN_FLIGHT, parallel_map
from pl_qtsne.progress import tracked

MAX_SIDE = 768  # of a tile
_BYTES_IN_FLIGHT = 2**30
_BYTES_WORTH_THREADS = 2**22  # larger tables are cut, so that several threads have a tile
_FEWEST_RUNS, _SHORTEST_RUN = 4, 32


@dataclass(frozen=True, eq=False)
class TiledMatrix:
    """The product over `tables` of `compare(table[rows], table[columns])`.

    The tiles are the same with and without an executor, and so are the results. Each takes one
    thread, since BLAS rounds differently on several.
    """

    compare: Callable[[np.ndarray, np.ndarray], np.ndarray]
    tables: list[np.ndarray]  # each has a row for each state
    side: int
    diagonal: float | None = None  # where it is known better than `compare` rounds

    def __len__(self) -> int:
        return len(self.tables[0])

    def whole(self, executor: Executor | None) -> np.ndarray:
        """The dense (N, N) matrix."""
        matrix = np.empty((len(self), len(self)))
        for rows, columns, tile in self._tiles(executor):
            matrix[rows, columns] = tile
        if self.diagonal is not None:
            np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def largest(self, k: int, executor: Executor | None) -> tuple[np.ndarray, np.ndarray]:
        """The (N, k) indices and values of each row's k largest off-diagonal entries, unsorted."""
        require_memory(48 * len(self) * k, "Holding the neighbours", "Lower the perplexity.")
        indices, values = np.zeros((len(self), k), dtype=int), np.full((len(self), k), -np.inf)
        for rows, columns, tile in self._tiles(executor):
            if rows == columns:
                np.fill_diagonal(tile, -np.inf)
            improved = np.flatnonzero(tile.max(axis=1) > values[rows].min(axis=1))
            candidates = np.hstack([values[rows][improved], tile[improved]])
            best = np.argpartition(candidates, -k, axis=1)[:, -k:]
            earlier = np.take_along_axis(indices[rows][improved], best.clip(max=k - 1), axis=1)
            indices[rows][improved] = np.where(best < k, earlier, best - k + columns.start)
            values[rows][improved] = np.take_along_axis(candidates, best, axis=1)
        return indices, values

    def _tiles(self, executor: Executor | None) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Every tile. Those below the diagonal mirror those above it."""
        side, held = self.side, sum(table.nbytes for table in self.tables)
        if held > _BYTES_WORTH_THREADS:
            side = min(side, max(-(-len(self) // _FEWEST_RUNS), _SHORTEST_RUN))
        runs = [slice(start, start + side) for start in range(0, len(self), side)]
        places = partial(combinations_with_replacement, runs, 2)
        tasks = ([(table[i], table[j]) for table in self.tables] for i, j in places())
        n_bytes = 8 * side**2 + 2 * sum(table[:side].nbytes for table in self.tables)
        in_flight = min(max(_BYTES_IN_FLIGHT // n_bytes, 2), IN_FLIGHT)
        # However many cores there are, the threads' tiles take memory in proportion to the states.
        room = 2 * max(held, _BYTES_WORTH_THREADS) // (8 * side**2)
        if executor is None and min(len(runs), thread_limit(), room) > 1:
            executor, in_flight = thread_pool(), min(in_flight, 2 * thread_limit(), room)
        tiles = parallel_map(partial(_tile, self.compare), tasks, executor, in_flight)
        tiles = tracked(tiles, "Comparing the states", len(runs) * (len(runs) + 1) // 2)
        for (rows, columns), tile in zip(places(), tiles, strict=True):
            if rows == columns:
                yield rows, columns, np.triu(tile) + np.triu(tile, 1).T
            else:
                yield rows, columns, tile
                yield columns, rows, tile.T


@one_blas_thread()
def _tile(
    compare: Callable[[np.ndarray, np.ndarray], np.ndarray],
    factors: list[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    return reduce(np.multiply, starmap(compare, factors))
