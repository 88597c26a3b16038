"""Expectation values of many Pauli words in states of any kind."""

from collections.abc import Sequence

from pl_qtsne.circuits.readouts import Word
from pl_qtsne.states.base import Estimates, States
from pl_qtsne.states.measured import MeasuredStates


def estimates_of(states: States, words: Sequence[Word]) -> Estimates:
    """The (N, words) expectation values. A word that no shot measures has 0 shots."""
    if isinstance(states, MeasuredStates):
        return states.estimates(words)
    return states.expectations(words)
