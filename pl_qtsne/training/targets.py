"""The affinities that a map is trained on, for each kind of input and each metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pennylane.operation import Operator

from pl_qtsne.circuits.blocks import QuantumFunction, TracedBlock
from pl_qtsne.circuits.library import ry_encoding
from pl_qtsne.devices.connection import Connection
from pl_qtsne.errors import InputError, require_choice, require_count
from pl_qtsne.measure.distances import METRICS, Geometry, default_metric, geometry_of
from pl_qtsne.measure.fidelity import ALL_METHODS
from pl_qtsne.nn.affinity import PerplexityAffinity
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import MAX_QUBITS, CircuitStates

_OF_FIDELITIES = ("infidelity", "log_fidelity", "hilbert_schmidt")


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
        if self.fidelity_method in ALL_METHODS[2:] and metric not in _OF_FIDELITIES:
            raise InputError(
                f"fidelity_method={self.fidelity_method!r} needs a metric that is made of "
                f"fidelities, such as 'infidelity', but the metric is {metric!r}."
            )
        return metric

    def affinities(
        self, data: np.ndarray | States, distances: np.ndarray | None, connection: Connection
    ) -> torch.Tensor:
        """P of scaled rows or of states, or of `distances` if there are any."""
        metric = self.metric_for(data, distances is not None)
        if distances is not None:
            geometry = Geometry(distances, True)
        elif metric == "euclidean":
            geometry = Geometry(np.asarray(data), False)
        else:
            states = data if isinstance(data, States) else self._feature_map(data)
            options = (self.metric_observables, self.fidelity_method, connection)
            geometry = geometry_of(states, metric, *options)
        affinity = PerplexityAffinity(self.perplexity, geometry.are_distances)
        return affinity(torch.from_numpy(geometry.values))

    def _feature_map(self, rows: np.ndarray) -> States:
        """|ψ_i⟩ = U_in(x_i)|0⟩ of Eq. 12, with a qubit for each column."""
        width = require_count("A feature map's number of columns", rows.shape[1], 1, MAX_QUBITS)
        function = ry_encoding if self.encoding is None else self.encoding
        block = TracedBlock("encoding", function, (width,), width)
        return CircuitStates.of_groups(block.groups(torch.from_numpy(rows)), width)
