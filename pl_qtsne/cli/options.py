"""The options that several commands share."""

import functools
import inspect
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Command = Callable[..., None]


def option(panel: str, text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=panel, show_default=False, **keywords)


Input = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT",
        help="A table, a file of arrays or of a job's results, files that hold a state each (such "
        "as OpenQASM), their folders, or one of iris, wine, breast_cancer, digits, annealing, "
        "ising and xxz.",
    ),
]
Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results there.")]
DeviceName = Annotated[
    str | None,
    option("Device", "A PennyLane device, or a hardware config: see the devices command."),
]
Shots = Annotated[int | None, option("Device", "Shots for each circuit.", min=1)]
Budget = Annotated[float | None, option("Device", "QPU seconds for all that is done under --out.")]
MaxShots = Annotated[int | None, option("Device", "Shots for all that is done under --out.", min=1)]
Scheduler = Annotated[
    str | None,
    option("Device", "A Dask scheduler, whose workers share the simulation.", metavar="ADDRESS"),
]
Seed = Annotated[int | None, typer.Option(help="Makes the run repeatable.", min=0)]

PathAlong = Annotated[
    str | None,
    typer.Option(
        help="Join the points in the order of a label, or of the 'rows'.", metavar="LABEL"
    ),
]

_READING = {
    "label": Annotated[
        list[str] | None,
        option("Input", "The labels' columns, arrays or file, as a,b or FILE:a,b. No features."),
    ],
    "columns": Annotated[list[str] | None, option("Input", "The columns to use, as a,b,c.")],
    "exclude": Annotated[list[str] | None, option("Input", "Columns to leave out, as a,b,c.")],
    "separator": Annotated[str | None, option("Input", "The cell separator, if not detected.")],
    "decimal": Annotated[str | None, option("Input", "The decimal mark, if not detected.")],
    "header": Annotated[bool | None, option("Input", "Whether there is one, if not detected.")],
    "skip_rows": Annotated[int | None, option("Input", "Lines to pass over at the top.", min=0)],
    "transpose": Annotated[
        bool | None, option("Input", "The file has a column for each point.", "--transpose")
    ],
    "sheet": Annotated[str | None, option("Input", "Which sheet of a workbook to use.")],
    "array": Annotated[str | None, option("Input", "Which array of a file of arrays to use.")],
    "holds": Annotated[
        Literal[
            "table", "vectors", "matrices", "samples", "shadows", "mps", "pairwise", "similarities"
        ]
        | None,
        option("Input", "What the file holds, if its content misleads."),
    ],
}


def given(**options: Any) -> dict[str, Any]:
    """The options that the user has set."""
    return {name: value for name, value in options.items() if value is not None}


def command_line(context: typer.Context, without: tuple[str, ...] = ("seed", "overwrite")) -> str:
    """The running command as a shell would take it, less the options named in `without`."""
    words = ["pl-qtsne", str(context.info_name)]
    for parameter in context.command.params:
        value = context.params[str(parameter.name)]
        if value is None or value == parameter.default or parameter.name in without:
            continue
        if isinstance(value, bool):
            words.append((parameter.opts if value else parameter.secondary_opts)[0])
            continue
        flag = [parameter.opts[0]] if parameter.param_type_name == "option" else []
        for each in value if isinstance(value, list | tuple) else [value]:
            # An input whose name starts with - would be taken for an option.
            words += [*flag, "./" * (not flag and str(each).startswith("-")) + str(each)]
    return shlex.join(words)


def with_reading_options(command: Command) -> Command:
    """Put the keywords of `read_data` in place of the parameter `reading`, which gets them."""

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        reading = given(**{name: options.pop(name) for name in _READING})
        command(reading=reading, **options)

    parameters = []
    for name, own in inspect.signature(command).parameters.items():
        added = [own.replace(name=n, annotation=kind, default=None) for n, kind in _READING.items()]
        parameters += added if name == "reading" else [own]
    return with_parameters(with_options, parameters)


def with_parameters(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """Declare the parameters that typer turns into arguments and options."""
    by_keyword = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
