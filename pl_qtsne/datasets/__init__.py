"""Built-in data sets: tables, quantum states and bitstrings."""

from pl_qtsne.datasets.annealed import Annealing, annealing
from pl_qtsne.datasets.bitstrings import bars_and_stripes, random_ising_tree
from pl_qtsne.datasets.classical import LABELS, load
from pl_qtsne.datasets.spin_chains import heisenberg_chains, ising_chain, xxz_chain

__all__ = [
    "LABELS",
    "Annealing",
    "annealing",
    "bars_and_stripes",
    "heisenberg_chains",
    "ising_chain",
    "load",
    "random_ising_tree",
    "xxz_chain",
]
