"""The number of phases and each point's phase."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform

from pl_qtsne.analysis.phases.boundaries import peak_on_line
from pl_qtsne.analysis.phases.density import spacings
from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.jumps import with_small_steps_joined, with_smooth_changes_joined
from pl_qtsne.analysis.phases.marginals import Marginals
from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.spectrum import are_phases, has_order, orthogonal_groups
from pl_qtsne.analysis.phases.susceptibility import Speed, speeds
from pl_qtsne.analysis.phases.symmetry import with_branches_joined
from pl_qtsne.analysis.phases.watershed import Relief, basins
from pl_qtsne.errors import InputError

_MIN_NODES_IN_PLANE = 3  # of a phase
_MIN_PART = 0.15  # of a phase that is split
_PRECISE = 0.05  # the relative error of a peak's height
_NEARLY = 1.12  # the factor by which a near miss falls short
_JUMP = 0.3  # of the largest distance
_TABLE_PEAK = 1.8  # of the median speed
_FEW_BETWEEN = 0.25  # of the points, in the middle third of an order's range
_FLAT_TOP = 0.85  # of a ridge's speed


def _peak(higher: float, lower: float) -> float:
    """A small system's peak is lopsided: low on one side, and high on the other."""
    return min(higher / 1.15, np.sqrt(max(higher, 0) * max(lower, 0)) / 1.85)


def _sharp_peak(higher: float, lower: float) -> float:
    return higher / 3


def _gap(higher: float, lower: float) -> float:
    return higher / 1.2


def labels_on_mesh(distances: Distances, mesh: Mesh, count: int | None) -> tuple[np.ndarray, Speed]:
    """The (M,) phases of a mesh's nodes, and the speed that they were found from."""
    prominence = _sharp_peak if distances.only_rotations else _peak
    averages = mesh.averages
    between = averages @ (averages @ distances.squares).T
    squares = (between - between.diagonal() / 2 - between.diagonal()[:, None] / 2).clip(0)

    def segmented(speed: Speed, count: int | None) -> np.ndarray:
        sizes = np.bincount(speed.node_of, minlength=len(speed.relief.floors))
        least = 1 if mesh.is_line else _MIN_NODES_IN_PLANE
        # The narrower margins would let noise on the shoulder of a crossover pass as a peak.
        relief = speed.relief if distances.is_order else speed.relief._replace(margins=None)
        if distances.only_rotations:  # a rotation that merely slows down elsewhere is no transition
            relief = relief._replace(upper=relief.upper.clip(np.median(speed.values)))
        elif distances.is_table:  # columns may rise and fall, and only a narrow peak stands out
            is_high = relief.heights > _TABLE_PEAK * np.median(speed.values)
            relief = relief._replace(lower=relief.lower * is_high)
        labels = basins(relief, prominence, count, sizes / least)[speed.node_of]
        labels = _centred(labels, speed) if mesh.is_line else _tidied(labels, squares, mesh)
        labels = np.unique(labels, return_inverse=True)[1]
        if distances.are_independent and count is None:
            # With the noise left in, a step that is small by chance makes no jump beside it.
            noisy = between + distances.rank * distances.variances.mean()
            return with_smooth_changes_joined(labels, noisy, mesh)
        return labels

    found = [(segmented(speed, None), speed) for speed in speeds(distances, mesh)]
    # Noise can split a peak, so several count only if the next smoother speed has them too.
    found = [
        pair
        for pair, (smoother, _) in zip(found, [*found[1:], found[-1]], strict=True)
        if pair[0].max() <= max(smoother.max(), 1) or _is_precise(*pair, mesh)
    ]
    most = max(labels.max() for labels, _ in found)
    found = [pair for pair in found if pair[0].max() == most]
    labels, speed = next((pair for pair in found if _is_precise(*pair, mesh)), found[-1])
    of_points = with_small_steps_joined(labels[mesh.node_of], distances, mesh.neighbouring_points)
    labels[mesh.node_of] = of_points
    # On a short chain the state's other changes may hide the peak of the order's own speed.
    if not labels.any() and (order := distances.in_long_range_order()):
        own, own_speed = labels_on_mesh(order, mesh, None)
        if own.any() and count in (None, own.max() + 1):
            return own, own_speed
    if count is not None and count != labels.max() + 1:
        labels = segmented(speed, count)
        if count != labels.max() + 1:
            labels = _ward(squares, count)
    if distances.are_fidelities and not mesh.is_line and labels.any():
        labels = _with_flat_tops_grouped(labels, squares, mesh, speed)
    if count is None and distances.means is not None and not distances.only_rotations:
        is_rough = distances.crossings is not None  # the speed is interpolated across those
        for relief in speed.along_axes:
            labels = _split(labels, relief, speed, averages @ distances.means, is_rough)
    return labels, speed


