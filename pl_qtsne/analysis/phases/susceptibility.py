"""How fast the state changes with the parameters: the root of the fidelity susceptibility.

Every derivative is a weighted sum of states with weights w that add to 0, and the squared length of
such a sum is −wᵀDw / 2 for the squared distances D. So no coordinates are needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.spatial import KDTree

from pl_qtsne.analysis.phases.crossings import bridged, envelope
from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh, triangulation
from pl_qtsne.analysis.phases.scatter import scatter_of
from pl_qtsne.analysis.phases.watershed import Relief

_FLOOR_SIGMAS, _EXTRA_SIGMAS = 2.0, 0.25
_PRECISION = 0.003  # of a usual step: nodes that nearly coincide give no slope
_NEGLIGIBLE = 0.1  # of the mean speed
_PIXELS_PER_STEP, _MAX_PIXELS = 4, 64
_FIRST_BLUR = 0.5  # steps of the layout
_MIN_HEIGHT = 0.15  # of a triangle, over its longest side: a flatter one gives no slope


class Speed(NamedTuple):
    """The speed's `values` and standard `errors` at (places, d) `places` in the mesh's layout.

    `relief` is the same as a function on a graph, whose node for each mesh node is in `node_of`.
    On a plane, `along_axes` is the same for the speed along each axis alone.
    """

    places: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    relief: Relief
    node_of: np.ndarray
    along_axes: tuple[Relief, ...] = ()


def speeds(distances: Distances, mesh: Mesh) -> Iterator[Speed]:
    """The speed: first as sharp as the mesh allows, and with noise then ever smoother."""
    averages = mesh.averages
    gram = averages @ (averages @ distances.squares).T / -2
    variances = averages.power(2) @ distances.variances
    gram[np.diag_indices_from(gram)] -= distances.rank * variances
    crossings = np.zeros(gram.shape, bool)
    if distances.crossings is not None:
        crossings = averages @ (averages @ distances.crossings).T > 0.5
        if mesh.is_line:
            gram = bridged(gram, np.flatnonzero(crossings.diagonal(1)), mesh.positions[:, 0])
    total, along_one = scatter_of(gram, mesh, crossings, distances.is_table)
    gram[np.diag_indices_from(gram)] -= total
    first, second = mesh.edges.T
    steps = gram[first, first] + gram[second, second] - 2 * gram[first, second]
    variances += along_one + _PRECISION**2 * max(steps.mean(), 0)
    for speed in (_on_line if mesh.is_line else _on_plane)(gram, variances, mesh, crossings):
        least = _NEGLIGIBLE * speed.values.mean() + 1e-12
        yield speed._replace(relief=speed.relief._replace(upper=speed.relief.upper.clip(least)))
        if speed.errors.max() < least / 2:
            return


def _on_line(
    gram: np.ndarray, variances: np.ndarray, mesh: Mesh, crossings: np.ndarray
) -> Iterator[Speed]:
    """The slope at each edge, by least squares over ever more nodes on each side."""

    def lower_side(values: np.ndarray) -> np.ndarray:
        return np.minimum(np.r_[values[0], values], np.r_[values, values[-1]])

    size, x = 1, mesh.positions[:, 0]
    while size <= max(len(mesh) / 4, 1):
        offsets = np.arange(len(mesh)) - (mesh.edges[:, :1] + 0.5)
        kernel = np.where(np.abs(offsets) < size, np.cos(np.pi * offsets / (2 * size + 1)) ** 2, 0)
        centred = x - (kernel @ x / kernel.sum(axis=1))[:, None]
        slopes = csr_array(kernel * centred / (kernel * centred**2).sum(axis=1, keepdims=True))
        values, errors = _steepest([slopes], gram, variances)[0]
        values = envelope(values, np.flatnonzero(crossings.diagonal(1)), gram)
        lower, upper = _bounds(values, errors, len(mesh))
        # The largest of the independent errors, which are fewer the smoother the speed is.
        margins = (np.sqrt(2 * np.log(len(mesh) / size)) + _EXTRA_SIGMAS) * errors
        of_nodes = np.maximum(np.r_[margins[0], margins], np.r_[margins, margins[-1]])
        both = (margins, of_nodes) if size > 2 else None
        relief = Relief(mesh.edges, values, lower, lower_side(values), lower_side(upper), both)
        yield Speed(mesh.layout[mesh.edges].mean(axis=1), values, errors, relief, np.arange(len(x)))
        size += max(size // 2, 1)


def _on_plane(
    gram: np.ndarray, variances: np.ndarray, mesh: Mesh, crossings: np.ndarray
) -> Iterator[Speed]:
    """The slopes of the triangles between the nodes, blurred ever more on a fine grid."""
    spans = mesh.layout.max(axis=0)
    shape = (np.ceil(spans) * _PIXELS_PER_STEP).clip(max=_MAX_PIXELS).astype(int)
    pixels = (np.indices(shape).reshape(2, -1).T + np.array([0.5, 0.51])) * spans / shape
    is_inside, has_slope, slopes = _triangle_slopes(mesh, pixels, crossings)
    nearest_pixel = KDTree(pixels).query(mesh.layout)[1]
    is_used = is_inside | (KDTree(mesh.layout).query(pixels)[0] < 0.75)
    is_used[nearest_pixel] = True
    places, number = pixels[is_used], np.cumsum(is_used) - 1
    grid = np.arange(len(pixels)).reshape(shape)
    sides = [(grid[:-1], grid[1:]), (grid[:, :-1], grid[:, 1:])]
    edges = np.vstack([np.c_[first.ravel(), second.ravel()] for first, second in sides])
    edges = number[edges[is_used[edges].all(axis=1)]]

    def relief_of(values: np.ndarray, errors: np.ndarray) -> Relief:
        lower, upper = _bounds(values, errors, len(mesh))
        return Relief(edges, values[edges].max(axis=1), lower[edges].max(axis=1), values, upper)

    blur = max(_FIRST_BLUR, (spans / shape).max())
    while True:
        weights = _blurred(slopes, pixels, shape, has_slope, is_used, blur)
        found = _steepest(weights, gram, variances)
        relief, *along_axes = (relief_of(*each) for each in found)
        yield Speed(places, *found[0], relief, number[nearest_pixel], tuple(along_axes))
        if (blur := 1.5 * blur) > spans.max() / 8:
            return


def _triangle_slopes(
    mesh: Mesh, pixels: np.ndarray, crossings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[csr_array]]:
    """Which pixels lie in a triangle, which have a slope, and each axis's (pixels, M) weights.

    A triangle with one of the (M, M) level `crossings` between its corners gives no slope.
    """
    triangles = triangulation(mesh.layout)
    corners = mesh.layout[triangles.simplices]
    two = np.nan_to_num(triangles.transform[:, :2])  # the slopes of two barycentric coordinates
    slopes = np.concatenate([two, -two.sum(axis=1, keepdims=True)], axis=1)
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    flatness = longest * np.linalg.norm(slopes, axis=2).max(axis=1)
    slopes *= (np.ptp(corners, axis=1) / np.ptp(mesh.positions[triangles.simplices], axis=1))[
        :, None
    ]
    found = triangles.find_simplex(pixels)
    limit = max(1 / _MIN_HEIGHT, np.median(flatness))
    is_inside = (found >= 0) & (flatness[found] <= limit)
    is_crossed = crossings[triangles.simplices, np.roll(triangles.simplices, 1, axis=1)].any(axis=1)
    has_slope = is_inside & ~is_crossed[found]
    columns, starts = triangles.simplices[found].ravel(), 3 * np.arange(len(pixels) + 1)
    weights = np.where(has_slope[:, None, None], slopes[found], 0)
    shape = len(pixels), len(mesh)
    return (
        is_inside,
        has_slope,
        [csr_array((w.T.ravel(), columns, starts), shape) for w in weights.T],
    )


def _blurred(
    slopes: list[csr_array],
    pixels: np.ndarray,
    shape: np.ndarray,
    has_slope: np.ndarray,
    is_used: np.ndarray,
    blur: float,
) -> list[np.ndarray]:
    """The (used pixels, M) Gaussian averages of the `slopes` over the pixels that have one."""
    axes = pixels[:: shape[1], 0], pixels[: shape[1], 1]
    rows, columns = (np.exp(-(((x - x[:, None]) / blur) ** 2).clip(max=200) / 2) for x in axes)

    def convolved(images: np.ndarray) -> np.ndarray:
        halfway = (rows @ images.reshape(shape[0], -1)).reshape(*shape, -1)
        return (columns @ halfway).reshape(len(pixels), -1)[is_used]

    totals = convolved(has_slope.astype(float)).clip(1e-300)
    return [convolved(weights.toarray()) / totals for weights in slopes]


def _bounds(values: np.ndarray, errors: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds. A peak must stand out from the largest of n errors, √(2 log n)."""
    return values - (np.sqrt(2 * np.log(n_nodes)) + 0.7) * errors, values + _FLOOR_SIGMAS * errors


def _steepest(
    slopes: list[np.ndarray] | list[csr_array], gram: np.ndarray, variances: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The steepest slope at each place and its standard error, and then those along each axis."""

    def tensors(products: list[np.ndarray]) -> np.ndarray:
        return np.array([[(a * b).sum(axis=1) for a in slopes] for b in products]).T

    squares, directions = np.linalg.eigh(metric := tensors([weights @ gram for weights in slopes]))
    noise = tensors([weights @ diags_array(variances) for weights in slopes])
    along = np.einsum("pa,pab,pb->p", directions[..., -1], noise, directions[..., -1])
    found = [
        (squares[:, -1], along),
        *((metric[:, k, k], noise[:, k, k]) for k in range(len(slopes))),
    ]
    return [(np.sqrt(values.clip(0)), np.sqrt(errors.clip(0))) for values, errors in found]
