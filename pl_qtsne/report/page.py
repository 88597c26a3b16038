"""report.html: one file about a fit, which needs no network."""

import base64
import os
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pl_qtsne.errors import InputError
from pl_qtsne.io.dataset import Dataset
from pl_qtsne.report import circuit_plot, marks
from pl_qtsne.report.chip_plot import layout_figure
from pl_qtsne.report.figures import file_figure, rendered
from pl_qtsne.report.interactive import map_data, plotly_script
from pl_qtsne.report.map_plot import plot_loss
from pl_qtsne.report.script import python_script, shown_settings
from pl_qtsne.report.seriation_plots import draw_before_and_after
from pl_qtsne.storage import atomic_write

if TYPE_CHECKING:
    from pl_qtsne.analysis.phases import Phases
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
    path_along: Any = None,
    phases: "Phases | None" = None,
) -> None:
    """Write a page about a fitted model. No circuit runs on the model's device.

    Args:
        X: The training data, with `distances` if the fit had them. The figures of the map's quality
            need it. The whole result of `read_data` also gives the labels, the points' names, the
            notes and the script's input.
        labels: A class or a number for each training point, or several as in `plot_map`.
        point_names: What hovering calls each point. By default its index in X.
        command: What repeats the run, in a shell.
        notes: Sentences about the input.
        path_along: How to join the points, as `path` in `plot_map`.
        phases: The result of `find_phases` for the same points.

    Examples:
        >>> from pl_qtsne import QuantumTSNE, datasets
        >>> from pl_qtsne.report import write_report
        >>> features, species = datasets.load("iris")
        >>> model = QuantumTSNE(n_layers=1, max_iter=3, random_state=0, verbose=False).fit(features)
        >>> write_report("report.html", model, features, species, title="Iris")
    """
    from pl_qtsne.report.fit_summary import summary_of  # it imports torch, and the plots do not

    points, reading = model.embedding_, None
    if isinstance(X, Dataset):
        labels = X.labels if labels is None else labels
        point_names = X.point_names if point_names is None else point_names
        X, notes, reading = X.features, [*X.notes, *notes], X.arguments
    names = _point_names(point_names, X, len(points))
    found = None if phases is None else phases.labels
    for what, given in (("X", X), ("point_names", names), ("phases", found)):
        if given is not None and np.shape(given)[0] != len(points):
            raise InputError(
                f"{what} must be those of the {len(points):,} training points, but there are "
                f"{np.shape(given)[0]:,}."
            )
    labels = marks.checked_labels(labels, len(points))
    labels = labels if phases is None else _with_phases(labels, phases)
    rows, novelty = marks.path_rows(path_along, labels, len(points)), model.novelty_
    fit, layout = summary_of(model, X, distances), layout_figure(model)
    page = _template().render(
        title=title,
        model=model,
        fit=fit,
        map=map_data(points, labels, names, model.embedding_std_, novelty, rows, phases),
        phases=phases and _phases(phases),
        plotly=plotly_script(),
        n_strangers=None if novelty is None else len(marks.strangers(novelty, len(points))),
        threshold=marks.threshold(),
        most_error_bars=marks.MAX_ERROR_BARS,
        has_data=X is not None,
        loss=_loss(model.history_, fit.n_warm_steps or 0),
        circuit=_circuit(model),
        is_reordered=(np.diff(model.wire_order_) != 1).any(),
        information=_information(model),
        layout=layout and _address(layout),
        command=command,
        notes=notes,
        script=python_script(fit.keywords, reading, distances is not None),
        settings=shown_settings(fit.keywords, fit.resolved),
        versions=_versions(),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _point_names(given: Any, X: Any, n_points: int) -> pd.DataFrame:
    """A column for each line that names a point in its tooltip, headed by what the line says."""
    if given is None:
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_points)
        return pd.DataFrame({index.name or "index": index.to_flat_index()})
    return given if isinstance(given, pd.DataFrame) else pd.DataFrame({"": list(given)})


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


def _with_phases(labels: list[pd.Series], phases: "Phases") -> list[pd.Series]:
    """The phases, then the user's labels, then the parameters that are not among those."""
    found = pd.Series(phases.labels.tolist(), dtype=object, name="found phase")
    names = [own.name for own in labels]
    parameters = pd.DataFrame(phases.parameters, columns=list(phases.parameter_names))
    return [found, *labels, *(own for name, own in parameters.items() if name not in names)]


def _phases(phases: "Phases") -> dict[str, Any]:
    sizes = np.bincount(phases.labels)
    return {
        "count": phases.n_phases,
        "sentences": str(replace(phases, order_parameters=[])).splitlines(),
        "order_parameters": [
            (own, np.bincount(phases.labels, own.values) / sizes) for own in phases.order_parameters
        ],
    }


def _loss(history: np.ndarray, n_warm_steps: int) -> str:
    figure = file_figure((6.2, 2.8), layout=None)
    plot_loss(history, n_warm_steps=n_warm_steps, ax=figure.add_subplot())
    return _address(figure)


def _circuit(model: "QuantumTSNE") -> dict[str, Any]:
    tape, width = circuit_plot.circuit_of(model), model.module_.n_qubits
    figure = file_figure((10, 0.3 + 0.36 * min(width, 16)), layout=None)
    circuit_plot.plot_circuit(model, ax=figure.add_axes((0, 0, 1, 1)))
    readouts = [repr(measurement.obs) for measurement in tape.measurements]
    return {
        "picture": _address(figure),
        "gates": Counter(gate.name for gate in tape.operations).most_common(),
        "readouts": readouts[:_MOST_READOUTS],
        "n_entangling": sum(len(gate.wires) == 2 for gate in tape.operations),
        "mixes": hasattr(model.module_, "inputs") and model.module_.inputs.mixes,
        "n_readouts": len(readouts),
    }


def _information(model: "QuantumTSNE") -> str | None:
    if (similarity := model.similarity_) is None:
        return None
    figure, names = file_figure((11, 4), layout=None), getattr(model, "feature_names_in_", None)
    figure.subplots_adjust(left=0, right=1, wspace=0.55)  # room for the second matrix's names
    draw_before_and_after(similarity, model.wire_order_, names, "mutual information", figure)
    return _address(figure)


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        for installed in metadata.distributions(name=package):
            versions.setdefault(package, installed.version)
    return versions
