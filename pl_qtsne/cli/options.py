"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(panel: str, text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=panel, show_default=False, **keywords)


Input = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT",
        help="A CSV, .npy or .npz file, OpenQASM files or their folder, or one of iris, wine, "
        "breast_cancer, digits, annealing, ising and xxz.",
    ),
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results there.")]
Label = Annotated[
    str | None, option("Input", "What colours the map: a column, an array or a file.")
]
Columns = Annotated[list[str] | None, option("Input", "The columns to use, as a,b,c.")]
Exclude = Annotated[list[str] | None, option("Input", "Columns to leave out, as a,b,c.")]
Separator = Annotated[str | None, option("Input", "What parts the cells, if not detected.")]
Decimal = Annotated[str | None, option("Input", "The decimal mark, if not detected.")]
Header = Annotated[bool | None, option("Input", "Whether there is one, if not detected.")]
Array = Annotated[str | None, option("Input", "Which array of an .npz file to use.")]
Holds = Annotated[
    Literal["table", "vectors", "matrices", "shadows"] | None,
    option("Input", "What an array holds, if its shape misleads."),
]
DeviceName = Annotated[
    str | None,
    option("Device", "A PennyLane device, or a hardware config: see the devices command."),
]
Shots = Annotated[int | None, option("Device", "Shots for each circuit.", min=1)]
Budget = Annotated[float | None, option("Device", "QPU seconds for all that is done under --out.")]
Seed = Annotated[int | None, typer.Option(help="Makes the run repeatable.", min=0)]
