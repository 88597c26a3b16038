"""The command check. Nothing slow is imported until it runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from pl_qtsne.cli.common import running
from pl_qtsne.cli.options import option

if TYPE_CHECKING:
    from pl_qtsne.backends.checks import ChipCheck
    from pl_qtsne.runs.rates import Rates


def check(
    device: Annotated[str, option("Device", "A hardware config: see the devices command.")],
    budget: Annotated[float | None, option("Device", "QPU seconds; 10 are enough.")] = None,
    max_shots: Annotated[int | None, option("Device", "A cap on all its shots.", min=1)] = None,
) -> None:
    """Run one small job, and compare the chip with its calibration. Later plans use the result."""
    with running():
        from pl_qtsne.backends.checks import VALID_DAYS
        from pl_qtsne.execution.context import ExecutionContext
        from pl_qtsne.measure.chip_check import check_chip

        context = ExecutionContext(device, budget=budget, max_shots=max_shots)
        found, usage, formula = check_chip(context)
        path = found.save()
        typer.echo(
            f"Checked {found.backend} with {usage.shots:,} shots of {len(found.copies)} "
            f"{'copies' if found.copies[1:] else 'copy'} of a circuit whose outcome is known."
        )
        for name, text in _findings(found, formula):
            typer.echo(f"  {name:<11}{text}")
        typer.echo(f"Stored in {path}. Plans for this backend use it for {VALID_DAYS} days.")
    if found.bit_order != "right":
        raise typer.Exit(1)


def _findings(found: "ChipCheck", formula: "Rates") -> Iterator[tuple[str, str]]:
    yield (
        "Bit order",
        {
            "right": "Right.",
            "reversed": "Reversed. Maps from this backend would be wrong, so do not use it.",
            "unknown": "Unknown, since the outcomes are noise. Do not use this backend.",
        }[found.bit_order],
    )
    yield "Signal", _signal(found)
    yield (
        "Readout",
        f"{found.readout_error:.1%} of bits are misread, and the calibration says "
        f"{found.reported_readout_error:.1%}. Each run measures this again and undoes it.",
    )
    yield "Crosstalk", _crosstalk(found)
    yield "Cost", _cost(found, formula)


def _signal(found: "ChipCheck") -> str:
    kept = f"{found.signal:.1%} ± {found.uncertainty:.1%} is kept"
    if found.predicted_signal >= 1:
        return f"{kept}. The backend reports no gate errors to compare that with."
    figures = f"{kept}, and the calibration predicts {found.predicted_signal:.1%}."
    if (factor := found.error_factor) == 1:
        return f"{figures} The calibration holds."
    return f"{figures} The chip is worse than it says: plans count {factor:.1f} times its errors."


def _crosstalk(found: "ChipCheck") -> str:
    if found.spaced_signal is None:
        return "Not measured, since only one copy runs."
    figures = f"Copies keep {found.signal:.1%} together, and {found.spaced_signal:.1%} apart."
    if found.signal < found.spaced_signal - found.tolerance:
        return f"{figures} They disturb each other, so lower max_copies in your config."
    return f"{figures} No crosstalk shows."


def _cost(found: "ChipCheck", formula: "Rates") -> str:
    if (bill := found.bill) is None:
        return f"There is no bill in seconds. Plans count {formula}."
    measured = f"{bill.seconds:g} s were billed for {bill.rows} rows and {bill.shots:,} shots."
    if bill.executed is None:
        measured += " The service did not say how much of that the shots took."
    else:
        most = max(0, bill.seconds - bill.executed) / bill.rows
        measured += (
            f" A shot took {1e6 * bill.executed / bill.shots:,.0f} µs with its circuit, and a row "
            f"at most {1e3 * most:.0f} ms."
        )
    if (rates := formula.corrected([bill])) == formula:
        return f"{measured} That agrees with the formula: {formula}."
    return f"{measured} Plans will count {rates}, in place of {formula}."
