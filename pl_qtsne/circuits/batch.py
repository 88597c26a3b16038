"""`Structure`, the gates and Pauli words of a circuit, and `Batch`, its table of angles."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne._kernels.bridge import all_finite
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import CircuitError


class Hashed(tuple[Any, ...]):
    """A tuple that caches its hash, since each step looks its gates up in several caches."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> Any:
        """Without the hash, which differs between processes."""
        return Hashed, (tuple(self),)


class Structure(NamedTuple):
    """Gates on wires 0 to n_wires − 1, and the Pauli words that are read after them."""

    n_wires: int
    gates: tuple[Gate, ...]
    words: tuple[Word, ...] = ()


@dataclass(frozen=True, eq=False)
class Batch:
    """Many runs of one structure. A gate's parameter index counts through `shared`, then `varying`.

    A row starts in |0…0⟩ or in its row of `amplitudes`. A preparation that is a circuit is the
    first gates of the structure, so rows prepared by unlike circuits go in separate batches.

    With `bundles`, a chip may run the rows on many copies of the circuit side by side. Rows with
    the same number have equal shots and stay on the same copies, so that their difference holds
    no difference between copies.
    """

    structure: Structure
    shared: np.ndarray  # (angles,), the same for every row
    varying: np.ndarray  # (rows, angles)
    amplitudes: np.ndarray | None = None  # (rows, 2**n_wires), in PennyLane's wire order
    shots: np.ndarray | None = None  # (rows,); None asks for exact values
    bundles: np.ndarray | None = None  # (rows,)

    def __post_init__(self) -> None:
        # Sampling devices turn a NaN angle into counts that look ordinary.
        if not (all_finite(self.shared) and all_finite(self.varying)):
            raise CircuitError(
                "A gate's angle is NaN or infinite. Check the inputs and the weights, and that "
                "the circuit's functions are defined for them: train_inputs=False keeps an "
                "encoding's inputs within [-1, 1]."
            )

    def __len__(self) -> int:
        return len(self.varying)

    def table(self) -> np.ndarray:
        """The (rows, parameters) array of shared and varying angles."""
        return np.hstack([np.tile(self.shared, (len(self), 1)), self.varying])

    def take(self, rows: slice | np.ndarray) -> "Batch":
        """The batch of the given rows, in that order."""
        return replace(
            self,
            varying=self.varying[rows],
            amplitudes=None if self.amplitudes is None else self.amplitudes[rows],
            shots=None if self.shots is None else self.shots[rows],
            bundles=None if self.bundles is None else self.bundles[rows],
        )


def offset_parameters(gates: Iterable[Gate], offset: int) -> tuple[Gate, ...]:
    """The gates with `offset` added to each parameter index."""
    return tuple(
        g if g.param_index is None else g._replace(param_index=g.param_index + offset)
        for g in gates
    )


def map_wires(gates: Iterable[Gate], targets: Any) -> tuple[Gate, ...]:
    """The gates with wire k moved to `targets[k]`, for a sequence or a mapping."""
    return tuple(gate._replace(wires=tuple(targets[w] for w in gate.wires)) for gate in gates)


_NUMBERS_AT_ONCE = 2**22


def row_chunks(n_rows: int, numbers_per_row: int) -> Iterator[slice]:
    """Slices that cover `range(n_rows)`, each with at most about 2**22 numbers in its rows."""
    step = max(1, _NUMBERS_AT_ONCE // max(1, numbers_per_row))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