def near_miss(distances: Distances, mesh: Mesh) -> tuple[np.ndarray, bool] | None:
    """The (k,) place of a peak on a line that is nearly a boundary, and whether it is noisy."""
    if not mesh.is_line or distances.only_rotations or distances.is_table:
        return None
    for speed in reversed(list(speeds(distances, mesh))[-3:]):
        exact = speed.relief._replace(margins=(0 * speed.errors, np.zeros(len(mesh))))
        labels = basins(exact, lambda higher, lower: _NEARLY * _peak(higher, lower))
        if labels.any():
            edge = int(np.flatnonzero(np.diff(labels))[0])
            place = mesh.parameters_at(np.array([[peak_on_line(speed, edge)]]))[0]
            return place, bool(distances.rank)
    return None


def labels_without_mesh(
    distances: Distances, marginals: Marginals | None, count: int | None
) -> np.ndarray:
    """The (N,) phases of points without parameters. Only states have `marginals`."""
    squares = distances.squares
    labels = np.zeros(len(squares), int)
    if squares.any():
        relief = spacings(squares, max(int(0.7 * np.sqrt(len(squares))), 3))
        if distances.only_rotations:  # however unevenly they are sampled, only a jump counts
            is_jump = squares[*relief.edges.T] > _JUMP**2 * squares.max()
            relief = relief._replace(lower=relief.lower * is_jump)
        labels = basins(relief, _sharp_peak if distances.only_rotations else _gap)
        if marginals and not distances.only_rotations:
            groups = orthogonal_groups(squares)
            if groups.max() >= max(labels.max(), 1) and are_phases(
                groups, squares, marginals.estimates.means
            ):
                labels = groups
            labels = with_small_steps_joined(labels, distances)
            labels = with_branches_joined(labels, marginals.words, marginals.estimates.means)
        if not labels.any() and (order := distances.in_long_range_order()):
            labels = _at_either_end(order.squares)
    return labels if count in (None, labels.max() + 1) else _ward(squares, count)


def _at_either_end(squares: np.ndarray) -> np.ndarray:
    """The (N,) half of a line that each point is on, or 0 unless the points shun its middle."""
    places = np.sqrt(squares[squares.max(axis=0).argmax()] / squares.max())
    first, middle, last = np.histogram(places, 3)[0] / len(places)
    return (places > 0.5) * int(middle < min(first, last, _FEW_BETWEEN))


