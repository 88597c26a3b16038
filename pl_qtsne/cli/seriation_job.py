"""What `pl-qtsne seriate` prints and draws."""

from pathlib import Path

import typer

from pl_qtsne.cli.folder import Folder
from pl_qtsne.report.figures import FORMATS, file_figure, save_figure
from pl_qtsne.report.seriation_plots import FIGURE_SIZE, plot_seriation
from pl_qtsne.seriation import Seriation


def picture_path(title: str, out: Path | None, overwrite: bool) -> Path:
    """Where the picture goes. Without `out` it is named after the input, and may be redrawn."""
    if out is None:
        out, overwrite = Path(f"{Path(title).stem}_seriation.png"), True
    picture = out if out.suffix[1:].lower() in FORMATS else out / "seriation.png"
    return Folder(picture.parent, overwrite, [picture.name]).files[0]


def report(result: Seriation, picture: Path) -> None:
    """Print the order, its cost and its stability, and save the picture."""
    typer.echo(result.summary())
    figure = file_figure(FIGURE_SIZE)
    plot_seriation(result, figure=figure)
    picture.parent.mkdir(parents=True, exist_ok=True)
    save_figure(figure, picture)
    typer.echo(f"Wrote {picture}.")
