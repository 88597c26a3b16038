"""The map, its loss curve and its loss landscape as matplotlib plots."""

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from pl_qtsne.report import marks
from pl_qtsne.report.figures import new_axes, plain_text

if TYPE_CHECKING:
    from pl_qtsne.analysis.landscape import Landscape

_LEVELS = 16
_FEW_STEPS = 60


def plot_map(
    embedding: np.ndarray,
    labels: Any = None,
    *,
    errors: np.ndarray | None = None,
    backdrop: np.ndarray | None = None,
    ax: Any = None,
) -> Any:
    """Draw (N, d) points with d of 1, 2 or 3 on `ax` or on new axes, and return the axes.

    Args:
        embedding: The points. A map of one dimension is drawn against the row number.
        labels: Classes, which get a legend, or numbers, which get a colour bar.
        errors: Half the length of each point's error bars, such as `model.embedding_std_`.
        backdrop: Other points, which are drawn in grey behind.

    Examples:
        >>> from pl_qtsne.report import plot_map
        >>> ax = plot_map([[0, 0], [1, 0], [5, 5]], labels=["a", "a", "b"])
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['a', 'b']
    """
    points = np.asarray(embedding)
    n_points, n_dimensions = points.shape
    labels = marks.checked_labels(labels, n_points)
    ax = ax or new_axes(projection=projection_for(n_dimensions))
    style: dict[str, Any] = {"s": _dot_size(points), "linewidths": 0}
    if backdrop is not None:
        behind = marks.with_row_numbers(np.asarray(backdrop))
        ax.scatter(*behind.T, color="0.88", s=_dot_size(behind), linewidths=0)
    if errors is not None:
        bars = marks.error_bars(points, np.asarray(errors))
        ax.plot(*bars.T, color="0.6", linewidth=0.5, zorder=0.9)
    coordinates = marks.with_row_numbers(points).T
    if labels is None:
        ax.scatter(*coordinates, **style)
    elif marks.is_continuous(labels):
        colours = mpl.colormaps["viridis"].with_extremes(bad=marks.GREY)
        values = labels.to_numpy(dtype=float)
        dots = ax.scatter(*coordinates, c=values, cmap=colours, plotnonfinite=True, **style)
        ax.figure.colorbar(dots, ax=ax, label=plain_text(labels.name))
    else:
        _draw_classes(ax, coordinates, labels, style)
    names = zip("xyz", marks.axis_names(n_dimensions), strict=False)
    ax.set(**{f"{axis}label": name for axis, name in names})
    if n_dimensions == 2:
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def projection_for(n_dimensions: int) -> str | None:
    """The kind of axes that a map needs."""
    return "3d" if n_dimensions == 3 else None


def _dot_size(points: np.ndarray) -> float:
    return float(np.clip(12000 / len(points), 2, 24))


def _draw_classes(ax: Any, coordinates: np.ndarray, labels: pd.Series, style: Any) -> None:
    groups = marks.classes_of(labels)
    ax.legend(
        [ax.scatter(*coordinates[:, g.members], color=g.colour, **style) for g in groups],
        [plain_text(group.name) for group in groups],
        title=plain_text(labels.name),
        loc="upper left",
        bbox_to_anchor=(1.02 if len(coordinates) == 2 else 1.12, 1),
        frameon=False,
        markerscale=np.sqrt(36 / style["s"]),
    )


def plot_loss(history: Any, *, ax: Any = None) -> Any:
    """Draw `model.history_`, the KL divergence before each step, and return the axes.

    Examples:
        >>> from pl_qtsne.report import plot_loss
        >>> plot_loss([1.5, 0.9, 0.7]).get_ylabel()
        'KL divergence'
    """
    ax = ax or new_axes()
    ax.plot(history, ".-" if len(history) <= _FEW_STEPS else "-")
    ax.set(xlabel="training step", ylabel="KL divergence")
    ax.set_ylim(0, 1.05 * max(history, default=0) or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(color="0.92")
    return ax


def plot_landscape(landscape: "Landscape", *, ax: Any = None) -> Any:
    """Draw `model.loss_landscape(data)` with the training path on it, and return the axes.

    Examples:
        >>> from pl_qtsne import QuantumTSNE, datasets
        >>> from pl_qtsne.report import plot_landscape
        >>> features, species = datasets.load("iris")
        >>> model = QuantumTSNE(n_layers=1, max_iter=3, random_state=0, verbose=False).fit(features)
        >>> ax = plot_landscape(model.loss_landscape(features))
        >>> ax.figure.savefig("landscape.png")
    """
    ax = ax or new_axes()
    x, y, kl, path, explained = landscape
    # Levels crowd towards the minimum, where the path spends most of its steps.
    levels = kl.min() + max(np.ptp(kl), 1e-9) * np.linspace(0, 1, _LEVELS) ** 2
    colours = ax.contourf(x, y, kl.clip(max=levels[-1]), levels, cmap="viridis_r")
    ax.contour(colours, colors="white", linewidths=0.3)
    ax.figure.colorbar(colours, ax=ax, label="KL divergence", format="%.2f")
    ax.plot(*path.T, ".-", color="tab:red", linewidth=1, markersize=3)
    for point, marker, name in ((path[0], "o", "start"), (path[-1], "*", "end")):
        ax.plot(*point, marker, color="white", mec="black", markersize=9, label=name)
    ax.legend(loc="best", fontsize="small")
    ax.set_xlabel(f"first direction ({explained[0]:.0%} of the variance)")
    ax.set_ylabel(f"second direction ({explained[1]:.0%})")
    return ax
