"""The commands and their options. Nothing slow is imported until one of them runs."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pl_qtsne.cli import check, map_commands
from pl_qtsne.cli.common import output_folder, read_input, running, title_of
from pl_qtsne.cli.options import (
    Budget,
    DeviceName,
    Input,
    MaxShots,
    Out,
    Overwrite,
    Scheduler,
    Seed,
    Shots,
    given,
    option,
    with_reading_options,
)
from pl_qtsne.errors import InputError

app = typer.Typer(
    help="Draw maps of data and of quantum states with a trained circuit (parametric t-SNE).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(map_commands.embed)
app.command()(map_commands.plan)
app.command()(map_commands.transform)
app.command()(check.check)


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
def phases(
    context: typer.Context,
    sources: Input,
    out: Out,
    reading: dict[str, Any],
    parameters: Annotated[
        list[str] | None,
        option("Input", "Their columns, arrays or file, as in --label. By default, its numbers."),
    ] = None,
    n_phases: Annotated[int | None, typer.Option(help="How many, if you know.", min=1)] = None,
    with_map: Annotated[
        bool, typer.Option("--map/--no-map", help="Train a map for the picture and the report.")
    ] = True,
    seed: Annotated[int, typer.Option(help="Of the map, and of resampled shots.", min=0)] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Find phases, their boundaries and order parameters. Writes tables, a picture and a report."""
    with running():
        from pl_qtsne.cli import phases as job
        from pl_qtsne.io.reading import read_data

        job.require_commas(sources, parameters)
        folder = output_folder(context, out, job.FILES)
        labels = reading.get("label", [])
        data = read_input(sources, reading | given(label=[*(parameters or []), *labels] or None))
        # Of both kinds together, only a reading of the parameters alone tells which they are.
        alone = reading | given(label=parameters)
        named = read_data(sources, **alone) if parameters and labels else data
        values = job.parameters_of(named, bool(parameters))
        job.run(title_of(sources), data, values, n_phases, with_map, seed, folder)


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
    max_shots: MaxShots = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Order columns or qubits so that related ones are neighbours, and draw the evidence."""
    with running():
        from pl_qtsne import ordering
        from pl_qtsne.cli import jobs

        picture = jobs.picture_path(title_of(sources), out, overwrite)
        reading |= {"holds": "similarities"} if similarity else {}
        data = read_input(sources, reading).features
        options = given(method=method, n_redraws=redraws, device=device, shots=shots)
        options |= given(budget=budget, max_shots=max_shots, run_dir=out and picture.parent)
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
    with running(scheduler) as executor:
        if paper == "tsne" and trials is not None:
            raise InputError("--trials is for reproduce seriation.")
        experiments = import_module(f"pl_qtsne.reproduce.{paper}")
        folder = output_folder(context, out or Path("out", paper), experiments.FILES)
        counts = {"trials": trials} if paper == "seriation" else {}
        with folder.writing():
            experiments.run(folder.path, seed=seed, log=typer.echo, executor=executor, **counts)
        typer.echo(folder.written())
