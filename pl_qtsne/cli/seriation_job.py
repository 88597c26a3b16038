"""What `pl-qtsne seriate` prints and draws."""

from pathlib import Path

import typer
from matplotlib.figure import Figure

from pl_qtsne.report.seriation_plots import FIGURE_SIZE, plot_seriation
from pl_qtsne.seriation import Seriation
from pl_qtsne.storage import atomic_write

_FORMATS = "png", "pdf", "svg"


def report(result: Seriation, picture: Path) -> None:
    """Print the order, its cost and its stability, and save the picture.

    The picture is a PDF or an SVG file if its name says so, and a PNG file otherwise.
    """
    typer.echo(result.summary())
    figure = Figure(figsize=FIGURE_SIZE, dpi=130, layout="constrained")
    plot_seriation(result, figure=figure)
    suffix = picture.suffix[1:].lower()
    picture.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(picture) as file:
        figure.savefig(file, format=suffix if suffix in _FORMATS else "png")
    typer.echo(f"Wrote {picture}.")
