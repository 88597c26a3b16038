"""The PUB runner for local backends."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from qiskit.providers import BackendV2

from pl_qtsne.backends.fake.backends import is_local_backend
from pl_qtsne.backends.fake.methods import SECONDS_PER_TASK, Method, require_feasible
from pl_qtsne.backends.fake.pieces import Piece, Pieces
from pl_qtsne.backends.fake.samplers import Sampler
from pl_qtsne.backends.pubs import Counts, Pub, Selection
from pl_qtsne.errors import InputError
from pl_qtsne.parallel import seeded_map
from pl_qtsne.progress import tracked

_KEPT_CIRCUITS = 256
_LEAST_TO_SPREAD = SECONDS_PER_TASK / 4  # a smaller task is done before a worker has heard of it


class _Task(NamedTuple):
    """Some rows of one piece of a Pub."""

    sampler: Sampler
    values: np.ndarray
    shots: int
    first_row: int
    selection: Selection | None

    def counts(self, rng: np.random.Generator) -> Counts:
        """With the rows that they have in the Pub's own Counts."""
        counts = self.sampler.draw(self.values, self.shots, rng)
        if self.selection is None:
            return Counts.joined([counts], [self.first_row])
        return Counts.joined([counts.of(self.selection)], [self.first_row * self.selection.n_parts])


class LocalPubRunner:
    """Simulates only the qubits that a Pub reads or depends on. All randomness comes from `rng`.

    Args:
        executor: Workers for the simulation. The counts are the same with and without them.
    """

    def __init__(
        self, backend: BackendV2, rng: np.random.Generator, executor: Executor | None = None
    ) -> None:
        if not is_local_backend(backend):
            raise InputError(f"backend must be a local simulator, but it is {backend.name!r}.")
        self.backend, self.rng, self._executor = backend, rng, executor
        self._memory: dict[str, Any] = {}
        self._known: dict[Any, Pieces] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Without the workers, and without the cache, whose keys are addresses."""
        return self.__dict__ | {"_known": {}, "_executor": None}

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        plans = [self._plan(pub) for pub in pubs]
        methods = [method for plan in plans for _, method in plan]
        require_feasible(methods, on_one_machine=self._executor is None)
        shares = [_shares(plan) for plan in plans]
        tasks = (
            _Task(sampler, pub.values[rows, piece.columns], pub.shots, rows.start, piece.selection)
            for pub, own in zip(pubs, shares, strict=True)
            for piece, sampler, rows in own
        )
        n_tasks, seconds = sum(map(len, shares)), sum(method.seconds for method in methods)
        executor = self._executor if n_tasks > 1 and seconds >= n_tasks * _LEAST_TO_SPREAD else None
        results = seeded_map(_Task.counts, tasks, self.rng, executor)
        counts = iter(list(tracked(results, "Simulating the device", n_tasks)))
        return [Counts.joined(list(islice(counts, len(own)))) for own in shares]

    def _plan(self, pub: Pub) -> list[tuple[Piece, Method]]:
        key, load = (id(pub.circuit), pub.parts), (len(pub.values), pub.shots)
        if key not in self._known:
            if len(self._known) >= _KEPT_CIRCUITS:
                del self._known[next(iter(self._known))]
            # It holds the circuit, so that the address stays the circuit's own.
            self._known[key] = Pieces(pub.circuit, pub.parts, self.backend)
        return [(piece, piece.methods.fastest(*load)) for piece in self._known[key].chosen(*load)]


def _shares(plan: list[tuple[Piece, Method]]) -> list[tuple[Piece, Sampler, slice]]:
    """The piece, sampler and rows of each task. They must not depend on the executor."""
    return [
        (piece, method.sampler(), slice(first, first + method.rows_per_task))
        for piece, method in plan
        for first in range(0, method.n_rows, method.rows_per_task)
    ]
