"""The map as a matplotlib plot."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from pl_qtsne.report import marks
from pl_qtsne.report.figures import new_axes, plain_text


def plot_map(
    embedding: np.ndarray,
    labels: Any = None,
    *,
    errors: np.ndarray | None = None,
    backdrop: np.ndarray | None = None,
    ax: Any = None,
) -> Any:
    """Draw a map of 1, 2 or 3 dimensions on `ax` or on new axes, and return the axes.

    Args:
        embedding: The points. A map of one dimension is drawn against the row number.
        labels: Classes, which get a legend, or numbers, which get a colour bar.
        errors: Half the length of each point's error bars, such as `model.embedding_std_`.
        backdrop: Other points, which are drawn in grey behind.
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
