"""A model's circuit as a matplotlib plot. PennyLane's own drawer cannot draw on given axes."""

from typing import TYPE_CHECKING, Any

from matplotlib.patches import FancyBboxPatch

from pl_qtsne.report.figures import new_axes, plain_text

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE

FIGURE_SIZE = (11, 4.5)
_MOST_WIRES, _MOST_COLUMNS = 16, 32
_COLOURS = {"X": "#fde3cf", "Y": "#d6e8f7", "Z": "#dff0d8"}
_DOTTED = {"CZ", "CCZ"}  # their target is drawn like a control


def circuit_of(model: "QuantumTSNE") -> Any:
    """The model's tape, without the gates that prepare a state. No device is asked."""
    import pennylane as qp  # slow to import, and not needed by the other plots
    import torch

    module = model.module_
    row = torch.zeros(module.n_features, dtype=torch.float64) if hasattr(module, "inputs") else None
    with torch.no_grad():
        return qp.tape.make_qscript(module.queue)(row)


def wire_names(model: "QuantumTSNE", n_wires: int) -> list[Any] | None:
    """The column on each wire, if the columns have names and a wire each."""
    names = getattr(model, "feature_names_in_", [])
    mixes = getattr(getattr(model.module_, "inputs", None), "mixes", True)
    return None if mixes or len(names) != n_wires else [names[k] for k in model.wire_order_]


def plot_circuit(model: "QuantumTSNE", *, ax: Any = None) -> Any:
    """Draw a fitted model's gates, up to 16 wires and 32 columns of them, and return the axes.

    Examples:
        >>> from pl_qtsne import QuantumTSNE, datasets
        >>> from pl_qtsne.report import plot_circuit
        >>> features, species = datasets.load("iris")
        >>> model = QuantumTSNE(n_layers=1, max_iter=3, random_state=0, verbose=False).fit(features)
        >>> len(plot_circuit(model).get_yticks())  # one for each wire
        4
    """
    ax = ax or new_axes(FIGURE_SIZE)
    tape, width = circuit_of(model), model.module_.n_qubits
    placed = _in_columns(tape.operations, width)
    n_wires, depth = min(width, _MOST_WIRES), 1 + max((column for column, _ in placed), default=0)
    n_columns = min(depth, _MOST_COLUMNS)
    box = ax.get_window_extent()
    unit = min(box.width / (n_columns + 2), box.height / n_wires) * 72 / ax.figure.dpi
    size = min(9, 0.3 * unit)
    ax.hlines(range(n_wires), -1, n_columns, color="0.55", linewidth=0.8, zorder=0)
    for column, gate in placed:
        if column < n_columns and min(gate.wires) < n_wires:
            _draw_gate(ax, gate, column, n_wires, size)
    for artist in (*ax.texts, *ax.patches, *ax.lines):  # they lie within, and measuring is slow
        artist.set_in_layout(False)
    read = {wire for measurement in tape.measurements for wire in measurement.wires}
    for wire in range(n_wires):
        end = "…" if depth > n_columns else "⟨·⟩" * (wire in read)
        ax.text(n_columns + 0.15, wire, end, va="center", size=size + 2)
    names = wire_names(model, width) or [f"wire {wire}" for wire in range(width)]
    ax.set_yticks(range(n_wires), [plain_text(name, 24) for name in names[:n_wires]], size=9)
    ax.set(xlim=(-1, n_columns + 1), ylim=(n_wires - 0.4, -0.6), xticks=[], aspect="equal")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    parts = ((n_columns, depth, "columns of gates"), (n_wires, width, "wires"))
    if cut := [f"{shown} of {total} {what}" for shown, total, what in parts if shown < total]:
        ax.set_xlabel(f"The first {' and '.join(cut)}", size=9)
    return ax


def _in_columns(gates: list[Any], width: int) -> list[tuple[int, Any]]:
    """Each gate in the first column where it covers no other."""
    free, placed = [0] * width, []
    for gate in (gate for gate in gates if gate.wires):
        span = slice(min(gate.wires), max(gate.wires) + 1)
        column = max(free[span])
        free[span] = [column + 1] * len(free[span])
        placed.append((column, gate))
    return placed


def _draw_gate(ax: Any, gate: Any, column: int, n_wires: int, size: float) -> None:
    ends = min(gate.wires), min(max(gate.wires), n_wires - 0.5)
    if len(gate.wires) > 1:
        ax.plot([column, column], ends, color="0.15", linewidth=1.1, zorder=1)
    dotted = gate.wires if gate.name in _DOTTED else getattr(gate, "control_wires", [])
    label = gate.label().removeprefix("Ising")
    for wire in (wire for wire in gate.wires if wire < n_wires):
        if wire in dotted:
            ax.plot(column, wire, "o", color="0.15", markersize=0.6 * size)
            continue
        colour = _COLOURS.get(label[-1:], "0.93")
        corner, style = (column - 0.3, wire - 0.24), "round,pad=0.08"
        ax.add_artist(
            FancyBboxPatch(corner, 0.6, 0.48, style, fc=colour, ec="0.3", lw=0.6, zorder=2)
        )
        fitting = size * min(1, 3 / len(label))
        ax.text(column, wire, plain_text(label), ha="center", va="center_baseline", size=fitting)
