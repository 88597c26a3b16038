"""The work of each command. The estimator is imported only after the input has been read."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import typer

import pl_qtsne
from pl_qtsne.cli.folder import CSV, LANDSCAPE, LAYOUT, MODEL, PICTURE, REPORT, Folder
from pl_qtsne.io.dataset import Dataset, require_columns
from pl_qtsne.io.embedding_csv import write_embedding
from pl_qtsne.io.strings import key_of, listed
from pl_qtsne.report import marks, plot_landscape, plot_map, write_report
from pl_qtsne.report.chip_plot import layout_figure
from pl_qtsne.report.figures import FORMATS, SIZE, file_figure, plain_text, save_figure
from pl_qtsne.report.map_plot import map_axes, panels_size
from pl_qtsne.report.seriation_plots import FIGURE_SIZE, plot_seriation
from pl_qtsne.runs.ledger import Ledger
from pl_qtsne.runs.run import ROUNDING
from pl_qtsne.runs.usage import PricedUsage
from pl_qtsne.seriation import Seriation
from pl_qtsne.states import States

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE

_PRINT_DPI = 300


def embed(
    name: str,
    command: str,
    data: Dataset,
    paper: bool,
    settings: dict[str, Any],
    out: Folder,
    path: str | None = None,
) -> None:
    """Train a model, and write it, its map and its report. `command` lacks --out and --seed."""
    model, along = _model(paper, settings), _checked_path(path, data)
    model.fit(data.features)
    model.set_params(random_state=model.seed_)
    _describe(model, data.features)
    if layout := layout_figure(model):
        out.files.append(out / LAYOUT)
    out.remove_stale([LANDSCAPE, LAYOUT])
    with out.writing():
        model.save(out / MODEL)
        if layout:
            save_figure(layout, out / LAYOUT)
        _write_results(name, command, data, model, along, out)
    typer.echo(out.written())


def _write_results(
    name: str, command: str, data: Dataset, model: "QuantumTSNE", along: Any, out: Folder
) -> None:
    title = f"{plain_text(name)}: KL divergence {model.kl_divergence_:.3f}"
    errors = model.embedding_std_
    _write_map(out, title, model.embedding_, model.novelty_, data, errors=errors, path=along)
    if out / LANDSCAPE in out.files:
        figure = file_figure()
        plot_landscape(model.loss_landscape(data.features), ax=figure.add_subplot())
        save_figure(figure, out / LANDSCAPE)
    command += f" --seed {model.seed_} --out {shlex.quote(str(out / 'again'))}"
    write_report(out / REPORT, model, data, title=name, command=command, path_along=along)


def _checked_path(path: str | None, data: Dataset) -> str | bool:
    """--path as `plot_map` takes it. It and the labels are checked before anything is spent."""
    labels = marks.checked_labels(data.labels, len(data.features))
    if path is None:
        return False
    names = [str(own.name) for own in labels]
    alike = [name for name in (path, *names) if name in names and key_of(name) == key_of(path)]
    along = alike[0] if alike else path == "rows" or path
    marks.path_rows(along, labels, len(data.features))
    return along


def plan(data: Dataset, paper: bool, settings: dict[str, Any]) -> None:
    """Print what `embed` would take. The exit status is 1 if that exceeds a cap."""
    from pl_qtsne.execution.context import context_of

    model = _model(paper, settings)
    cost = model.plan(data.features)
    lines = {
        "Circuits": f"{cost.circuits:,}",
        "Shots": f"{cost.shots:,}",
        "Jobs": f"{cost.jobs:,}",
        "Depth": f"{cost.depth:,}",
        "Two-qubit gates": f"{cost.two_qubit_gates:,}",
        "QPU seconds": f"{math.ceil(10 * cost.qpu_seconds) / 10:,.1f}",
    }
    if isinstance(cost, PricedUsage) and cost.price is not None:
        lines["Price"] = f"{cost.price:,.2f} {cost.currency}"
    typer.echo(f"The plan on {model.device}. Nothing was run.")
    for name, value in lines.items():
        typer.echo(f"  {name:<16}{value:>16}")
    if isinstance(cost, PricedUsage) and cost.forecast():
        typer.echo(cost.forecast())
    context, exceeds = context_of(model), False  # it knows a config's caps too
    for needed, cap, words in [
        (cost.qpu_seconds, context.budget, "the budget of {:,g} QPU seconds"),
        (cost.shots, context.max_shots, "the cap of {:,} shots"),
    ]:
        if cap is not None:
            exceeds |= (is_over := needed > cap + ROUNDING)
            typer.echo(f"That {'exceeds' if is_over else 'is within'} {words.format(cap)}.")
    if exceeds:
        raise typer.Exit(1)


def load(path: Path, settings: dict[str, Any], seed: int | None) -> "QuantumTSNE":
    """A saved model, on the device that the options name."""
    model = pl_qtsne.QuantumTSNE.load(file := path / MODEL if path.is_dir() else path)
    model._ledger = Ledger(file.parent)  # for its fit's calibration. Caps are those of --out
    model.module_.rng = np.random.default_rng(seed)
    return model.set_params(**settings)


def transform(
    name: str, data: Dataset, model: "QuantumTSNE", out: Folder, path: str | None
) -> None:
    """Place rows or states on a model's map, in front of its training points."""
    features, along = data.features, _checked_path(path, data)
    is_table = isinstance(features, pd.DataFrame) and hasattr(model.module_, "inputs")
    if is_table and not hasattr(model, "feature_names_in_"):
        require_columns(features, model.n_features_in_)
        features = features.to_numpy()
    title = f"{plain_text(name)}, with the training points in grey"
    points, novelty = model.place(features)
    if model.spent_.jobs:
        typer.echo(f"Counted against the caps so far: {model.spent_}.")
    if novelty is None:
        typer.echo("An earlier release saved this model, so it gives no novelty. A new fit would.")
    out.remove_stale([REPORT])
    with out.writing():
        _write_map(out, title, points, novelty, data, backdrop=model.embedding_, path=along)
    typer.echo(out.written())