def _split(
    labels: np.ndarray, relief: Relief, speed: Speed, means: np.ndarray, is_rough: bool
) -> np.ndarray:
    """Labels on a plane, split at ridges of the speed along one axis, which the other may hide.

    Each part needs its own order, among the (M, words) `means`. Nodes that are in no such part,
    and all if the speed `is_rough`, join the part with the nearest means.
    """
    of_places = labels[KDTree(speed.places[speed.node_of]).query(speed.places)[1]]
    inner = np.ptp(of_places[relief.edges], axis=1) == 0
    relief = relief._replace(
        edges=relief.edges[inner],
        heights=relief.heights[inner],
        lower=relief.lower[inner],
        upper=np.maximum(relief.upper, relief.floors.mean() / 10 + 1e-12),
    )
    masses = np.bincount(speed.node_of, minlength=len(of_places)) / _MIN_NODES_IN_PLANE
    parts = basins(relief, _peak, None, masses)[speed.node_of]
    found = labels.copy()
    for label in np.unique(labels):
        own = parts[inside := labels == label]
        centres = {
            name: means[inside][own == name].mean(axis=0)
            for name in np.unique(own)
            if max(_MIN_NODES_IN_PLANE, _MIN_PART * len(own)) <= np.sum(own == name) < len(own)
            and has_order(means[inside], own == name, percentile=50)
        }
        if len(centres) > 1:
            nearest = np.array([*centres])[KDTree([*centres.values()]).query(means[inside])[1]]
            is_known = np.isin(own, [*centres]) & (not is_rough)
            found[inside] = found.max() + 1 + np.where(is_known, own, nearest)
    return np.unique(found, return_inverse=True)[1]


def _is_precise(labels: np.ndarray, speed: Speed, mesh: Mesh) -> bool:
    """Whether the speed on the boundaries has so little noise that no more smoothing is needed."""
    is_crossing = np.ptp(labels[mesh.edges], axis=1) > 0
    places = is_crossing if mesh.is_line else speed.node_of[mesh.edges[is_crossing]]
    return bool(speed.errors[places].sum() <= _PRECISE * speed.values[places].sum())


def _centred(labels: np.ndarray, speed: Speed) -> np.ndarray:
    """Labels on a line, with each cut moved from the highest edge to the centre of its peak."""
    peaks = sorted(peak_on_line(speed, edge) for edge in np.flatnonzero(np.diff(labels)).tolist())
    return np.searchsorted(peaks, np.arange(len(labels)))


def _tidied(labels: np.ndarray, squares: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Labels on a plane, with each node on its own side of a jump that the blur has moved."""
    pairs = np.r_[mesh.edges, mesh.edges[:, ::-1]]
    nearest = np.full((len(mesh), labels.max() + 1), np.inf)
    steps = np.linalg.norm(np.diff(mesh.layout[pairs], axis=1), axis=(1, 2)) ** 2
    np.minimum.at(nearest, (pairs[:, 0], labels[pairs[:, 1]]), squares[*pairs.T] / steps.clip(1))
    own = nearest[np.arange(len(mesh)), labels]
    return np.where(own > 25 * nearest.min(axis=1), nearest.argmin(axis=1), labels)


def _with_flat_tops_grouped(
    labels: np.ndarray, squares: np.ndarray, mesh: Mesh, speed: Speed
) -> np.ndarray:
    """Labels on a plane, where nodes on a ridge's flat top follow their group in fidelity.

    The ridges of a small system are so wide that the speed says little of these nodes.
    """
    groups, count = orthogonal_groups(squares), labels.max() + 1
    if groups.max() + 1 != count:
        return labels
    shared = np.bincount(groups * count + labels, minlength=count**2).reshape(count, count)
    if len(set(names := shared.argmax(axis=1))) < count:
        return labels
    own = speed.values[speed.node_of]
    crossing = mesh.edges[np.ptp(labels[mesh.edges], axis=1) > 0]
    nearest = KDTree(mesh.layout[crossing].mean(axis=1)).query(mesh.layout)[1]
    return np.where(own >= _FLAT_TOP * own[crossing].max(axis=1)[nearest], names[groups], labels)


def _ward(squares: np.ndarray, count: int) -> np.ndarray:
    """The groups of least variance, for a number of phases that the data do not show."""
    tree = linkage(squareform(np.sqrt(squares), checks=False), "ward")
    if count > (n_distinct := 1 + np.count_nonzero(tree[:, 2])):
        raise InputError(
            f"n_phases is {count}, but these data hold only {n_distinct:,} that can be told apart: "
            "the others are repeats, or differ by no more than shot noise."
        )
    return cut_tree(tree, count)[:, 0]
