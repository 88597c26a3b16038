"""The commands and their options. Nothing slow is imported until one of them runs."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pl_qtsne.cli.folder import CSV, LANDSCAPE, MODEL, PICTURE, REPORT, Folder
from pl_qtsne.cli.options import (
    Budget,
    DeviceName,
    Input,
    Out,
    Overwrite,
    Scheduler,
    Seed,
    Shots,
    command_line,
    given,
    option,
    with_parameters,
    with_reading_options,
)
from pl_qtsne.errors import InputError, ServiceError

if TYPE_CHECKING:
    from pl_qtsne.io.dataset import Dataset

app = typer.Typer(
    help="Draw maps of data and of quantum states with a trained circuit (parametric t-SNE).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@with_reading_options
def embed(
    context: typer.Context,
    sources: Input,
    out: Out,
    reading: dict[str, Any],
    dimensions: Annotated[int, option("Model", "1, 2 (the default) or 3.", min=1, max=3)] = 2,
    perplexity: Annotated[float | None, option("Model", "The number of neighbours.")] = None,
    qubits: Annotated[int | None, option("Model", "The circuit's width.", min=1)] = None,
    layers: Annotated[int | None, option("Model", "The circuit's depth.", min=1)] = None,
    steps: Annotated[int | None, option("Model", "Training steps.", min=0)] = None,
    paper: Annotated[bool, option("Model", "Use the paper's model.", "--paper")] = False,
    scale: Annotated[
        str | None, option("Model", "Fix the head at this scale, or 'trained' or 'per_point'.")
    ] = None,
    metric: Annotated[
        str | None,
        option(
            "Model",
            "euclidean, infidelity, log_fidelity, hilbert_schmidt, observables, correlations or "
            "precomputed.",
        ),
    ] = None,
    fidelity_method: Annotated[
        str | None, option("Model", "exact, or the swap, bell or inversion test on the device.")
    ] = None,
    seriation: Annotated[bool | None, option("Model", "Always or never reorder the wires.")] = None,
    same_unit: Annotated[
        bool, option("Model", "Scale all columns by one factor.", "--same-unit")
    ] = False,
    frozen: Annotated[
        bool,
        option("Model", "The control: train only the head, behind a random circuit.", "--frozen"),
    ] = False,
    keep_rows: Annotated[
        bool, option("Model", "Store training rows in model.npz, to place new ones.", "--keep-rows")
    ] = False,
    device: DeviceName = None,
    shots: Shots = None,
    budget: Budget = None,
    strategy: Annotated[
        str | None, option("Device", "How shots are spent: warm, warm_shift, scratch or textbook.")
    ] = None,
    scheduler: Scheduler = None,
    train_shots: Annotated[
        int | None, option("Device", "Train exactly, for a readout with this many shots.", min=1)
    ] = None,
    landscape: Annotated[bool, typer.Option("--landscape", help="Draw landscape.png too.")] = False,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a map. Writes embedding.csv, map.png, model.npz and report.html."""
    with _running(scheduler) as executor:
        from pl_qtsne.cli import jobs

        files = [CSV, PICTURE, MODEL, REPORT] + [LANDSCAPE] * landscape
        folder = None if out is None else _folder(context, out, files)  # None comes from `plan`
        data = _read(sources, reading, is_matrix=metric == "precomputed")
        settings = given(
            n_components=dimensions,
            perplexity=perplexity,
            n_qubits=qubits,
            n_layers=layers,
            max_iter=steps,
            scale=_number_or_word(scale),
            metric=metric,
            fidelity_method=fidelity_method,
            seriation=seriation,
            scale_columns=not same_unit,
            train_circuit=not frozen,
            keep_rows=keep_rows,
            device=device,
            shots=shots,
            strategy=strategy,
            executor=executor,
            train_shots=train_shots,
            budget=budget,
            run_dir=out,
            random_state=seed,
        )
        if folder is None:
            jobs.plan(data, paper, settings)
        else:
            jobs.embed(_title(sources), command_line(context), data, paper, settings, folder)


def plan(**options: Any) -> None:
    """Count the circuits, shots, jobs and QPU seconds of an embed command. Runs nothing."""
    embed(**options | {"out": None, "scheduler": None})


# So that any embed command can be planned by changing one word. --out may be left out.
_OF_EMBED = inspect.signature(embed).parameters.values()
app.command()(
    with_parameters(plan, [p.replace(default=None) if p.name == "out" else p for p in _OF_EMBED])
)


@app.command()
def devices() -> None:
    """List the hardware configs and the installed PennyLane devices."""
    from importlib.metadata import entry_points

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from pl_qtsne.backends.config import load_config, shipped_configs

    def table(title: str, *headers: str) -> Table:
        names = Column("Name", no_wrap=True)  # a name must be whole to be copied
        return Table(names, *headers, title=title, title_justify="left", box=None, pad_edge=False)

    paths, console = shipped_configs(), Console()
    configs = table("Hardware configs", "Backend", "Shots", "Mode", "About")
    for name in paths:
        config = load_config(name)
        cells = name, config.backend, f"{config.shots:,}", config.mode, config.description
        configs.add_row(*map(Text, cells))
    console.print(configs)
    folder = next(iter(paths.values())).parent
    console.print(
        Text(f"To change one, copy it from {folder} and pass its path.\n"), soft_wrap=True
    )
    devices = table("PennyLane devices", "Package")
    for point in sorted(entry_points(group="pennylane.plugins"), key=lambda point: point.name):
        package = f"{point.dist.name} {point.dist.version}" if point.dist else ""
        devices.add_row(Text(point.name), Text(package))
    console.print(devices)


