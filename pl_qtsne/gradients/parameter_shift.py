"""The parameter-shift rule as extra rows of a batch, for any device."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp

from pl_qtsne.circuits.batch import Batch, Structure, row_chunks
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.light_cone import light_cones


@lru_cache(maxsize=256)
@qp.QueuingManager.stop_recording()
def shift_rule(kind: Gate) -> np.ndarray:
    """The rows (c, s) of f′(θ) = Σ c·f(θ + s), from the gate's frequencies in PennyLane."""
    (frequencies,) = kind.operator().parameter_frequencies
    return qp.gradients.generate_shift_rule(tuple(frequencies))


class ShiftTerms(NamedTuple):
    """The terms of some gates' shift rules, gate by gate. Each array has the shape (terms,)."""

    param_indices: np.ndarray
    coefficients: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, gates: Iterable[Gate]) -> "ShiftTerms":
        terms = [(gate.param_index, *term) for gate in gates for term in shift_rule(gate.kind)]
        param_indices, coefficients, shifts = np.array(terms, float).reshape(-1, 3).T
        return cls(param_indices.astype(int), coefficients, shifts)


def shifted_rows(
    table: np.ndarray, rows: np.ndarray, param_indices: Any, shifts: np.ndarray
) -> np.ndarray:
    """`table[rows]`, in which row k has `shifts[k]` added to the angles `param_indices[k]`.

    Args:
        table: (all rows, parameters).
        rows, shifts: (n,).
        param_indices: (n, angles), or (angles,) if they are the same in every row.
    """
    shifted = table.take(rows, axis=0)
    shifted[np.arange(len(rows))[:, None], param_indices] += shifts[:, None]
    return shifted


def shift_gradient(
    run: Callable[[Batch], np.ndarray], batch: Batch, cotangents: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of Σ cotangents · run(batch) by `batch.shared` and by `batch.varying`.

    Each shifted row gets the shots of the row that it comes from. A word outside a gate's light
    cone would add only noise, so it is left out, and a gate in no cone is not shifted.

    Args:
        cotangents: (rows, words).
        wanted: The (parameters,) mask of the trainable angles.
    """
    cones = trainable_cones(batch.structure, np.flatnonzero(wanted).tolist())
    terms, table = ShiftTerms.of(cones), batch.table()
    in_cone = np.zeros((len(wanted), len(batch.structure.words)))
    for gate, cone in cones.items():
        in_cone[gate.param_index] = word_mask(cone, batch.structure)
    factors = terms.coefficients[:, None] * in_cone[terms.param_indices]

    gradients, n_terms = np.zeros_like(table), len(terms.shifts)
    width = len(wanted) + (0 if batch.amplitudes is None else batch.amplitudes.shape[1])
    for chunk in row_chunks(len(batch) * n_terms, width):
        rows, k = np.divmod(np.arange(chunk.start, chunk.stop), n_terms)
        columns = terms.param_indices[k]
        shifted = shifted_rows(table, rows, columns[:, None], terms.shifts[k])
        values = run(replace(batch.take(rows), shared=np.zeros(0), varying=shifted))
        weights = factors.take(k, axis=0) * cotangents.take(rows, axis=0)
        np.add.at(gradients, (rows, columns), (values * weights).sum(axis=1))
    return gradients[:, : len(batch.shared)].sum(axis=0), gradients[:, len(batch.shared) :]


def trainable_cones(structure: Structure, param_indices: Iterable[int]) -> dict[Gate, int]:
    """Each gate with one of these angles that affects a word, with the bit mask of its words."""
    wanted, cones = set(param_indices), light_cones(structure).of_gates
    pairs = zip(structure.gates, cones, strict=True)
    return {gate: cone for gate, cone in pairs if cone and gate.param_index in wanted}


def word_mask(cone: int, structure: Structure) -> list[int]:
    """A bit mask of words as a 0 or a 1 for each word."""
    return [cone >> k & 1 for k in range(len(structure.words))]
