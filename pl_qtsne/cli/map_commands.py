"""The commands embed, plan and transform. Nothing slow is imported until one of them runs."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from pl_qtsne.cli.common import output_folder, read_input, running, title_of
from pl_qtsne.cli.folder import CSV, LANDSCAPE, MODEL, PICTURE, REPORT
from pl_qtsne.cli.options import (
    Budget,
    DeviceName,
    Input,
    MaxShots,
    Out,
    Overwrite,
    PathAlong,
    Scheduler,
    Seed,
    Shots,
    command_line,
    given,
    option,
    with_parameters,
    with_reading_options,
)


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
    decoder: Annotated[
        bool, option("Model", "Also train inverse_transform, in model.npz.", "--decoder")
    ] = False,
    device: DeviceName = None,
    shots: Shots = None,
    budget: Budget = None,
    max_shots: MaxShots = None,
    strategy: Annotated[
        str | None, option("Device", "How shots are spent: warm, warm_shift, scratch or textbook.")
    ] = None,
    scheduler: Scheduler = None,
    train_shots: Annotated[
        int | None, option("Device", "Train exactly, for a readout with this many shots.", min=1)
    ] = None,
    landscape: Annotated[bool, typer.Option("--landscape", help="Draw landscape.png too.")] = False,
    path: PathAlong = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a map. Writes embedding.csv, map.png, model.npz and report.html."""
    with running(scheduler) as executor:
        from pl_qtsne.cli import jobs

        files = [CSV, PICTURE, MODEL, REPORT] + [LANDSCAPE] * landscape
        folder = (
            None if out is None else output_folder(context, out, files)
        )  # None comes from `plan`
        data = read_input(sources, reading, is_matrix=metric == "precomputed")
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
            decoder=decoder,
            device=device,
            shots=shots,
            strategy=strategy,
            executor=executor,
            train_shots=train_shots,
            budget=budget,
            max_shots=max_shots,
            run_dir=out,
            random_state=seed,
        )
        if folder is None:
            jobs.plan(data, paper, settings)
        else:
            command = command_line(context, without=("seed", "overwrite", "out"))
            jobs.embed(title_of(sources), command, data, paper, settings, folder, path)


def plan(**options: Any) -> None:
    """Count the circuits, shots, jobs and QPU seconds of an embed command. Runs nothing.

    The exit status is 1 if the plan exceeds the budget or the cap on shots.
    """
    embed(**options | {"out": None, "scheduler": None})


# So that any embed command can be planned by changing one word. --out may be left out.
_OF_EMBED = inspect.signature(embed).parameters.values()
with_parameters(plan, [p.replace(default=None) if p.name == "out" else p for p in _OF_EMBED])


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
    max_shots: MaxShots = None,
    scheduler: Scheduler = None,
    path: PathAlong = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Place new rows or states on a saved map. Writes embedding.csv and map.png."""
    with running(scheduler) as executor:
        from pl_qtsne.cli import jobs
        from pl_qtsne.io.strings import numbered_names

        folder = output_folder(context, out, [CSV, PICTURE])
        settings = given(device=device, shots=shots, run_dir=out, executor=executor)
        settings |= given(budget=budget, max_shots=max_shots)
        saved = jobs.load(model, settings, seed)
        size = len(saved.embedding_)
        is_matrix = saved.metric == "precomputed" and saved.n_features_in_ == size
        like = getattr(saved, "feature_names_in_", numbered_names(size) if is_matrix else None)
        data = read_input(sources, reading | {"like": like}, is_matrix)
        jobs.transform(title_of(sources), data, saved, folder, path)


def _number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
