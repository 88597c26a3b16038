"""The commands and their options. Nothing slow is imported until one of them runs."""

import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from pl_qtsne.errors import InputError

app = typer.Typer(
    help="Draw maps of data with a trained quantum circuit (parametric t-SNE).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(panel: str, text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=panel, show_default=False, **keywords)


Input = Annotated[
    str,
    typer.Argument(metavar="INPUT", help="A CSV file, or iris, wine, breast_cancer or digits."),
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results there.")]
Label = Annotated[str | None, _option("Table", "The column that colours the map.")]
Columns = Annotated[list[str] | None, _option("Table", "The columns to use, as a,b,c.")]
Exclude = Annotated[list[str] | None, _option("Table", "Columns to leave out, as a,b,c.")]
Separator = Annotated[str | None, _option("Table", "What parts the cells, if not detected.")]
Decimal = Annotated[str | None, _option("Table", "The decimal mark, if not detected.")]
Header = Annotated[bool | None, _option("Table", "Whether there is one, if not detected.")]
DeviceName = Annotated[str | None, _option("Device", "A PennyLane simulator, such as qiskit.aer.")]
Shots = Annotated[int | None, _option("Device", "Shots for each circuit.", min=1)]
Seed = Annotated[int | None, typer.Option(help="Makes the run repeatable.", min=0)]


@app.command()
def embed(
    source: Input,
    out: Out,
    label: Label = None,
    columns: Columns = None,
    exclude: Exclude = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    dimensions: Annotated[int, _option("Model", "1, 2 (the default) or 3.", min=1, max=3)] = 2,
    perplexity: Annotated[float | None, _option("Model", "The number of neighbours.")] = None,
    qubits: Annotated[int | None, _option("Model", "The circuit's width.", min=1)] = None,
    layers: Annotated[int | None, _option("Model", "The circuit's depth.", min=1)] = None,
    steps: Annotated[int | None, _option("Model", "Training steps.", min=0)] = None,
    paper: Annotated[bool, _option("Model", "Use the paper's model.", "--paper")] = False,
    scale: Annotated[float | None, _option("Model", "Fix the head at this scale.")] = None,
    same_unit: Annotated[
        bool, _option("Model", "Scale all columns by one factor.", "--same-unit")
    ] = False,
    device: DeviceName = None,
    shots: Shots = None,
    train_shots: Annotated[
        int | None, _option("Device", "Train exactly, for a readout with this many shots.", min=1)
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a map of a table. Writes embedding.csv, map.png and model.npz."""
    with _plain_messages():
        from pl_qtsne.cli import jobs

        folder = jobs.Folder(out, overwrite, with_model=True)
        reading = {"separator": separator, "decimal": decimal, "header": header}
        data = jobs.read_input(source, label, columns or [], exclude or [], reading)
        settings = _given(
            n_components=dimensions,
            perplexity=perplexity,
            n_qubits=qubits,
            n_layers=layers,
            max_iter=steps,
            scale=scale,
            scale_columns=not same_unit,
            device=device,
            shots=shots,
            train_shots=train_shots,
            random_state=secrets.randbelow(10**6) if seed is None else seed,
        )
        jobs.embed(Path(source).name, data, paper, settings, folder)


@app.command()
def transform(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.npz, or its folder.")],
    source: Input,
    out: Out,
    label: Label = None,
    columns: Columns = None,
    exclude: Exclude = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    device: DeviceName = None,
    shots: Shots = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Place new rows on a saved map. Writes embedding.csv and map.png."""
    with _plain_messages():
        from pl_qtsne.cli import jobs

        folder = jobs.Folder(out, overwrite, with_model=False)
        saved = jobs.load(model, _given(device=device, shots=shots), seed)
        names = columns or list(getattr(saved, "feature_names_in_", []))
        reading = {"separator": separator, "decimal": decimal, "header": header}
        data = jobs.read_input(source, label, names, exclude or [], reading)
        jobs.transform(Path(source).name, data, saved, folder)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Print a user's mistake, and any warning, as one sentence without a traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            yield
        except (InputError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
            typer.echo(f"Error: {message}", err=True)
            raise typer.Exit(1) from None
