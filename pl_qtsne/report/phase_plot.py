"""The phase diagram, with its boundaries and their uncertainty, beside the map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pl_qtsne.errors import InputError
from pl_qtsne.report import marks
from pl_qtsne.report.figures import plain_text, shown_figure
from pl_qtsne.report.map_plot import panels_size, plot_map

if TYPE_CHECKING:
    from pl_qtsne.analysis.phases import Phases


def plot_phases(phases: "Phases", embedding: Any = None, *, figure: Figure | None = None) -> Any:
    """Draw the result of `find_phases`, and return the list of axes.

    Two parameters give a plane with the boundary points. One parameter, or the row number where
    there is none, gives each phase's best order parameter against it, with the boundaries as bands.

    Args:
        embedding: The (N, d) map of the same points, which is drawn beside in the same colours.
        figure: An empty figure to draw in, instead of a new one.

    Examples:
        >>> from pl_qtsne import datasets, find_phases
        >>> from pl_qtsne.report import plot_phases
        >>> [ax] = plot_phases(find_phases(*datasets.ising_chain(6)))
        >>> ax.get_xlabel()
        'field'
    """
    n_points, n_panels = len(phases.labels), 1 + (embedding is not None)
    shape = np.shape(embedding)
    if embedding is not None and shape not in [(n_points, d) for d in (1, 2, 3)]:
        raise InputError(
            f"embedding must have shape ({n_points}, 1 to 3), like the map of these points, but "
            f"it has {shape}."
        )
    figure = shown_figure(panels_size(n_panels)) if figure is None else figure
    names = pd.Series([f"phase {label}" for label in phases.labels])
    groups = marks.classes_of(names)
    axes = [figure.add_subplot(1, n_panels, 1)]
    columns = _drawn_parameters(phases)
    (_draw_plane if len(columns) == 2 else _draw_line)(axes[0], phases, columns, groups)
    axes[0].set_title("One phase" if phases.n_phases == 1 else f"{phases.n_phases} phases")
    axes[0].legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    if embedding is not None:
        beside = figure.add_subplot(1, 2, 2, projection="3d" if shape[1] == 3 else None)
        axes.append(plot_map(embedding, names, ax=beside))
        beside.set_title("Map")
    return axes


def _drawn_parameters(phases: "Phases") -> list[int]:
    """The first two parameters that vary."""
    if phases.parameters is None:
        return []
    return np.flatnonzero(np.ptp(phases.parameters, axis=0))[:2].tolist()


def _draw_plane(ax: Any, phases: Any, columns: list[int], groups: list[marks.LabelGroup]) -> None:
    for name, members, colour in groups:
        ax.scatter(*phases.parameters[members][:, columns].T, s=18, color=colour, label=name)
    if len(phases.boundaries):
        across, up = phases.boundary_errors[:, columns].T
        points = phases.boundaries[:, columns].T
        ax.errorbar(*points, up, across, "k.", ecolor="0.45", elinewidth=0.6, label="boundary")
    ax.set_xlabel(plain_text(phases.parameter_names[columns[0]]))
    ax.set_ylabel(plain_text(phases.parameter_names[columns[1]]))


def _draw_line(ax: Any, phases: Any, columns: list[int], groups: list[marks.LabelGroup]) -> None:
    x = phases.parameters[:, columns[0]] if columns else np.arange(1, len(phases.labels) + 1)
    # A strip along the bottom gives each point's phase.
    for name, members, colour in groups:
        height = np.full(members.sum(), 0.02)
        ax.scatter(
            x[members],
            height,
            30,
            colour,
            marker="s",
            label=name,
            transform=ax.get_xaxis_transform(),
        )
    ax.update_datalim(np.c_[x, x], updatey=False)
    best = {each.phase: each for each in reversed(phases.order_parameters)}
    for each in sorted(best.values(), key=lambda each: each.phase):
        colour = next(
            group.colour for group in groups if group.members[phases.labels == each.phase][0]
        )
        ax.plot(x, each.values, ".", color=colour, label=plain_text(each.name))
    if columns:
        found = zip(
            phases.boundaries.T[columns[0]], phases.boundary_errors.T[columns[0]], strict=True
        )
        for k, (place, error) in enumerate(found):
            ax.axvline(place, color="k", linewidth=1, label=None if k else "boundary")
            ax.axvspan(place - error, place + error, color="0.9", zorder=0)
    ax.autoscale()
    ax.margins(y=0.1)
    ax.set_xlabel(plain_text(phases.parameter_names[columns[0]]) if columns else "row")
    if best:
        ax.set_ylabel("order parameter")
    else:
        ax.set_yticks([])
