"""The map, its loss curve and its loss landscape as matplotlib plots."""

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pl_qtsne.errors import InputError
from pl_qtsne.report import marks
from pl_qtsne.report.figures import new_axes, plain_text, shown_figure

if TYPE_CHECKING:
    from pl_qtsne.analysis.landscape import Landscape

_LEVELS = 16
_FEW_STEPS = 60
_PANEL_SIZE, _PANELS_IN_A_ROW = (5.5, 4.5), 3


def plot_map(
    embedding: np.ndarray,
    labels: Any = None,
    *,
    errors: np.ndarray | None = None,
    backdrop: np.ndarray | None = None,
    novelty: np.ndarray | None = None,
    path: Any = None,
    ax: Any = None,
) -> Any:
    """Draw (N, d) points with d of 1, 2 or 3 on `ax` or on new axes, and return the axes.

    Args:
        embedding: The points. A map of one dimension is drawn against the row number.
        labels: Classes, which get a legend, or numbers, which get a colour bar. Several labels, as
            a DataFrame, a dict or an (N, k) array, get a panel each. `ax` and the result are then
            lists of axes.
        errors: Half the length of each point's error bars, such as `model.embedding_std_`.
        backdrop: Other points, which are drawn in grey behind.
        novelty: The points' scores from `model.novelty`. Those above 0.99 get a ring.
        path: True joins the points in their order, and a list of positions joins those. The name
            of a label joins them in its order, with a line for each value of a second parameter.

    Examples:
        >>> from pl_qtsne.report import plot_map
        >>> points = [[0, 0], [1, 0], [5, 5]]
        >>> ax = plot_map(points, labels=["a", "a", "b"])
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['a', 'b']
        >>> left, right = plot_map(points, {"h": [0.2, 0.1, 0.3], "J": [1, 1, 2]}, path="h")
    """
    points = np.asarray(embedding)
    n_points, n_dimensions = points.shape
    labels = marks.checked_labels(labels, n_points)
    places, rows = marks.with_row_numbers(points), marks.path_rows(path, labels, n_points)
    ringed, panels = places[marks.strangers(novelty, n_points)], labels or [None]
    if ax is None:
        size = None if len(panels) == 1 else panels_size(len(panels))
        ax = map_axes(shown_figure(size), len(panels), n_dimensions)
    if len(axes := list(np.ravel(ax))) != len(panels):
        raise InputError(f"ax must be {len(panels)} axes, one for each label, but is {len(axes)}.")
    for panel, own in zip(axes, panels, strict=True):
        if backdrop is not None:
            behind = marks.with_row_numbers(np.asarray(backdrop))
            panel.scatter(*behind.T, color="0.88", s=_dot_size(behind), linewidths=0)
        if errors is not None:
            bars = marks.error_bars(points, np.asarray(errors))
            panel.plot(*bars.T, color="0.6", linewidth=0.5, zorder=0.9)
        if len(rows):
            line = np.where(rows[:, None] < 0, np.nan, places[rows])
            panel.plot(*line.T, color="0.35", linewidth=0.8, zorder=0.95)
        _draw_points(panel, places, own, ringed)
        names = zip("xyz", marks.axis_names(n_dimensions), strict=False)
        panel.set(**{f"{axis}label": name for axis, name in names})
        if n_dimensions == 2:
            panel.set_aspect("equal", adjustable="datalim")
    return axes[0] if len(axes) == 1 else axes


def map_axes(figure: Figure, n_panels: int, n_dimensions: int) -> list[Any]:
    """New axes for each panel of a map, in rows of up to three."""
    grid, projection = _grid(n_panels), projection_for(n_dimensions)
    return [figure.add_subplot(*grid, k + 1, projection=projection) for k in range(n_panels)]


def panels_size(n_panels: int) -> tuple[float, float]:
    """The size in inches of a figure with several panels."""
    n_rows, n_columns = _grid(n_panels)
    return _PANEL_SIZE[0] * n_columns, _PANEL_SIZE[1] * n_rows


def projection_for(n_dimensions: int) -> str | None:
    """The kind of axes that a map needs."""
    return "3d" if n_dimensions == 3 else None


def _grid(n_panels: int) -> tuple[int, int]:
    n_rows = -(-n_panels // _PANELS_IN_A_ROW)
    return n_rows, -(-n_panels // n_rows)


def _dot_size(points: np.ndarray) -> float:
    return float(np.clip(12000 / len(points), 2, 24))


def _draw_points(ax: Any, places: np.ndarray, labels: pd.Series | None, ringed: np.ndarray) -> None:
    """The dots, the rings round the `ringed` places, and the legend or the colour bar."""
    style: dict[str, Any] = {"s": _dot_size(places), "linewidths": 0}
    handles, names = [], []
    if labels is None:
        ax.scatter(*places.T, **style)
    elif marks.is_continuous(labels):
        colours = mpl.colormaps["viridis"].with_extremes(bad=marks.GREY)
        values = labels.to_numpy(dtype=float)
        dots = ax.scatter(*places.T, c=values, cmap=colours, plotnonfinite=True, **style)
        ax.figure.colorbar(dots, ax=ax, label=plain_text(labels.name))
    else:
        for name, members, colour in marks.classes_of(labels):
            handles.append(ax.scatter(*places[members].T, color=colour, **style))
            names.append(plain_text(name))
    where: dict[str, Any] = {"loc": "best"}
    if labels is not None and handles:
        corner = 1.02 if places.shape[1] == 2 else 1.12, 1
        where = {"loc": "upper left", "bbox_to_anchor": corner, "frameon": False}
        where |= {"title": plain_text(labels.name), "markerscale": np.sqrt(36 / style["s"])}
    if len(ringed):
        ring: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "none", "mec": "black", "mew": 0.8}
        ax.plot(*ringed.T, markersize=4 + np.sqrt(style["s"]), **ring)
        handles.append(mpl.lines.Line2D([], [], markersize=8 / where.get("markerscale", 1), **ring))
        names.append(f"novelty > {marks.threshold()}")
    if handles:
        ax.legend(handles, names, **where)


def plot_loss(history: Any, *, n_warm_steps: int = 0, ax: Any = None) -> Any:
    """Draw `model.history_`, the KL divergence before each step, and return the axes.

    Args:
        n_warm_steps: How many of the first steps ran on the simulator, and not on the device.

    Examples:
        >>> from pl_qtsne.report import plot_loss
        >>> plot_loss([1.5, 0.9, 0.7]).get_ylabel()
        'KL divergence'
    """
    ax = ax or new_axes()
    steps, style = np.arange(len(history)), ".-" if len(history) <= _FEW_STEPS else "-"
    if n_warm_steps:
        warm, tuned = np.split(np.c_[steps, history], [n_warm_steps])
        ax.plot(*warm.T, style, label=f"{len(warm):,} on the simulator")
        ax.plot(*tuned.T, ".-", color="tab:red", label=f"{len(tuned):,} on the device")
        ax.legend(title="steps", loc="upper right")
    else:
        ax.plot(steps, history, style)
    ax.set(xlabel="training step", ylabel="KL divergence")
    ax.set_ylim(0, 1.05 * max(history, default=0) or 1)
    ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True, min_n_ticks=1))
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
