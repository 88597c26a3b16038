"""The work of the phases command."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import typer

import pl_qtsne
from pl_qtsne.analysis.phases import Phases, find_phases
from pl_qtsne.cli.folder import MODEL, REPORT, Folder
from pl_qtsne.errors import InputError
from pl_qtsne.io.dataset import Dataset
from pl_qtsne.io.embedding_csv import write_embedding
from pl_qtsne.report import marks, plot_phases, write_report
from pl_qtsne.report.figures import file_figure, save_figure
from pl_qtsne.report.map_plot import panels_size

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE

LABELS, BOUNDARIES, ORDER = "phases.csv", "boundaries.csv", "order_parameters.csv"
PICTURE = "phases.png"
FILES = (LABELS, BOUNDARIES, ORDER, PICTURE, MODEL, REPORT)


def require_commas(sources: list[str], parameters: list[str] | None) -> None:
    """`--parameters kappa h` makes h a second input, and no file has that name."""
    stray = [name for name in sources if name.isidentifier() and not Path(name).exists()]
    if parameters and stray and len(sources) > 1:
        names = ",".join(parameters + (stray[1:] if len(stray) == len(sources) else stray))
        raise InputError(f"There is no file {stray[-1]!r}. Use commas: --parameters {names}")


def parameters_of(data: Dataset, are_named: bool) -> pd.DataFrame | None:
    """The labels that --parameters has named, or else those that are numbers and not classes."""
    labels = marks.checked_labels(data.labels, len(data.features))
    chosen = labels if are_named else [own for own in labels if marks.is_continuous(own)]
    for own in chosen:
        if not pd.api.types.is_any_real_numeric_dtype(own):
            raise InputError(
                f"The parameter {own.name!r} must hold numbers. For text, use --label."
            )
    return pd.concat(chosen, axis=1) if chosen else None


def run(
    title: str,
    data: Dataset,
    parameters: pd.DataFrame | None,
    n_phases: int | None,
    with_map: bool,
    seed: int,
    out: Folder,
) -> None:
    """Find the phases, train a map of the same points, and write both."""
    if parameters is None:
        typer.echo("No parameters, so no boundaries. Name them with --parameters.")
    else:
        typer.echo(f"Parameters: {', '.join(map(str, parameters))}.")
    phases = find_phases(data.features, parameters, n_phases or "auto", random_state=seed)
    typer.echo(str(phases))
    model = _trained(data, seed) if with_map else None
    embedding = None if model is None else model.embedding_
    figure = file_figure(panels_size(1 if model is None else 2), dpi=300)
    plot_phases(phases, embedding, figure=figure)
    with out.writing():
        _write_tables(phases, data, embedding, out)
        save_figure(figure, out / PICTURE)
        if model is None:
            out.files.remove(out / MODEL)
            out.files.remove(out / REPORT)
            (out / REPORT).unlink(missing_ok=True)
        else:
            model.save(out / MODEL)
            write_report(out / REPORT, model, data, title=title, phases=phases)
    typer.echo(out.written())


def _trained(data: Dataset, seed: int) -> "QuantumTSNE | None":
    try:
        return pl_qtsne.QuantumTSNE(random_state=seed).fit(data.features)
    except InputError as error:
        warnings.warn(f"There is no map, and so no report. {error}", stacklevel=2)
        return None


def _write_tables(phases: Phases, data: Dataset, embedding: np.ndarray | None, out: Folder) -> None:
    column = pd.Series("", range(len(data.complete)), object, "phase")
    column[data.complete] = phases.labels.astype(str)
    given = [] if data.label_text is None else [data.label_text.reset_index(drop=True)]
    points = np.zeros((len(phases.labels), 0)) if embedding is None else embedding
    write_embedding(out / LABELS, points, data.complete, pd.concat([column, *given], axis=1))
    names = [*phases.parameter_names, *(f"{name}_error" for name in phases.parameter_names)]
    _write(
        out / BOUNDARIES, np.c_[phases.boundaries, phases.boundary_errors], names or ["parameter"]
    )
    rows = [(o.phase, o.name, o.score, o.observable) for o in phases.order_parameters]
    _write(out / ORDER, rows, ["phase", "name", "score", "observable"])


def _write(path: Path, rows: Any, names: list[str]) -> None:
    """A table whose text is as safe in a spreadsheet as that of embedding.csv."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    frame = pd.DataFrame(cells, columns=names, dtype=object)
    write_embedding(path, np.zeros((len(cells), 0)), np.ones(len(cells), bool), frame)
