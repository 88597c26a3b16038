"""Sets of quantum states: vectors, density matrices, circuits and classical shadows."""

from pl_qtsne.states.base import States

__all__ = ["States"]
