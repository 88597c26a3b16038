"""Circuits as PennyLane quantum functions, and their compiled form: a structure and its angles."""

from pl_qtsne.circuits.library import paper_layer, ry_encoding, x_readouts
from pl_qtsne.circuits.queuing import record_per_thread

__all__ = ["paper_layer", "ry_encoding", "x_readouts"]

record_per_thread()
