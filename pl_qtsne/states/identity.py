"""What tells one set of states from another."""

from typing import Any

from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows


def identity_of(states: States) -> list[Any]:
    """The arrays and gates that define the states."""
    parts = states.codes if isinstance(states, Shadows) else states.preparations()
    return [states.n_qubits, parts]
