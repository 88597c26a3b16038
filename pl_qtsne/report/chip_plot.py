"""Plotting a circuit's layout on a chip's coupling map."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from pl_qtsne.errors import InputError
from pl_qtsne.report.circuit_plot import wire_names
from pl_qtsne.report.figures import file_figure, new_axes, plain_text

if TYPE_CHECKING:
    from pl_qtsne.backends.compile.chip import Chip
    from pl_qtsne.estimator import QuantumTSNE

FIGURE_SIZE = (9, 6.5)
_CHOSEN, _COPY, _DEAD = "#ff9d00", "#b5e3b0", "#d62728"
_MAX_NAMED_WIRES = 24


def plot_layout(
    device: Any,
    n_wires: int | None = None,
    labels: Sequence[Any] | None = None,
    *,
    qubits: Sequence[int] | None = None,
    copies: Sequence[Sequence[int]] = (),
    ax: Any = None,
) -> Any:
    """Draw the chip, coloured by its errors, with the wires on their qubits. Returns the axes.

    Args:
        device: A `qtsne.qiskit` device, such as `model.qnode_.device`, or a config's name or path.
        n_wires: The circuit's width. By default the number of labels, or of the device's wires.
        labels: A name for each wire.
        qubits: The layout to draw, such as `model.layout_`. By default the device's own.
        copies: The chains of a packed circuit, such as `device.layouts(n_wires)`, drawn paler.

    Examples:
        >>> from pl_qtsne.report import plot_layout
        >>> plot_layout("fake_fez", qubits=[0, 1, 2]).get_title()
        '3 wires on fake_fez'
    """
    from pl_qtsne.plugins.qiskit_device import QiskitDevice  # Qiskit is slow to import

    device = getattr(device, "device", device)
    if not isinstance(device, QiskitDevice):
        device = QiskitDevice(hardware_config=device, seed=None)
    width = len(labels) if n_wires is None and labels is not None else n_wires
    layout = device.layout(width) if qubits is None else list(qubits)
    chip = device.pipeline.transpiler.chip
    if not chip.errors:
        raise InputError(f"device must have a chip to draw, but {chip.name} has no couplers.")
    if not layout or not set(layout).union(*copies) <= set(chip.graph):
        raise InputError(f"qubits must be qubits of {chip.name}, but they are {layout}.")
    if labels is not None and len(labels) != len(layout):
        raise InputError(f"labels must name {len(layout)} wires, but there are {len(labels)}.")
    ax = ax or new_axes(FIGURE_SIZE)
    places = _places(chip, device.pub_runner.backend)
    _draw_chip(ax, chip, places)
    for chain in copies:
        _draw_chain(ax, chip, places, chain, _COPY)
    _draw_chain(ax, chip, places, layout, _CHOSEN)
    _draw_legend(ax, layout, labels, len(copies))
    packed = f", in {len(copies)} copies" * (len(copies) > 1)
    ax.set_title(f"{len(layout)} wires on {plain_text(chip.name)}{packed}")
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    return ax


def layout_figure(model: "QuantumTSNE") -> Figure | None:
    """A figure of the model's layout, or None if its device has no coupling map."""
    spec, qubits = model.module_.device_spec, model.layout_
    if qubits is None or not spec.capabilities.is_chip:
        return None
    runner = spec.runner(len(qubits))
    device = runner.device
    if device.pub_runner.backend.coupling_map is None:
        return None
    figure, labels = file_figure(FIGURE_SIZE), wire_names(model, len(qubits))
    copies = runner.copies(len(qubits))
    plot_layout(device, labels=labels, qubits=qubits, copies=copies, ax=figure.add_subplot())
    return figure


def _places(chip: "Chip", backend: Any) -> dict[int, np.ndarray]:
    """The (x, y) of each qubit: IBM's coordinates if the backend has them, else a graph layout."""
    described = backend.configuration() if hasattr(backend, "configuration") else None
    coordinates = getattr(described, "coords", None) or []
    if len(coordinates) > max(chip.graph):
        return {qubit: np.array(coordinates[qubit]) * [1, -1] for qubit in chip.graph}
    import networkx as nx  # slow to import

    return nx.kamada_kawai_layout(chip.graph)


def _draw_chip(ax: Any, chip: "Chip", places: dict[int, np.ndarray]) -> None:
    working = chip.working
    couplers = LineCollection([[places[a], places[b]] for a, b in working.edges], linewidths=3.5)
    couplers.set_array([error for *_, error in working.edges(data="error")])
    ax.add_collection(couplers)
    spots = np.array([places[qubit] for qubit in working])
    readout = [error for _, error in working.nodes(data="readout")]
    qubits = ax.scatter(*spots.T, c=readout, s=190, edgecolors="0.4", linewidths=0.5, zorder=3)
    for drawn, colours, name in ((couplers, "Greys", "two-qubit"), (qubits, "Blues", "readout")):
        errors = np.asarray(drawn.get_array()).clip(1e-5)
        light = mpl.colormaps[colours](np.linspace(0.15, 0.95 if drawn is couplers else 0.65, 64))
        drawn.set(array=errors, cmap=mpl.colors.ListedColormap(light), norm=mpl.colors.LogNorm())
        ax.figure.colorbar(drawn, ax=ax, label=f"{name} error", shrink=0.6, pad=0.01)
    for a, b in chip.graph.edges:
        if not working.has_edge(a, b):
            ax.plot(*np.transpose([places[a], places[b]]), ":", color=_DEAD, zorder=1)
    for qubit, place in places.items():
        if qubit not in working:
            ax.scatter(*place, s=190, color="white", edgecolors=_DEAD, linestyles=":", zorder=3)
        colour = "black" if qubit in working else _DEAD
        ax.text(*place, str(qubit), size=6, color=colour, ha="center", va="center", zorder=4)


def _draw_chain(
    ax: Any, chip: "Chip", places: dict[int, np.ndarray], chain: Sequence[int], colour: str
) -> None:
    links = [[places[a], places[b]] for a, b in pairwise(chain) if chip.working.has_edge(a, b)]
    ax.add_collection(LineCollection(links, linewidths=10, colors=colour, zorder=0.5))
    ax.scatter(*np.transpose([places[qubit] for qubit in chain]), s=400, color=colour, zorder=2)


def _draw_legend(ax: Any, layout: list[int], labels: Any, n_copies: int) -> None:
    names = [f"wire {k}" for k in range(len(layout))] if labels is None else labels
    entries = [f"{qubit}: {plain_text(name)}" for qubit, name in zip(layout, names, strict=True)]
    if len(entries) > _MAX_NAMED_WIRES:
        entries = [entries[0], entries[-1]]
    handles = [mpl.lines.Line2D([], [], marker="o", ls="", color=_CHOSEN, label=e) for e in entries]
    if n_copies > 1:
        others = f"the other {n_copies - 1} copies" if n_copies > 2 else "the other copy"
        handles.append(mpl.lines.Line2D([], [], marker="o", ls="", color=_COPY, label=others))
    handles.append(mpl.lines.Line2D([], [], ls=":", color=_DEAD, label="dead"))
    ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
