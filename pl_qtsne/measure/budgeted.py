"""One measurement of states, kept to a budget and carried on after a fault."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pl_qtsne.execution.context import Venue
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.states.base import States
from pl_qtsne.states.identity import identity_of

T = TypeVar("T")


def measured(
    kind: str,
    measure: Callable[[Connection], T],
    states: States,
    method: str | None,
    venue: Venue,
    shots: int | None,
    rng: np.random.Generator,
    prefer_exact: bool = False,
) -> T:
    """`measure` on the device. `kind` and `method` say what it does with the states."""

    def work(place: Venue) -> T:
        return measure(Connection(place, shots, rng=rng, prefer_exact=prefer_exact))

    def identity() -> list[Any]:
        return [identity_of(states), method, shots]

    return venue.carry_out(kind, identity, work)
