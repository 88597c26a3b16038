"""What the commands do. The estimator is imported only once the input has proved readable."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import typer
from matplotlib.figure import Figure

import pl_qtsne
from pl_qtsne import datasets
from pl_qtsne.errors import InputError
from pl_qtsne.files.embedding_csv import write_embedding
from pl_qtsne.files.selection import Selection, select
from pl_qtsne.files.tables import Table, listed, read_table
from pl_qtsne.report.plots import plain_text, plot_map, projection_for
from pl_qtsne.storage import atomic_write

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE

_MODEL = "model.npz"


class Folder:
    """Where the results go, checked before any work is done."""

    def __init__(self, path: Path, overwrite: bool, with_model: bool) -> None:
        self.path = path
        self.csv, self.picture, self.model = path / "embedding.csv", path / "map.png", path / _MODEL
        self.files = [self.csv, self.picture] + [self.model] * with_model
        base = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not (base.is_dir() and os.access(base, os.W_OK)):
            raise InputError(f"--out must be a folder that you can write to, but {base} is not.")
        for file in self.files:
            if file.is_dir():
                raise InputError(f"{file} is a folder. Move it, or choose another --out.")
        if (earlier := [file.name for file in self.files if file.exists()]) and not overwrite:
            raise InputError(
                f"{path} already holds {', '.join(earlier)}. Choose another --out, or pass "
                "--overwrite."
            )

    def write_map(
        self, title: str, points: np.ndarray, data: Selection, backdrop: np.ndarray | None = None
    ) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_embedding(self.csv, points, data.complete, data.labels)
        figure = Figure(figsize=(7.5, 5.5), dpi=150, layout="constrained")
        ax = figure.add_subplot(projection=projection_for(points.shape[1]), title=title)
        plot_map(points, data.colours, backdrop=backdrop, ax=ax)
        with atomic_write(self.picture) as file:
            figure.savefig(file, format="png", bbox_inches="tight")
        typer.echo(f"Wrote {', '.join(map(str, self.files))}.")


def read_input(
    source: str, label: str | None, columns: list[str], exclude: list[str], reading: dict[str, Any]
) -> Selection:
    """Read a file or a built-in data set, and say what is taken from it."""
    path, name = Path(source), source.lower()
    if path.is_file():
        named = [label or "", *columns, *exclude]
        expected = [part for item in named for part in (item, *item.split(",")) if part]
        table = read_table(path, expected_names=expected, **reading)
    elif name in datasets.LABELS:
        table = Table.of(pd.concat(datasets.load(name), axis=1))
        label = label or datasets.LABELS[name]
        exclude = [*exclude, datasets.LABELS[name]]
    else:
        raise InputError(
            f"{source} is neither a file nor a built-in data set ({', '.join(datasets.LABELS)})."
        )
    data = select(table, label, columns, exclude)
    for note in data.notes:
        typer.echo(note)
    return data


def embed(name: str, data: Selection, paper: bool, settings: dict[str, Any], out: Folder) -> None:
    """Train a model, and write it and its map."""
    model = (pl_qtsne.QuantumTSNE.paper if paper else pl_qtsne.QuantumTSNE)(**settings)
    points = model.fit_transform(data.features)
    module = model.module_
    typer.echo(
        f"Mapped {len(points):,} rows with {module.n_qubits} qubits and {module.circuit.n_layers} "
        f"layers on {model.device}, with --seed {model.random_state}. KL divergence "
        f"{model.kl_divergence_:.3f}. Reading it from samples needs {model.shots_needed_:,} shots."
    )
    out.path.mkdir(parents=True, exist_ok=True)
    model.save(out.model)
    out.write_map(f"{plain_text(name)}: KL divergence {model.kl_divergence_:.3f}", points, data)


def load(path: Path, settings: dict[str, Any], seed: int | None) -> "QuantumTSNE":
    """A saved model, on the device that the options name."""
    model = pl_qtsne.QuantumTSNE.load(path / _MODEL if path.is_dir() else path)
    model.module_.rng = np.random.default_rng(seed)
    return model.set_params(**settings)


def transform(name: str, data: Selection, model: "QuantumTSNE", out: Folder) -> None:
    """Place rows on a model's map, in front of its training points."""
    features, expected = data.features, list(getattr(model, "feature_names_in_", []))
    if features.shape[1] != model.n_features_in_:
        raise InputError(
            f"The model takes {model.n_features_in_} columns, but {features.shape[1]} were chosen. "
            "Name them, in the model's order, with --columns."
        )
    if expected and set(features) == set(expected):
        features = features[expected]
    elif expected and [c.casefold() for c in features] != [c.casefold() for c in expected]:
        typer.echo(f"They stand, in that order, for the model's {listed(expected)}.")
    rows = features.set_axis(expected, axis=1) if expected else features.to_numpy()
    title = f"{plain_text(name)}, with the training rows in grey"
    out.write_map(title, model.transform(rows), data, backdrop=model.embedding_)
