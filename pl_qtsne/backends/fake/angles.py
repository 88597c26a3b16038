"""The angles of a transpiled circuit's rotations, as a linear map of its bindings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pl_qtsne.backends.compile.steps import IndexedInstruction


class Angles(NamedTuple):
    rates: csr_array  # (angles, columns of the bindings)
    offsets: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """The (angles, rows) of (rows, columns) bindings."""
        return self.rates @ values.T + self.offsets[:, None]


def linear_angles(steps: Sequence[IndexedInstruction], columns: dict[Any, int]) -> Angles | None:
    """An angle for each gate with parameters, in turn, or None if one of them is not linear."""
    rates, places, starts, offsets = [], [], [0], []
    for expression in (step.params[0] for step, _ in steps if step.is_parameterized()):
        zero = dict.fromkeys(expression.parameters, 0.0)
        for parameter in sorted(zero, key=columns.__getitem__):
            rate = expression.gradient(parameter)
            if getattr(rate, "parameters", None):
                return None
            rates.append(complex(rate).real)
            places.append(columns[parameter])
        starts.append(len(rates))
        offsets.append(float(expression.bind(zero)))
    matrix = csr_array((rates, places, starts), (len(offsets), len(columns)), float)
    return Angles(matrix, np.array(offsets))
