"""A seriation as a picture: the matrix before and after, the spectrum and the embedding."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pl_qtsne.report.figures import new_axes, plain_text, shown_figure
from pl_qtsne.seriation import Seriation, two_sum

FIGURE_SIZE = 11, 9.5
_MOST_NAMED = 40  # sites
_MOST_EIGENVALUES = 30
_FEW_SITES = 10
_ONE_SITE = 0.6  # of a unit vector's squared length
_LONGEST_NAME = 24
_CLOSEST_NAMES = 0.04  # of the embedding's extent


def plot_seriation(result: Seriation, *, figure: Figure | None = None) -> Figure:
    """Draw the four panels on `figure` or on a new one, and return the figure.

    Examples:
        >>> from pl_qtsne import seriate
        >>> from pl_qtsne.report import plot_seriation
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> plot_seriation(seriate(similarity=chain))
        <Figure size ... with 6 Axes>
    """
    figure = figure or shown_figure(FIGURE_SIZE)
    rows = figure.add_gridspec(2, height_ratios=(5, 4))
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    draw_before_and_after(result.similarity, result.order, result.names, "similarity", top)
    spectrum, embedding = bottom.subplots(1, 2)
    plot_spectrum(result, ax=spectrum)
    plot_sites(result, ax=embedding)
    if not result.supported:
        figure.suptitle("The data supports no order", color="C3")
    elif result.stability is not None:
        figure.suptitle(f"Stability {result.stability:.3f} over {result.n_redraws} redraws")
    return figure


def draw_before_and_after(
    similarity: np.ndarray, order: np.ndarray, names: Any, quantity: str, figure: Any
) -> None:
    """Fill a figure with a matrix as given and in `order`."""
    axes = figure.subplots(1, 2)
    for ax, word, shown in zip(axes, ("Before", "After"), (None, order), strict=True):
        plot_similarity(similarity, shown, names, ax=ax)
        ax.set_title(f"{word}: cost {two_sum(similarity, shown):.6g}")
    figure.colorbar(axes[1].images[0], ax=axes, label=quantity, shrink=0.75)


def plot_similarity(
    similarity: Any, order: Any = None, names: Sequence[Any] | None = None, *, ax: Any = None
) -> Any:
    """Draw an (n, n) matrix, such as `model.similarity_`, in `order`, and return the axes.

    Examples:
        >>> from pl_qtsne.report import plot_similarity
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> ax = plot_similarity(chain, order=[0, 2, 1], names=["a", "b", "c"])
        >>> [label.get_text() for label in ax.get_xticklabels()]
        ['a', 'c', 'b']
    """
    ax = ax or new_axes()
    order = np.arange(len(similarity)) if order is None else np.asarray(order)
    diagonal = np.eye(len(order), dtype=bool)
    matrix = np.where(diagonal, 0, np.asarray(similarity)[np.ix_(order, order)])
    # On a root scale, since information falls off fast and weak links would all look alike.
    scale = PowerNorm(0.5, vmin=0, vmax=matrix.max() or 1)
    colours = mpl.colormaps["viridis"].with_extremes(bad="0.85")
    ax.imshow(np.ma.array(matrix, mask=diagonal), cmap=colours, norm=scale)
    if len(order) > _MOST_NAMED:
        ax.set(xlabel="position", ylabel="position")
        return ax
    ticks = [plain_text(site if names is None else names[site], _LONGEST_NAME) for site in order]
    size, upright = min(9, 200 / len(order)), len("".join(ticks)) <= 30
    ax.set_xticks(range(len(order)), ticks, fontsize=size, rotation=0 if upright else 90)
    ax.set_yticks(range(len(order)), ticks, fontsize=size)
    return ax


def plot_spectrum(result: Seriation, *, ax: Any = None) -> Any:
    """Draw the Laplacian's lowest eigenvalues and their gap, and return the axes.

    Examples:
        >>> from pl_qtsne import seriate
        >>> from pl_qtsne.report import plot_spectrum
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> plot_spectrum(seriate(similarity=chain)).lines[0].get_ydata().round(6)
        array([0., 1., 3.])
    """
    ax = ax or new_axes()
    values = result.eigenvalues[:_MOST_EIGENVALUES]
    ax.plot(values, "o", markersize=5)
    if len(values) > 2:
        ax.axhspan(*values[1:3], color="C1", alpha=0.3, label=f"gap λ₂ − λ₁ = {result.gap:.4g}")
        ax.legend(loc="best", frameon=False)
    lowest = f", lowest {len(values)}" if len(values) < len(result.order) else ""
    ax.set(title=f"Spectrum of the Laplacian{lowest}", xlabel="k", ylabel="eigenvalue λₖ")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def plot_sites(result: Seriation, *, ax: Any = None) -> Any:
    """Draw the sites' spectral embedding and maximum spanning tree, and return the axes.

    Examples:
        >>> from pl_qtsne import seriate
        >>> from pl_qtsne.report import plot_sites
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> plot_sites(seriate(similarity=chain)).get_xlabel()
        'x₁ (Fiedler vector)'
    """
    ax = ax or new_axes()
    points, edges = result.embedding(2), result.sparse_graph()
    kind, fiedler = "Embedding", "x₁ (Fiedler vector)"
    if len(points) > _FEW_SITES and (points[:, 0] ** 2).max() > _ONE_SITE:
        # One weakly linked site has taken the Fiedler vector, and the rest would be a single dot.
        points, kind, fiedler = result.embedding(2, normalized=True), "Normalised embedding", "x₁"
    links = edges[result.similarity[tuple(edges.T)] > 0]
    ax.add_collection(LineCollection(list(points[links]), colors="0.75", linewidths=1, zorder=1))
    size = np.clip(3000 / len(points), 4, 50)
    dots = ax.scatter(*points.T, c=result.order.argsort(), cmap="plasma", s=size, zorder=2)
    ticks = MaxNLocator(integer=True, min_n_ticks=1)
    ax.figure.colorbar(dots, ax=ax, label="position in the order", ticks=ticks)
    ax.margins(0.15)
    ax.set(title=f"{kind} and strongest tree", xlabel=fiedler, ylabel="x₂")
    if len(points) <= _MOST_NAMED:
        _name_points(ax, points, [plain_text(name, _LONGEST_NAME) for name in result.names])
    return ax


def _name_points(ax: Any, points: np.ndarray, names: list[str]) -> None:
    """Name the sites from the outside in, leaving out names that would cover another."""
    scaled = points / np.ptp(points, axis=0).clip(1e-12)
    widths = _CLOSEST_NAMES * np.array([0.2 + 0.4 * len(name) for name in names])
    named: list[int] = []
    for site in np.argsort(-np.hypot(*scaled.T), kind="stable"):
        across, up = np.abs(scaled[named] - scaled[site]).T
        if not np.any((across < (widths[named] + widths[site]) / 2) & (up < _CLOSEST_NAMES)):
            named.append(site)
            place = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            ax.annotate(names[site], points[site], fontsize=7, **place)
