"""From rows, states or distances, by a metric, to the affinities P and their loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from pennylane.operation import Operator
from scipy import sparse

from pl_qtsne.circuits.blocks import QuantumFunction, TracedBlock
from pl_qtsne.circuits.library import ry_encoding
from pl_qtsne.errors import InputError, require_choice, require_count, require_memory
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import (
    METRICS,
    OF_FIDELITIES,
    Geometry,
    exact_fidelities,
    fidelity_distances,
    geometry_of,
    require_overlap,
)
from pl_qtsne.measure.fidelity import ALL_METHODS, overlap_method
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import MAX_QUBITS, CircuitStates
from pl_qtsne.tsne.affinities import (
    dense_affinities,
    perplexity_for,
    require_dense_size,
    sparse_affinities,
)
from pl_qtsne.tsne.loss import DenseKL, SparseKL
from pl_qtsne.tsne.neighbours import Neighbours, nearest_rows

_MAX_UNPRUNED, _MAX_DENSE = 500, 2000  # points
_NEGLIGIBLE = 3e-3  # of a usual neighbour's affinity
_NEIGHBOURS_PER_PERPLEXITY, _BYTES_PER_NEIGHBOUR = 3, 80


@dataclass(frozen=True, eq=False)
class Metric:
    """The Euclidean distances between (N, d) `points`, or given (N, N) distances."""

    points: Any
    perplexity: float
    are_distances: bool = False

    def exact(self) -> Self:
        """The same metric, without any overlap test."""
        return self

    def subset(self, rows: np.ndarray) -> Self:
        """The metric for some of the points, with a perplexity that suits their number."""
        if len(rows) == len(self.points):
            return self
        points = self.points[np.ix_(rows, rows) if self.are_distances else rows]
        return replace(self, points=points, perplexity=perplexity_for("auto", len(rows)))

    def uses_device(self, spec: DeviceSpec) -> bool:
        return False

    def needs_all_pairs(self, spec: DeviceSpec) -> bool:
        """Whether the distances come only as an (N, N) matrix."""
        return self.are_distances

    def geometry(self, spec: DeviceSpec) -> Geometry:
        """The points in a Euclidean space, or the matrix of their distances."""
        return Geometry(self.points, self.are_distances)

    def neighbours(self, spec: DeviceSpec, k: int) -> Neighbours:
        """Each point's k nearest others. Their squared distances may share a constant factor."""
        return nearest_rows(self.geometry(spec).values, k)

    def is_dense(self, spec: DeviceSpec, all_pairs: bool) -> bool:
        """Whether P is found for all pairs. Refuses too many points for that."""
        if is_dense := all_pairs or self.needs_all_pairs(spec) or len(self.points) <= _MAX_DENSE:
            require_dense_size(len(self.points))
        return is_dense

    def loss(self, spec: DeviceSpec, all_pairs: bool = False) -> DenseKL | SparseKL:
        """The loss for these affinities. Without `all_pairs`, the negligible ones are dropped."""
        n_points, perplexity = len(self.points), self.perplexity
        if not self.is_dense(spec, all_pairs):
            k = min(n_points - 1, math.ceil(_NEIGHBOURS_PER_PERPLEXITY * perplexity))
            job = f"A fit of {n_points:,} rows at this perplexity"
            require_memory(_BYTES_PER_NEIGHBOUR * k * n_points, job, "Fit a random subset.")
            return SparseKL(sparse_affinities(self.neighbours(spec, k), perplexity))
        values, are_distances = self.geometry(spec)
        p = dense_affinities(torch.from_numpy(values), perplexity, are_distances).numpy()
        if all_pairs:
            return DenseKL(p)
        least = _NEGLIGIBLE / perplexity / n_points if n_points > _MAX_UNPRUNED else 0
        # A point with hundreds of duplicates has only small affinities, and keeps them.
        kept = p > np.minimum(least, p.max(axis=1, keepdims=True) / 2)
        pairs = np.nonzero(np.triu(kept | kept.T))
        return SparseKL(sparse.coo_array((p[pairs], pairs), shape=p.shape), DenseKL(p))


@dataclass(frozen=True, eq=False, kw_only=True)
class StateMetric(Metric):
    """The distances between states, by one of `METRICS`. A packed spec measures them frugally."""

    name: str
    observables: Sequence[Operator] | None = None
    fidelity_method: str = "auto"

    def exact(self) -> Self:
        return replace(self, fidelity_method="auto")

    def uses_device(self, spec: DeviceSpec) -> bool:
        if self.name in OF_FIDELITIES:
            return overlap_method(self.points, self.fidelity_method, spec) != "exact"
        return self.points.needs_device

    def needs_all_pairs(self, spec: DeviceSpec) -> bool:
        return not spec.is_exact_simulator or (
            self.name in OF_FIDELITIES and self.uses_device(spec)
        )

    def geometry(self, spec: DeviceSpec) -> Geometry:
        frugal_for = self.perplexity if spec.packed else None
        method = self.fidelity_method
        return geometry_of(self.points, self.name, self.observables, method, spec, frugal_for)

    def neighbours(self, spec: DeviceSpec, k: int) -> Neighbours:
        if self.name not in OF_FIDELITIES:
            return super().neighbours(spec, k)
        if self.name == "hilbert_schmidt" and isinstance(self.points, MixedStates):
            return nearest_rows(self.points.coordinates, k)
        indices, values = exact_fidelities(self.points, self.name).largest(k, spec.context.executor)
        require_overlap(len(values), values.sum())
        return Neighbours(indices, fidelity_distances(values, self.name) ** 2)


def resolve_metric(params: Any, points: Any, distances: np.ndarray | None) -> Metric:
    """The metric that an estimator's keywords give for scaled rows or `States`. Nothing is run."""
    name = require_choice("metric", params.metric, ("auto", "euclidean", "precomputed", *METRICS))
    method = require_choice("fidelity_method", params.fidelity_method, ALL_METHODS)
    perplexity = perplexity_for(params.perplexity, len(points))
    if distances is not None:
        return Metric(distances, perplexity, are_distances=True)
    are_states, observables = isinstance(points, States), params.metric_observables
    if are_states and name in ("euclidean", "precomputed"):
        raise InputError(
            f"metric={name!r} is for tables. For States, choose one of "
            f"{', '.join(map(repr, METRICS))}, or call fit(states, distances=D)."
        )
    if name == "auto":
        usual = points.default_metric if are_states else "euclidean"
        name = usual if observables is None else "observables"
    if observables is not None and name != "observables":
        raise InputError(f"metric_observables need metric='observables', but it is {name!r}.")
    if method in ALL_METHODS[2:] and name not in OF_FIDELITIES:
        raise InputError(
            f"fidelity_method={method!r} needs a metric that is made of fidelities, such as "
            f"'infidelity', but the metric is {name!r}."
        )
    if name == "euclidean":
        return Metric(points, perplexity)
    states = points if are_states else _feature_map(points, params.encoding)
    return StateMetric(
        states, perplexity, name=name, observables=observables, fidelity_method=method
    )


def _feature_map(rows: np.ndarray, encoding: QuantumFunction | None) -> States:
    """|ψ_i⟩ = U_in(x_i)|0⟩ of Eq. 12, with a qubit for each column."""
    width = require_count("A feature map's number of columns", rows.shape[1], 1, MAX_QUBITS)
    block = TracedBlock("encoding", ry_encoding if encoding is None else encoding, (width,), width)
    return CircuitStates.of_groups(block.groups(torch.from_numpy(rows)), width)
