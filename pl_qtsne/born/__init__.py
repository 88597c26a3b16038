"""A Born machine on a matrix product state: the model on which the order of the sites is tested."""

from pl_qtsne.born.machine import BornMachine
from pl_qtsne.born.state import MatrixProductState, random_mps

__all__ = ["BornMachine", "MatrixProductState", "random_mps"]
