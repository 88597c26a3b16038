"""The affinities that a map is trained on, for each kind of input and each metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pennylane.operation import Operator
from scipy import sparse

from pl_qtsne._kernels.memory import require_memory
from pl_qtsne.circuits.blocks import QuantumFunction, TracedBlock
from pl_qtsne.circuits.library import ry_encoding
from pl_qtsne.errors import InputError, require_choice, require_count
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.measure.comparison import ALL_METHODS
from pl_qtsne.measure.distances import (
    METRICS,
    OF_FIDELITIES,
    Geometry,
    default_metric,
    geometry_of,
    neighbours_of,
)
from pl_qtsne.nn.affinity import PerplexityAffinity, require_dense_size
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import MAX_QUBITS, CircuitStates
from pl_qtsne.tsne.loss import AllPairs, NearPairs, Objective
from pl_qtsne.tsne.neighbours import nearest_rows

_MAX_UNPRUNED, _MAX_SCORED_EXACTLY = 500, 2000  # points
_NEGLIGIBLE = 3e-3  # of a usual neighbour's affinity
_NEIGHBOURS_PER_PERPLEXITY, _BYTES_PER_NEIGHBOUR = 3, 80


@dataclass(frozen=True)
class Target:
    """The estimator's keywords that define P."""

    perplexity: float | str
    metric: str
    metric_observables: Sequence[Operator] | None
    fidelity_method: str
    encoding: QuantumFunction | None = None

    def metric_for(self, data: np.ndarray | States, has_distances: bool) -> str:
        """The metric that applies. Refuses whatever can be refused before any work is done."""
        metric = require_choice(
            "metric", self.metric, ("auto", "euclidean", "precomputed", *METRICS)
        )
        require_choice("fidelity_method", self.fidelity_method, ALL_METHODS)
        PerplexityAffinity(self.perplexity).perplexity_for(len(data))
        if has_distances:
            return "precomputed"
        if isinstance(data, States) and metric in ("euclidean", "precomputed"):
            raise InputError(
                f"metric={metric!r} is for tables. For States, choose one of "
                f"{', '.join(map(repr, METRICS))}, or call fit(states, distances=D)."
            )
        if metric == "auto" and self.metric_observables is not None:
            metric = "observables"
        elif metric == "auto":
            metric = default_metric(data) if isinstance(data, States) else "euclidean"
        if self.metric_observables is not None and metric != "observables":
            raise InputError(f"metric_observables need metric='observables', but it is {metric!r}.")
        if self.fidelity_method in ALL_METHODS[2:] and metric not in OF_FIDELITIES:
            raise InputError(
                f"fidelity_method={self.fidelity_method!r} needs a metric that is made of "
                f"fidelities, such as 'infidelity', but the metric is {metric!r}."
            )
        return metric

    def objective(
        self,
        data: np.ndarray | States,
        distances: np.ndarray | None,
        connection: Connection,
        strategy: str,
    ) -> Objective:
        """The KL divergence from P of scaled rows or of states, or of `distances` if given."""
        metric = self.metric_for(data, distances is not None)
        affinity = PerplexityAffinity(self.perplexity)
        perplexity = affinity.perplexity_for(len(data))
        if distances is None and metric != "euclidean" and not isinstance(data, States):
            data = self.feature_map(data)
        options = (metric, self.metric_observables, self.fidelity_method, connection)
        is_measured = isinstance(data, States) and not connection.simulates_exactly
        is_dense = strategy == "textbook" or distances is not None or is_measured
        if not is_dense and len(data) > _MAX_SCORED_EXACTLY:
            k = min(len(data) - 1, math.ceil(_NEIGHBOURS_PER_PERPLEXITY * perplexity))
            job = f"A fit of {len(data):,} rows at this perplexity"
            require_memory(_BYTES_PER_NEIGHBOUR * k * len(data), job, "Fit a random subset.")
            if isinstance(data, States):
                return NearPairs(affinity.of_neighbours(*neighbours_of(data, *options, k)))
            return NearPairs(affinity.of_neighbours(*nearest_rows(data, k)))

        require_dense_size(len(data))
        if distances is not None:
            geometry = Geometry(distances, True)
        elif isinstance(data, States):
            frugal_for = None if strategy == "textbook" else perplexity
            geometry = geometry_of(data, *options, frugal_for=frugal_for)
        else:
            geometry = Geometry(data, False)
        affinity.precomputed = geometry.are_distances
        whole = AllPairs(affinity(torch.from_numpy(geometry.values)).numpy())
        if strategy == "textbook":
            return whole
        least = _NEGLIGIBLE / perplexity / len(data) if len(data) > _MAX_UNPRUNED else 0
        # A point with hundreds of duplicates has only small affinities, and keeps them.
        kept = whole.matrix > np.minimum(least, whole.matrix.max(axis=1, keepdims=True) / 2)
        heads, tails = np.nonzero(np.triu(kept | kept.T))
        pairs = (whole.matrix[heads, tails], (heads, tails))
        return NearPairs(sparse.coo_array(pairs, shape=whole.matrix.shape), whole)

    def feature_map(self, rows: np.ndarray) -> States:
        """|ψ_i⟩ = U_in(x_i)|0⟩ of Eq. 12, with a qubit for each column."""
        width = require_count("A feature map's number of columns", rows.shape[1], 1, MAX_QUBITS)
        function = ry_encoding if self.encoding is None else self.encoding
        block = TracedBlock("encoding", function, (width,), width)
        return CircuitStates.of_groups(block.groups(torch.from_numpy(rows)), width)
