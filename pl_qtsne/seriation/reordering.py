"""Moving the sites of samples, states, circuits and operators. `order[k]` goes to position k."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pl_qtsne.errors import InputError
from pl_qtsne.seriation.couplings import has_couplings, is_from, require_no_layout


class Reordering(NamedTuple):
    """Site `order[k]` moves to position k.

    Attributes:
        names: The sites' names before the move. A DataFrame with these columns goes by them.
        sources, targets: The PennyLane wire of each position, before and after the move.
    """

    order: np.ndarray
    names: list[Any]
    sources: list[Any]
    targets: list[Any]

    def __call__(self, x: Any) -> Any:
        if hasattr(x, "permuted") and is_from("pl_qtsne", x):
            self._require_width(x.n_qubits, "The states have {} qubits")
            return x.permuted(self.order)
        if has_couplings(x):
            return self._qiskit(x) if is_from("qiskit", x) else self._pennylane(x)
        if isinstance(x, str):
            return self._bitstring(x, self.order)
        if isinstance(x, Mapping):  # Qiskit's counts, whose rightmost bit is qubit 0
            mirrored = len(self.order) - 1 - self.order[::-1]
            return {self._bitstring(key, mirrored): count for key, count in x.items()}
        if isinstance(x, pd.DataFrame):
            return x.iloc[:, self._positions(x.columns)]
        if isinstance(x, pd.Series):
            return x.map(self) if self._are_bitstrings(x) else x.iloc[self._positions(x.index)]
        if isinstance(x, list | tuple):
            if not all(map(np.isscalar, x)) or self._are_bitstrings(x):
                return [self(item) for item in x]
            self._require_width(len(x), "The sample has {} values")
            return [x[site] for site in self.order]
        if not getattr(x, "ndim", 0):
            raise InputError(
                "Only samples, bitstrings, counts, States, circuits and operators can be "
                f"reordered, but got {type(x).__name__}."
            )
        if x.ndim == 1 and self._are_bitstrings(x):
            return np.array([self(str(item)) for item in x], x.dtype)
        advice = " Wrap amplitudes in States.from_vectors." * (x.shape[-1] == 2 ** len(self.order))
        self._require_width(x.shape[-1], "The samples have {} columns", advice)
        return x.tocsr()[:, self.order] if sparse.issparse(x) else x[..., self.order.tolist()]

    def _require_width(self, width: int, subject: str, advice: str = "") -> None:
        if width != len(self.order):
            raise InputError(
                f"{subject.format(width)}, but the order is of {len(self.order)} sites.{advice}"
            )

    def _are_bitstrings(self, items: Any) -> bool:
        """Whether these are strings with a character for each site, and not one row of text."""
        if not all(isinstance(item, str) for item in items):
            return False
        is_binary = all(len(item) > 1 and set(item) <= set("01 ") for item in items)
        return is_binary or len(items) != len(self.order) or {*map(len, items)} == {len(items)}

    def _bitstring(self, text: Any, order: np.ndarray) -> str:
        if not isinstance(text, str) or text.startswith("0x"):
            raise InputError(f"The keys of counts must be bitstrings such as '011', not {text!r}.")
        bits = text.replace(" ", "")
        self._require_width(len(bits), "A bitstring has {} characters")
        return "".join(bits[site] for site in order)

    def _positions(self, columns: pd.Index) -> np.ndarray:
        self._require_width(len(columns), "The samples have {} columns")
        has_names = any(isinstance(name, str) for name in self.names)
        if has_names and columns.is_unique and set(columns) == set(self.names):
            return columns.get_indexer([self.names[site] for site in self.order])
        return self.order

    def _qiskit(self, x: Any) -> Any:
        from qiskit import QuantumCircuit

        if not (isinstance(x, QuantumCircuit) or hasattr(x, "apply_layout")):
            raise InputError(
                f"Qiskit's {type(x).__name__} cannot be reordered. Pass a QuantumCircuit, a "
                "SparsePauliOp, the result of get_counts(), or States.from_qiskit of states."
            )
        self._require_width(x.num_qubits, f"The {type(x).__name__} has {{}} qubits")
        positions = np.argsort(self.order).tolist()
        if not isinstance(x, QuantumCircuit):
            return x.apply_layout(positions)
        empty = require_no_layout(x).copy_empty_like(vars_mode="drop")
        empty.global_phase = 0  # compose adds the circuit's own
        return empty.compose(x, positions)

    def _on_labels(self, wires: Any) -> "Reordering":
        """With a device's own wires, in their order, in place of positions that it lacks."""
        if not wires or {*self.sources, *self.targets} <= set(wires):
            return self
        if set(self.sources) <= set(wires):
            return self._replace(targets=[wire for wire in wires if wire in self.sources])
        return self._replace(sources=[wire for wire in wires if wire in self.targets])

    def _pennylane(self, x: Any) -> Any:
        import pennylane as qp

        moves = {self.sources[site]: self.targets[k] for k, site in enumerate(self.order)}
        if callable(x):
            own = self._on_labels(x.device.wires) if isinstance(x, qp.QNode) else self
            return qp.transform(lambda tape: ([own._pennylane(tape)], itemgetter(0)))(x)
        if not hasattr(x, "map_wires") and not isinstance(x, qp.tape.QuantumScript):
            raise InputError(f"PennyLane's {type(x).__name__} is no operator and no circuit.")
        if unknown := [wire for wire in x.wires if wire not in moves]:
            raise InputError(
                f"The wires {unknown[:8]} are none of the order's {len(moves)} sites, which are "
                f"{self.sources[0]!r} to {self.sources[-1]!r}."
            )
        with qp.QueuingManager.stop_recording():
            is_tape = isinstance(x, qp.tape.QuantumScript)
            return qp.map_wires(x, moves)[0][0] if is_tape else x.map_wires(moves)
