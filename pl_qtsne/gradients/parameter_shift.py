"""Parameter-shift for any device: gradients are more rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pennylane as qp

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.light_cone import light_cones


@lru_cache(maxsize=256)
@qp.QueuingManager.stop_recording()
def shift_rule(kind: Gate) -> np.ndarray:
    """The rows (c, s) of f′(θ) = Σ c·f(θ + s), from the gate's frequencies in PennyLane."""
    (frequencies,) = kind.operator().parameter_frequencies
    return qp.gradients.generate_shift_rule(tuple(frequencies))


def shift_gradient(
    run: Callable[[Batch], np.ndarray], batch: Batch, cotangents: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pull `cotangents` of the words back to the shared and the varying angles.

    Each shifted row gets the shots of the row that it comes from. A word outside a gate's light
    cone would add only noise, so it is left out, and a gate in no cone is not shifted.
    """
    structure = batch.structure
    param_indices, shifts, factors = [], [], []
    for gate, cone in zip(structure.gates, light_cones(structure).of_gates, strict=True):
        if cone and gate.param_index is not None and wanted[gate.param_index]:
            for coefficient, shift in shift_rule(gate.kind):
                param_indices.append(gate.param_index)
                shifts.append(shift)
                factors.append([coefficient * (cone >> k & 1) for k in range(len(structure.words))])

    gradients = np.zeros((len(batch), len(wanted)))
    width = len(wanted) + (0 if batch.amplitudes is None else batch.amplitudes.shape[1])
    for chunk in row_chunks(len(batch) * len(param_indices), width):
        rows, terms = np.divmod(np.arange(chunk.start, chunk.stop), len(param_indices))
        columns = np.take(param_indices, terms)
        repeated = batch.take(rows)
        table = repeated.table()
        table[np.arange(len(rows)), columns] += np.take(shifts, terms)
        values = run(replace(repeated, shared=np.zeros(0), varying=table))
        weights = np.take(factors, terms, axis=0) * cotangents[rows]
        np.add.at(gradients, (rows, columns), (values * weights).sum(axis=1))
    return gradients[:, : len(batch.shared)].sum(axis=0), gradients[:, len(batch.shared) :]
