"""The PUB runner for local backends."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from pl_qtsne.backends.fake.backends import is_local_backend
from pl_qtsne.backends.fake.islands import MAX_IDEAL_QUBITS, MAX_NOISY_QUBITS
from pl_qtsne.backends.fake.noise import Noise, noise_of
from pl_qtsne.backends.fake.pieces import Piece, pieces_of
from pl_qtsne.backends.fake.samplers import WORK_PER_TASK, Sampler, sampler_for
from pl_qtsne.backends.pubs import Counts, Pub, Selection
from pl_qtsne.errors import InputError
from pl_qtsne.parallel import seeded_map

_KEPT_CIRCUITS = 256
_LEAST_TO_SPREAD = WORK_PER_TASK // 4  # a smaller task is done before a worker has heard of it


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
        self._known: dict[Any, tuple[QuantumCircuit, list[tuple[Piece, Sampler]]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Without the workers, and without the cache, whose keys are addresses."""
        return self.__dict__ | {"_known": {}, "_executor": None}

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        shares = [self._shares(pub) for pub in pubs]
        tasks = (
            _Task(sampler, pub.values[rows, piece.columns], pub.shots, rows.start, piece.selection)
            for pub, own in zip(pubs, shares, strict=True)
            for piece, sampler, rows in own
        )
        work = [s.work * (rows.stop - rows.start) for own in shares for _, s, rows in own]
        executor = self._executor if len(work) > 1 and np.mean(work) >= _LEAST_TO_SPREAD else None
        results = seeded_map(_Task.counts, tasks, self.rng, executor)
        return [Counts.joined(list(islice(results, len(own)))) for own in shares]

    def _shares(self, pub: Pub) -> list[tuple[Piece, Sampler, slice]]:
        """The piece, sampler and rows of each task. They must not depend on the executor."""
        n_rows = len(pub.values)
        return [
            (piece, sampler, slice(first, min(first + sampler.rows_per_task, n_rows)))
            for piece, sampler in self._pieces(pub)
            for first in range(0, n_rows, sampler.rows_per_task)
        ]

    def _pieces(self, pub: Pub) -> list[tuple[Piece, Sampler]]:
        key = id(pub.circuit), pub.parts
        if key not in self._known:
            if len(self._known) >= _KEPT_CIRCUITS:
                del self._known[next(iter(self._known))]
            widest = MAX_IDEAL_QUBITS if type(noise_of(self.backend)) is Noise else MAX_NOISY_QUBITS
            pieces = pieces_of(pub.circuit, pub.parts, widest)
            found = [(piece, sampler_for(piece.circuit, self.backend)) for piece in pieces]
            self._known[key] = pub.circuit, found  # held, so that its address stays its own
        return self._known[key][1]