@app.command()
@with_reading_options
def transform(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.npz, or its folder.")],
    sources: Input,
    out: Out,
    reading: dict[str, Any],
    device: DeviceName = None,
    shots: Shots = None,
    budget: Budget = None,
    scheduler: Scheduler = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Place new rows or states on a saved map. Writes embedding.csv and map.png."""
    with _running(scheduler) as executor:
        from pl_qtsne.cli import jobs
        from pl_qtsne.io.strings import numbered_names

        folder = _folder(context, out, [CSV, PICTURE])
        settings = given(device=device, shots=shots, budget=budget, run_dir=out, executor=executor)
        saved = jobs.load(model, settings, seed)
        size = len(saved.embedding_)
        is_matrix = saved.metric == "precomputed" and saved.n_features_in_ == size
        like = getattr(saved, "feature_names_in_", numbered_names(size) if is_matrix else None)
        data = _read(sources, reading | {"like": like}, is_matrix)
        jobs.transform(_title(sources), data, saved, folder)


@app.command()
@with_reading_options
def seriate(
    sources: Input,
    reading: dict[str, Any],
    out: Annotated[
        Path | None, typer.Option(help="A folder, or a .png, .pdf or .svg file, for the picture.")
    ] = None,
    similarity: Annotated[
        bool, option("Input", "INPUT is the similarity matrix itself.", "--similarity")
    ] = False,
    method: Annotated[
        Literal["auto", "spectral", "relaxation"], typer.Option(help="spectral is the paper's.")
    ] = "auto",
    redraws: Annotated[int, typer.Option(help="How often to redraw the samples.", min=0)] = 20,
    device: DeviceName = None,
    shots: Shots = None,
    budget: Budget = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Order columns or qubits so that related ones are neighbours, and draw the evidence."""
    with _running():
        from pl_qtsne import ordering
        from pl_qtsne.cli import jobs

        picture = jobs.picture_path(_title(sources), out, overwrite)
        reading |= {"holds": "similarities"} if similarity else {}
        data = _read(sources, reading).features
        options = given(method=method, n_redraws=redraws, device=device, shots=shots)
        options |= given(budget=budget, run_dir=out and picture.parent)
        matrix_or_data = {"similarity" if similarity else "data": data}
        result = ordering.seriate(**matrix_or_data, **options, random_state=seed)
        jobs.report_seriation(result, picture)


@app.command()
def reproduce(
    context: typer.Context,
    paper: Annotated[Literal["tsne", "seriation"], typer.Argument(help="Whose figures to draw.")],
    out: Annotated[Path | None, typer.Option(help="The folder; out/PAPER by default.")] = None,
    trials: Annotated[
        int | None, typer.Option(help="For seriation: 50 by default, 1000 in the paper.", min=1)
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the first weights, or of the trials.", min=0)] = 0,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the figures of the parametric t-SNE paper or of the seriation paper."""
    with _running(scheduler) as executor:
        if paper == "tsne" and trials is not None:
            raise InputError("--trials is for reproduce seriation.")
        experiments = import_module(f"pl_qtsne.reproduce.{paper}")
        folder = _folder(context, out or Path("out", paper), experiments.FILES)
        counts = {"trials": trials} if paper == "seriation" else {}
        with folder.writing():
            experiments.run(folder.path, seed=seed, log=typer.echo, executor=executor, **counts)
        typer.echo(folder.written())


def _number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _read(sources: list[str], reading: dict[str, Any], is_matrix: bool = False) -> "Dataset":
    from pl_qtsne.io.reading import read_data

    if is_matrix:
        reading = reading | {"holds": "pairwise"}
    data = read_data(sources, **reading)
    for note in data.notes:
        typer.echo(note)
    return data


def _folder(context: typer.Context, out: Path, names: Sequence[str]) -> Folder:
    command = command_line(context, without=("overwrite", "budget", "scheduler"))
    return Folder(out, context.params["overwrite"], names, command)


def _title(sources: list[str]) -> str:
    return Path(sources[0]).resolve().name if len(sources) == 1 else f"{len(sources)} inputs"


@contextmanager
def _running(scheduler: str | None = None) -> Iterator[Executor | None]:
    """The context of a command: yields its executor, and keeps its run resumable until it ends.

    Input errors and warnings are printed as one sentence, without a traceback.
    """
    from pl_qtsne.parallel import cluster_executor
    from pl_qtsne.runs.ledger import resumable_until_saved

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            with resumable_until_saved(), cluster_executor(scheduler) as executor:
                yield executor
        except (InputError, ServiceError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
            typer.echo(f"Error: {message}", err=True)
            raise typer.Exit(1) from None
