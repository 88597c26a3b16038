"""The steps that commands share: reading the input, checking --out and reporting errors."""

import atexit
import gc
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from pl_qtsne.cli.folder import Folder
from pl_qtsne.cli.options import (
    command_line,
)
from pl_qtsne.errors import InputError, ServiceError

if TYPE_CHECKING:
    from pl_qtsne.io.dataset import Dataset

_OBJECTS_PER_COLLECTION = 100_000


def read_input(sources: list[str], reading: dict[str, Any], is_matrix: bool = False) -> "Dataset":
    from pl_qtsne.io.reading import read_data

    if is_matrix:
        reading = reading | {"holds": "pairwise"}
    data = read_data(sources, **reading)
    for note in data.notes:
        typer.echo(note)
    return data


def output_folder(context: typer.Context, out: Path, names: Sequence[str]) -> Folder:
    command = command_line(context, without=("overwrite", "budget", "max_shots", "scheduler"))
    return Folder(out, context.params["overwrite"], names, command)


def title_of(sources: list[str]) -> str:
    return Path(sources[0]).resolve().name if len(sources) == 1 else f"{len(sources)} inputs"


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Spare the second that the garbage collector spends on imported objects, and again at exit."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def running(scheduler: str | None = None) -> Iterator[Executor | None]:
    """The context of a command: yields its executor, and keeps its run resumable until it ends.

    Input errors and warnings are printed as one sentence, without a traceback.
    """
    from pl_qtsne.parallel import cluster_executor
    from pl_qtsne.runs.ledger import resumable_until_saved

    with _rare_collections(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
        try:
            with resumable_until_saved(), cluster_executor(scheduler) as executor:
                yield executor
        except (InputError, ServiceError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
            typer.echo(f"Error: {message}", err=True)
            raise typer.Exit(1) from None
