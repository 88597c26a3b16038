"""Phases, their boundaries and their order parameters. Each stage has a module."""

from typing import Any

import numpy as np

from pl_qtsne.analysis.phases import order_parameters
from pl_qtsne.analysis.phases.boundaries import boundaries_of
from pl_qtsne.analysis.phases.cuts import along_cuts, cuts_of, joined_across
from pl_qtsne.analysis.phases.distances import Distances, state_distances, table_distances
from pl_qtsne.analysis.phases.inputs import checked_data, checked_parameters
from pl_qtsne.analysis.phases.labels import labels_on_mesh, labels_without_mesh, near_miss
from pl_qtsne.analysis.phases.marginals import Marginals, marginals_of
from pl_qtsne.analysis.phases.mesh import Mesh, mesh_of
from pl_qtsne.analysis.phases.order_parameters import OrderParameter
from pl_qtsne.analysis.phases.outliers import outliers_of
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
        parameters: (N,) or (N, k) values at which the states were made, in any order. For a
            DataFrame of data, also the name of a column or a list of names.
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
    points, parameters = checked_data(data, parameters)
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
        distances = _distances(points, marginals, mesh, rng)

        task.detail = "finding the boundaries"
        notes, outliers = [], np.zeros(0, int)
        if mesh is None:
            labels, order = labels_without_mesh(distances, marginals, count), np.arange(n_points)
            boundaries = errors = np.zeros((0, len(names)))
            missed = None
        else:
            order = np.argsort(mesh.node_of, kind="stable")
            outliers, stand_ins = outliers_of(distances, mesh)
            kept, position = np.unique(stand_ins, return_inverse=True)
            if len(outliers) and (rest := mesh_of(mesh.parameters[mesh.node_of[kept]])):
                # An outlier also sets the scale of a column, the noise and the kind of distance.
                others = points.iloc[kept] if marginals is None else points[kept]
                found = _distances(others, marginals and marginals_of(others), rest, rng)
                mesh = rest
                notes.append(_outlier_note(outliers))
            else:
                found, outliers, position = distances, outliers[:0], np.arange(n_points)
            labels, boundaries, errors = _on_mesh(found, mesh, count)
            labels = labels[position]
            missed = None if count or labels.any() else near_miss(found, mesh)
        if not labels.any():
            notes.insert(0, "That is what n_phases asks for." if count else _why_one(missed, names))
        labels = _numbered(labels, order)

        task.detail = "ranking order parameters"
        choosing = order_parameters.alternate_points(labels, order)
        if marginals is None:
            ranked = order_parameters.of_table(points, labels, choosing)
        elif labels.any():
            ranked = order_parameters.of_states(points, marginals, labels, choosing)
        else:
            ranked = order_parameters.of_crossover(points, marginals, distances, choosing)
    return Phases(labels, values, names, boundaries, errors, ranked, outliers, tuple(notes))


def _distances(
    points: Any, marginals: Marginals | None, mesh: Mesh | None, rng: np.random.Generator
) -> Distances:
    mesh = mesh and along_cuts(mesh)
    if marginals is None:
        return table_distances(points.to_numpy(), mesh)
    return state_distances(points, marginals, mesh, rng)


def _on_mesh(
    distances: Distances, mesh: Mesh, count: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (N,) labels, the boundary points and their errors."""
    if cuts := cuts_of(mesh):
        labels, found = np.full(len(mesh.node_of), -1), []
        for rows, line in cuts:
            own, *boundaries = _on_mesh(distances.among(rows), line, None)
            labels[rows] = own + labels.max() + 1
            found.append(boundaries)
        labels = joined_across([rows for rows, _ in cuts], labels, distances)
        if count in (None, labels.max() + 1):
            places, errors = map(np.vstack, zip(*found, strict=True))
            return labels, places, errors
    of_nodes, speed = labels_on_mesh(distances, mesh, count)
    return of_nodes[mesh.node_of], *boundaries_of(of_nodes, mesh, speed)


def _why_one(missed: tuple[np.ndarray, bool] | None, names: tuple[str, ...]) -> str:
    if missed is None:
        return "No boundary stands out."
    place, is_noisy = missed
    where = ", ".join(f"{name} = {value:.3g}" for name, value in zip(names, place, strict=True))
    advice = "More shots, more points" if is_noisy else "A larger system"
    return (
        f"No boundary stands out, but a peak near {where} comes close. {advice} or a wider range "
        "would tell. n_phases=2 takes it as a boundary."
    )


def _outlier_note(rows: np.ndarray) -> str:
    listed = ", ".join(map(str, rows[:10])) + ", …" * (len(rows) > 10)
    return (
        f"Outliers, unlike all their neighbours and left out of the boundaries: "
        f"row{'s' * (len(rows) > 1)} {listed}, counting from 0."
    )


def _numbered(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The labels as 0, 1, … by their first appearance in the given order of the points."""
    names, first = np.unique(labels[order], return_index=True)
    return np.argsort(np.argsort(first))[np.searchsorted(names, labels)]
