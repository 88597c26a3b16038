"""report.html: one file about a fit, which needs no network."""

import base64
import os
import platform
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pl_qtsne.errors import InputError
from pl_qtsne.report import circuit_plot, marks
from pl_qtsne.report.chip_plot import layout_figure
from pl_qtsne.report.figures import file_figure, rendered
from pl_qtsne.report.interactive import interactive_map
from pl_qtsne.report.map_plot import plot_loss
from pl_qtsne.report.seriation_plots import draw_before_and_after
from pl_qtsne.storage import atomic_write

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE

_PACKAGES = (
    *("pl-qtsne", "pennylane", "torch", "numpy", "scipy", "numba", "scikit-learn", "pandas"),
    *("qiskit", "qiskit-aer", "qiskit-ibm-runtime", "pennylane-qiskit"),
)
_MOST_READOUTS = 12


def write_report(
    path: str | os.PathLike[str],
    model: "QuantumTSNE",
    X: Any = None,
    labels: Any = None,
    *,
    distances: Any = None,
    title: str = "Quantum t-SNE map",
    point_names: Any = None,
    command: str | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write a page about a fitted model. No circuit runs on the model's device.

    Args:
        X: The training data, with `distances` if the fit had them. Only trustworthiness needs it.
        labels: A class or a number for each training point.
        point_names: What hovering calls each point. By default its row, counted from 1.
        command: What repeats the run, in a shell.
        notes: Sentences about the input, such as those of `read_data`.

    Examples:
        >>> from pl_qtsne import QuantumTSNE, datasets
        >>> from pl_qtsne.report import write_report
        >>> features, species = datasets.load("iris")
        >>> model = QuantumTSNE(n_layers=1, max_iter=3, random_state=0, verbose=False).fit(features)
        >>> write_report("report.html", model, features, species, title="Iris")
    """
    points, errors = model.embedding_, model.embedding_std_
    names = np.arange(1, len(points) + 1) if point_names is None else np.asarray(point_names)
    for what, given in (("X", X), ("point_names", names)):
        if given is not None and len(given) != len(points):
            raise InputError(
                f"{what} must be those of the {len(points):,} training points, but there are "
                f"{len(given):,}."
            )
    loss = file_figure((7.5, 3.2))
    plot_loss(model.history_, ax=loss.add_subplot())
    layout = layout_figure(model)
    page = _template().render(
        title=title,
        model=model,
        map=interactive_map(points, marks.checked_labels(labels, len(points)), errors, names),
        has_errors=errors is not None,
        most_error_bars=marks.MAX_ERROR_BARS,
        has_data=X is not None,
        trust=None if X is None else model.trustworthiness(X, distances=distances),
        loss=_address(loss),
        circuit=_circuit(model),
        is_reordered=(np.diff(model.wire_order_) != 1).any(),
        information=_information(model),
        layout=layout and _address(layout),
        is_paid=model.module_.device_spec.context.provider.is_paid,
        command=command,
        notes=notes,
        settings=_settings(model),
        versions=_versions(),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _template() -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("pl_qtsne.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["grouped"] = "{:,}".format
    return pages.get_template("page.html")


def _address(figure: Figure) -> str:
    """The figure as a PNG data URL."""
    return f"data:image/png;base64,{base64.b64encode(rendered(figure)).decode()}"


def _circuit(model: "QuantumTSNE") -> dict[str, Any]:
    tape, width = circuit_plot.circuit_of(model), model.module_.n_qubits
    figure = file_figure((11, 0.6 + 0.36 * min(width, 16)))
    circuit_plot.plot_circuit(model, ax=figure.add_subplot())
    readouts = [repr(measurement.obs) for measurement in tape.measurements]
    return {
        "picture": _address(figure),
        "gates": Counter(gate.name for gate in tape.operations).most_common(),
        "readouts": readouts[:_MOST_READOUTS],
        "mixes": hasattr(model.module_, "inputs") and model.module_.inputs.mixes,
        "n_readouts": len(readouts),
    }


def _information(model: "QuantumTSNE") -> str | None:
    if (similarity := model.similarity_) is None:
        return None
    figure, names = file_figure((11, 5)), getattr(model, "feature_names_in_", None)
    draw_before_and_after(similarity, model.wire_order_, names, "mutual information", figure)
    return _address(figure)


def _settings(model: "QuantumTSNE") -> list[tuple[str, str, bool]]:
    """Each keyword, its value, and whether that differs from the default."""
    defaults, settings = type(model)().get_params(deep=False), model.get_params(deep=False)
    if model.seed_ is not None:
        settings["random_state"] = model.seed_
    shown = {name: _described(value) for name, value in settings.items()}
    return [(name, text, text != _described(defaults[name])) for name, text in shown.items()]


def _described(value: Any) -> str:
    """A setting as Python. An object gets only its name, since its repr could hold a token."""
    if isinstance(value, np.generic | np.ndarray | pd.Index):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_described, value))}]"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, str | int | float) or hasattr(value, "pauli_rep"):
        return repr(value)
    return getattr(value, "__name__", None) or f"<{getattr(value, 'name', type(value).__name__)}>"


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        for installed in metadata.distributions(name=package):
            versions.setdefault(package, installed.version)
    return versions
