"""The map as a matplotlib plot."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from pl_qtsne.storage import atomic_write

FORMATS = ("png", "pdf", "svg")
_MAX_CLASSES = 20
_MAX_WHOLE_NUMBER_CLASSES = 12
_MAX_LABEL_LENGTH = 40
_GREY = "0.75"


def plot_map(
    embedding: np.ndarray, labels: Any = None, *, backdrop: np.ndarray | None = None, ax: Any = None
) -> Any:
    """Draw a map of 1, 2 or 3 dimensions on `ax` or on new axes, and return the axes.

    `labels` are classes, which get a legend, or numbers, which get a colour bar. `backdrop` is
    drawn in grey behind the points. A map of one dimension is drawn against the row number.
    """
    points = np.asarray(embedding)
    n_dimensions = points.shape[1]
    ax = ax or new_axes(n_dimensions)
    style: dict[str, Any] = {"s": _dot_size(points), "linewidths": 0}
    if backdrop is not None:
        behind = _coordinates(backdrop)
        ax.scatter(*behind, color="0.88", s=_dot_size(backdrop), linewidths=0)
    coordinates = _coordinates(points)
    if labels is None:
        ax.scatter(*coordinates, **style)
    elif _is_continuous(labels := pd.Series(labels)):
        colours = mpl.colormaps["viridis"].with_extremes(bad=_GREY)
        values = labels.to_numpy(dtype=float)
        dots = ax.scatter(*coordinates, c=values, cmap=colours, plotnonfinite=True, **style)
        ax.figure.colorbar(dots, ax=ax, label=plain_text(labels.name))
    else:
        _draw_classes(ax, coordinates, labels, style)
    ax.set(xlabel="x", ylabel="row" if n_dimensions == 1 else "y")
    if n_dimensions == 2:
        ax.set_aspect("equal", adjustable="datalim")
    if n_dimensions == 3:
        ax.set_zlabel("z")
    return ax


def new_axes(n_dimensions: int = 2) -> Any:
    """Axes in a figure that pyplot will show."""
    import matplotlib.pyplot as plt  # only here, since it opens windows

    return plt.figure(layout="constrained").add_subplot(projection=projection_for(n_dimensions))


def save_figure(figure: Any, path: Path) -> None:
    """Write a PDF or an SVG file if the name says so, and a PNG file otherwise."""
    suffix = path.suffix[1:].lower()
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix if suffix in FORMATS else "png", bbox_inches="tight")


def projection_for(n_dimensions: int) -> str | None:
    """The kind of axes that a map needs."""
    return "3d" if n_dimensions == 3 else None


def plain_text(label: object) -> str:
    """A label that matplotlib prints as it is, short enough to leave room for the map."""
    text = "" if label is None else f"{label:.12g}" if isinstance(label, float) else str(label)
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    return text.replace("$", r"\$")


def _dot_size(points: np.ndarray) -> float:
    return float(np.clip(12000 / len(points), 2, 24))


def _coordinates(points: np.ndarray) -> np.ndarray:
    return (
        np.vstack([points.T, np.arange(1, len(points) + 1)]) if points.shape[1] == 1 else points.T
    )


def _is_continuous(labels: pd.Series) -> bool:
    if not pd.api.types.is_any_real_numeric_dtype(labels):
        return False
    return labels.nunique() > _MAX_WHOLE_NUMBER_CLASSES or bool((labels.dropna() % 1 != 0).any())


def _draw_classes(ax: Any, coordinates: np.ndarray, labels: pd.Series, style: Any) -> None:
    commonest = labels.value_counts().index[:_MAX_CLASSES]
    classes = sorted(commonest, key=lambda name: (isinstance(name, str), name))
    paired = mpl.colormaps["tab20"](range(20))
    groups = [
        (plain_text(name), labels.isin([name]), colour)
        for name, colour in zip(classes, [*paired[::2], *paired[1::2]], strict=False)
    ]
    groups.append(("(other)", ~labels.isin(classes) & labels.notna(), _GREY))
    groups.append(("(missing)", labels.isna(), "0.2"))
    drawn = {
        ax.scatter(*coordinates[:, members.to_numpy()], color=colour, **style): name
        for name, members, colour in groups
        if members.any()
    }
    ax.legend(
        list(drawn),
        list(drawn.values()),
        title=plain_text(labels.name),
        loc="upper left",
        bbox_to_anchor=(1.02 if len(coordinates) == 2 else 1.12, 1),
        frameon=False,
        markerscale=np.sqrt(36 / style["s"]),
    )
