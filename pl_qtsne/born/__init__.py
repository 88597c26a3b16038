"""A Born machine on a matrix product state, used to compare orders of the sites."""

from pl_qtsne.born.machine import BornMachine
from pl_qtsne.born.state import MatrixProductState, random_mps

__all__ = ["BornMachine", "MatrixProductState", "random_mps"]
