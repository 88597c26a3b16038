"""Phases, their boundaries and their order parameters. Each stage has a module."""

from typing import Any

import numpy as np

from pl_qtsne.analysis.phases import order_parameters
from pl_qtsne.analysis.phases.boundaries import boundaries_of
from pl_qtsne.analysis.phases.distances import state_distances, table_distances
from pl_qtsne.analysis.phases.inputs import checked_parameters, checked_table
from pl_qtsne.analysis.phases.labels import labels_on_mesh, labels_without_mesh
from pl_qtsne.analysis.phases.marginals import marginals_of
from pl_qtsne.analysis.phases.mesh import mesh_of
from pl_qtsne.analysis.phases.order_parameters import OrderParameter
from pl_qtsne.analysis.phases.result import Phases
from pl_qtsne.errors import InputError, TooLargeError, require_count, require_flag, require_memory
from pl_qtsne.progress import showing
from pl_qtsne.seeds import generator
from pl_qtsne.states.base import States

__all__ = ["OrderParameter", "Phases", "find_phases"]

MIN_POINTS, MAX_POINTS = 4, 5000


def find_phases(
    data: Any,
    parameters: Any = None,
    n_phases: int | str = "auto",
    *,
    random_state: Any = 0,
    verbose: bool | str = "auto",
) -> Phases:
    """Group states or rows into phases, and find the boundaries and the order parameters.

    A boundary is a peak of the fidelity susceptibility, or of its estimate from shots, that stands
    out from the noise. Without parameters, it is a gap between dense groups of states.

    Args:
        data: `States` of any kind, or an (N, d) table.
        parameters: (N,) or (N, k) values at which the states were made, in any order.
        n_phases: The number of phases, or "auto".
        random_state: Seeds the resampling of shots, which measures their noise.
        verbose: Whether to show progress. "auto" does after two seconds.

    Examples:
        >>> from pl_qtsne import datasets, find_phases
        >>> states, anisotropies = datasets.xxz_chain(6)
        >>> phases = find_phases(states, anisotropies)
        >>> phases.n_phases, phases.boundaries.round(1).tolist()
        (2, [[-1.0]])
    """
    points: Any = data if isinstance(data, States) else checked_table(data)
    n_points, rng = len(points), generator(random_state)
    if not MIN_POINTS <= n_points <= MAX_POINTS:
        raise (InputError if n_points < MIN_POINTS else TooLargeError)(
            f"find_phases takes {MIN_POINTS} to {MAX_POINTS:,} states or rows, not {n_points:,}."
        )
    require_memory(80 * n_points**2, "Comparing all pairs", "Take a random subset.")
    is_auto = isinstance(n_phases, str) and n_phases == "auto"
    count = None if is_auto else require_count('n_phases, unless "auto",', n_phases, 1, n_points)
    values, names = (None, ()) if parameters is None else checked_parameters(parameters, n_points)
    verbose = verbose if verbose == "auto" else require_flag("verbose", verbose)
    mesh = None if values is None else mesh_of(values)
    with showing("Finding phases", verbose) as task:
        task.detail = "comparing the points"
        marginals = marginals_of(points) if isinstance(points, States) else None
        if marginals is None:
            distances = table_distances(points.to_numpy())
        else:
            distances = state_distances(points, marginals, mesh, rng)

        task.detail = "finding the boundaries"
        if mesh is None:
            labels, order = labels_without_mesh(distances, marginals, count), np.arange(n_points)
            boundaries = errors = np.zeros((0, len(names)))
        else:
            of_nodes, speed = labels_on_mesh(distances, mesh, count)
            labels, order = of_nodes[mesh.node_of], np.argsort(mesh.node_of, kind="stable")
            boundaries, errors = boundaries_of(of_nodes, mesh, speed)
        labels = _numbered(labels, order)

        task.detail = "ranking order parameters"
        choosing = order_parameters.alternate_points(labels, order)
        if marginals is None:
            ranked = order_parameters.of_table(points, labels, choosing)
        elif labels.any():
            ranked = order_parameters.of_states(points, marginals, labels, choosing)
        else:
            ranked = order_parameters.of_crossover(points, marginals, distances, choosing)
    return Phases(labels, values, names, boundaries, errors, ranked)


def _numbered(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The labels as 0, 1, … by their first appearance in the given order of the points."""
    names, first = np.unique(labels[order], return_index=True)
    return np.argsort(np.argsort(first))[np.searchsorted(names, labels)]
