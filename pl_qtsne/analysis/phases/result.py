"""What `find_phases` returns."""

from dataclasses import dataclass, field

import numpy as np

from pl_qtsne.analysis.phases.order_parameters import OrderParameter

_MAX_LISTED = 8  # boundary points


@dataclass(frozen=True, eq=False, repr=False)
class Phases:
    """The phases of N states or rows. `print` it for a summary.

    Attributes:
        labels: (N,) each point's phase, from 0, in the order of the first parameter.
        parameters: (N, k) the parameters, or None.
        parameter_names: Their k names.
        boundaries: (points, k) points on the boundaries. There are none without parameters.
        boundary_errors: (points, k) their uncertainty.
        order_parameters: What tells the phases apart, best first.
        outliers: The rows that are unlike all their neighbours. Each has a neighbour's label.
        notes: Sentences for the summary: why there is one phase, and which rows were left out.

    Examples:
        >>> from pl_qtsne import datasets, find_phases
        >>> find_phases(*datasets.xxz_chain(6))
        <Phases: 2 among 100 points>
    """

    labels: np.ndarray
    parameters: np.ndarray | None
    parameter_names: tuple[str, ...]
    boundaries: np.ndarray
    boundary_errors: np.ndarray
    order_parameters: list[OrderParameter]
    outliers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    notes: tuple[str, ...] = ()

    @property
    def n_phases(self) -> int:
        return int(self.labels.max()) + 1

    def __repr__(self) -> str:
        return f"<Phases: {self.n_phases} among {len(self.labels):,} points>"

    def __str__(self) -> str:
        if self.n_phases == 1:
            lines = [f"One phase of {len(self.labels):,} points."]
        else:
            *sizes, last = (f"{size:,}" for size in np.bincount(self.labels))
            lines = [f"{self.n_phases} phases, of {', '.join(sizes)} and {last} points."]
            if self.parameters is not None and not len(self.boundaries):
                lines.append("Boundaries need four or more values on an open curve or in a plane.")
        if len(self.boundaries) > _MAX_LISTED:
            errors = zip(self.parameter_names, self.boundary_errors.mean(axis=0), strict=True)
            usual = " and ".join(f"± {error:.2g} in {name}" for name, error in errors if error)
            lines.append(f"{len(self.boundaries):,} boundary points, on average {usual}.")
        else:
            for point, errors_here in zip(self.boundaries, self.boundary_errors, strict=True):
                parts = map(_with_error, self.parameter_names, point, errors_here)
                lines.append(f"Boundary at {', '.join(parts)}.")
        lines += self.notes
        if self.order_parameters:
            lines.append("Order parameters, with their scores on held-out points:")
        lines += [f"  {o.score:.2f}  phase {o.phase}: {o.name}" for o in self.order_parameters]
        return "\n".join(lines)


def _with_error(name: str, value: float, error: float) -> str:
    """The value to the second digit of its error."""
    if not error:
        return f"{name} = {value:g}"
    decimals = 1 - int(np.floor(np.log10(error)))
    return f"{name} = {round(value, decimals) + 0:.12g} ± {error:.2g}"