def _describe(model: "QuantumTSNE", features: Any) -> None:
    module, is_states = model.module_, isinstance(features, States)
    from_shadows = is_states and features.n_shots is not None
    layers = f"{module.circuit.n_layers} layer{'s' * (module.circuit.n_layers > 1)}"
    circuit = f"{module.n_qubits} qubits and {layers}"
    if is_states and hasattr(module, "inputs"):
        what = (
            f"states of {features.n_qubits} qubits by their correlators, on a circuit of {circuit}"
        )
        needs = ""
    else:
        where = "from their shots" if from_shadows else f"on {model.device}"
        what = f"{'states' if is_states else 'rows'} with {circuit} {where}"
        needs = f" Reading it from samples needs {model.shots_needed_:,} shots."
    typer.echo(
        f"Mapped {len(features):,} {what}, with --seed {model.seed_}. KL divergence "
        f"{model.kl_divergence_:.3f}.{needs}"
    )
    if (np.diff(order := model.wire_order_) != 1).any():
        sites = getattr(model, "feature_names_in_", np.arange(len(order)))
        typer.echo(f"Order along the wires: {listed(sites[order].tolist(), 100)}.")
    if model.usage_.jobs:
        is_paid = module.device_spec.context.provider.is_paid
        typer.echo(
            f"Used {model.usage_}.{'' if is_paid else ' All of it was simulated, for free.'}"
        )


def _model(paper: bool, settings: dict[str, Any]) -> "QuantumTSNE":
    return (pl_qtsne.QuantumTSNE.paper if paper else pl_qtsne.QuantumTSNE)(**settings)


def _write_map(
    out: Folder, title: str, points: np.ndarray, novelty: Any, data: Dataset, **more: Any
) -> None:
    """Write embedding.csv and map.png. `more` are keywords of `plot_map`."""
    write_embedding(out / CSV, points, data.complete, data.label_text, novelty)
    n_panels = data.labels.shape[1] if isinstance(data.labels, pd.DataFrame) else 1
    figure = file_figure(SIZE if n_panels == 1 else panels_size(n_panels), _PRINT_DPI)
    figure.suptitle(title)
    axes = map_axes(figure, n_panels, points.shape[1])
    plot_map(points, data.labels, novelty=novelty, ax=axes, **more)
    save_figure(figure, out / PICTURE)


def picture_path(title: str, out: Path | None, overwrite: bool) -> Path:
    """Where the picture goes. Without `out` it is named after the input, and may be redrawn."""
    if out is None:
        out, overwrite = Path(f"{Path(title).stem}_seriation.png"), True
    picture = out if out.suffix[1:].lower() in FORMATS else out / "seriation.png"
    return Folder(picture.parent, overwrite, [picture.name]).files[0]


def report_seriation(result: Seriation, picture: Path) -> None:
    """Print the order, its cost and its stability, and save the picture."""
    typer.echo(result.summary())
    figure = file_figure(FIGURE_SIZE)
    plot_seriation(result, figure=figure)
    picture.parent.mkdir(parents=True, exist_ok=True)
    save_figure(figure, picture)
    typer.echo(f"Wrote {picture}.")
