"""What seriation returns: the order, the evidence for it, and other views of the same graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pl_qtsne.errors import require_count
from pl_qtsne.seriation.spectrum import eigenpairs


@dataclass(frozen=True, eq=False)
class Seriation:
    order: np.ndarray
    cost: float
    initial_cost: float
    eigenvalues: np.ndarray
    similarity: np.ndarray
    names: list[Any]
    supported: bool
    stability: float | None

    @property
    def gap(self) -> float:
        return float(np.ptp(self.eigenvalues[1:3])) if len(self.order) > 2 else 0.0

    def embedding(self, n_dimensions: int = 2) -> np.ndarray:
        require_count("n_dimensions", n_dimensions, 1, len(self.order) - 1)
        return eigenpairs(self.similarity, n_dimensions)[1]

    def clusters(self, n_clusters: int = 2) -> np.ndarray:
        from sklearn.cluster import KMeans

        return KMeans(n_clusters, n_init=10, random_state=0).fit_predict(
            self.embedding(n_clusters - 1)
        )

    def sparse_graph(self) -> np.ndarray:
        from scipy.sparse.csgraph import minimum_spanning_tree

        tree = minimum_spanning_tree(2 * self.similarity.max() + 1 - self.similarity)
        return np.sort(np.column_stack(tree.nonzero()), axis=1)

    def summary(self) -> str:
        return f"Order: {self.order}. Supported: {self.supported}."

    __str__ = summary
