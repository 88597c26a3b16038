"""Built-in data sets: tables, quantum states and bitstrings."""

import pandas as pd

from pl_qtsne.datasets.annealed import Annealing, annealing
from pl_qtsne.datasets.bitstrings import bars_and_stripes, random_ising_tree
from pl_qtsne.datasets.spin_chains import (
    cluster_ising_chain,
    heisenberg_chains,
    ising_chain,
    xxz_chain,
)
from pl_qtsne.errors import InputError

__all__ = [
    "LABELS",
    "Annealing",
    "annealing",
    "bars_and_stripes",
    "cluster_ising_chain",
    "heisenberg_chains",
    "ising_chain",
    "load",
    "random_ising_tree",
    "xxz_chain",
]


LABELS = {"iris": "species", "wine": "cultivar", "breast_cancer": "diagnosis", "digits": "digit"}
"""The name of each data set, and of its label column."""


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """One of scikit-learn's tables in `LABELS`, as (N, d) features and (N,) class names.

    Examples:
        >>> from pl_qtsne import datasets
        >>> features, species = datasets.load("iris")
        >>> features.shape, species[0]
        ((150, 4), 'setosa')
    """
    import sklearn.datasets  # slow to import, and not needed for a user's own file

    if name not in LABELS:
        raise InputError(f"name must be one of {', '.join(LABELS)}, but it is {name!r}.")
    data = getattr(sklearn.datasets, f"load_{name}")(as_frame=True)
    return data.data, pd.Series(data.target_names[data.target], name=LABELS[name]).astype(str)
