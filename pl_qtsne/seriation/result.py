"""`Seriation`: the order, its statistics, and the similarity graph's embedding and clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pl_qtsne.errors import require_flag
from pl_qtsne.seriation import graph
from pl_qtsne.seriation.matrix import connected_groups
from pl_qtsne.seriation.reordering import Reordering

_FIRM = 0.9  # a stability below this gets a remark
_NO_GAP = 1e-6  # of λ₂
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Seriation:
    """An order of the sites, and the evidence for it. Printing it gives `summary()`.

    Attributes:
        order: `order[k]` is the site placed at position k, so `samples[:, order]` is seriated.
        cost: The 2-SUM cost of `order`.
        initial_cost: The 2-SUM cost of the order in which the sites were given.
        eigenvalues: λ₀ ≤ λ₁ ≤ … of the Laplacian.
        similarity: The matrix that was ordered, with its sites as given and a zero diagonal.
        names: The sites' names as given, or their numbers.
        supported: Whether some pairs are more alike than others, by more than sampling explains.
            For pure states, whether `order` has clearly less entanglement than orders near it.
            If not, `order` is valid and repeatable but means nothing.
        stability: The mean of |Spearman's ρ| between `order` and the orders of redrawn data, or
            None if nothing was redrawn.
        neighbours_kept: The share of neighbours in `order` that are neighbours in those orders.
        n_redraws: How often the data was redrawn.
        entanglement, initial_entanglement: For pure states, the (n − 1,) mean Rényi entropy of
            order 1/2 across each cut, in nats, in `order` and as given.
        wires: The wire labels of a PennyLane operator or circuit, unless they are 0 to n − 1.
        objection: Why no order is `supported`, if the reason is not the usual one.

    Examples:
        >>> from pl_qtsne import seriate
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> print(seriate(similarity=chain))
        Order: 0, 2, 1
        Cost (2-SUM): 5 before, 2 after (60.0% lower).
        Spectral gap: 2 (eigenvalues 1 and 3).
        Stability: not measured, since nothing was redrawn.
    """

    order: np.ndarray
    cost: float
    initial_cost: float
    eigenvalues: np.ndarray
    similarity: np.ndarray
    names: list[Any]
    supported: bool
    stability: float | None = None
    neighbours_kept: float | None = None
    n_redraws: int = 0
    entanglement: np.ndarray | None = None
    initial_entanglement: np.ndarray | None = None
    wires: list[Any] | None = None
    objection: str | None = None

    @property
    def gap(self) -> float:
        """λ₂ − λ₁. The Fiedler order withstands noise that is small beside it."""
        return float(self.eigenvalues[2] - self.eigenvalues[1]) if len(self.order) > 2 else 0.0

    @property
    def ordered_names(self) -> list[Any]:
        """`names`, in the order found."""
        return [self.names[site] for site in self.order]

    def apply(self, x: Any) -> Any:
        """A copy of x with site `order[k]` at position k.

        Args:
            x: Samples with a column for each site, bitstrings (site 0 is leftmost), Qiskit's counts
                (qubit 0 is rightmost), `States`, a Qiskit circuit or `SparsePauliOp`, a PennyLane
                operator, tape, quantum function or QNode, or a list of these. PennyLane's wires
                become 0 to n − 1.

        Examples:
            >>> import pennylane as qp
            >>> from pl_qtsne import seriate
            >>> result = seriate(qp.Z("a") @ qp.Z("b") + qp.X("a") @ qp.X("c"))
            >>> result.ordered_names, result.apply(qp.X("a") @ qp.X("c")), result.apply("100")
            (['b', 'a', 'c'], X(1) @ X(2), '010')
        """
        positions = list(range(len(self.order)))
        return Reordering(self.order, self.names, self.wires or positions, positions)(x)

    def undo(self, x: Any) -> Any:
        """The inverse of `apply`: a copy of x with position k back at site `order[k]`.

        Examples:
            >>> from pl_qtsne import seriate
            >>> result = seriate(["000", "010", "101", "111"] * 25)  # bit 2 copies bit 0
            >>> result.apply("101"), result.undo("110")
            ('110', '101')
        """
        positions, back = list(range(len(self.order))), np.argsort(self.order)
        return Reordering(back, self.ordered_names, positions, self.wires or positions)(x)

    def embedding(self, n_dimensions: int = 2, *, normalized: bool = False) -> np.ndarray:
        """The Laplacian's unit eigenvectors x₁, x₂, … as an (n_sites, n_dimensions) array.

        A site without any link, such as a constant column, is left out and put at the origin.
        Weakly linked sites can also take whole eigenvectors for themselves. `normalized` avoids
        that by solving Lx = λDx.

        Examples:
            >>> from pl_qtsne import seriate
            >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
            >>> abs(seriate(similarity=chain).embedding(1)).round(3).ravel()
            array([0.707, 0.707, 0.   ])
        """
        return graph.embedding(
            self.similarity, n_dimensions, require_flag("normalized", normalized)
        )

    def clusters(self, n_clusters: int | None = None, *, normalized: bool = False) -> np.ndarray:
        """The (n_sites,) cluster labels, by k-means on the embedding. An unlinked site gets −1.

        Clusters are numbered along `order`. Without `n_clusters`, the widest relative gap among
        the low eigenvalues sets their number.

        Examples:
            >>> from pl_qtsne import seriate
            >>> pairs = [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]]
            >>> seriate(similarity=pairs).clusters()
            array([0, 1, 0, 1])
        """
        require_flag("normalized", normalized)
        return graph.clusters(self.similarity, self.order, n_clusters, normalized)

    def sparse_graph(self, n_neighbours: int = 0) -> np.ndarray:
        """The maximum spanning tree of the similarity, as (edges, 2) rows (i, j) with i < j.

        For mutual information that is the Chow–Liu tree. Each site's `n_neighbours` strongest
        links are added to it.

        Examples:
            >>> from pl_qtsne import seriate
            >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
            >>> seriate(similarity=chain).sparse_graph().tolist()
            [[0, 2], [1, 2]]
        """
        return graph.sparse_graph(self.similarity, self.order, n_neighbours)

    def summary(self) -> str:
        """The order, its cost and its stability, in a few lines."""
        cost = f"Cost (2-SUM): {self.initial_cost:.6g} before, {self.cost:.6g} after"
        if self.initial_cost > 0 and abs(change := self.cost / self.initial_cost - 1) >= 5e-4:
            cost += f" ({abs(change):.1%} {'lower' if change < 0 else 'higher'})"
        lines = [f"Order: {_listed(self.ordered_names)}", f"{cost}."]
        if self.entanglement is not None and self.initial_entanglement is not None:
            lines.append(
                f"Entanglement across a cut: at most {self.initial_entanglement.max():.3g} nats "
                f"before, {self.entanglement.max():.3g} after."
            )
        if len(self.order) > 2:
            first, second = self.eigenvalues[1:3]
            lines.append(
                f"Spectral gap: {self.gap:.4g} (eigenvalues {first:.4g} and {second:.4g})."
            )
        if self.stability is None:
            lines.append("Stability: not measured, since nothing was redrawn.")
        else:
            lines.append(
                f"Stability: {self.stability:.3f} (mean rank correlation over {self.n_redraws} "
                f"redraws, which keep {self.neighbours_kept:.0%} of the neighbours)."
            )
        return "\n".join(lines + self._remarks())

    def _remarks(self) -> list[str]:
        if not self.supported:
            reason = (
                "there are fewer than three sites"
                if len(self.order) < 3
                else self.objection or "no pair of sites is measurably more alike than any other"
            )
            return [f"The data supports no order: {reason}. The order above is arbitrary."]
        if self.entanglement is not None:
            return []  # the order does not rest on the pairs alone
        groups, remarks = connected_groups(self.similarity), []
        if alone := [self.names[group[0]] for group in groups if len(group) == 1]:
            more = f" and {len(alone) - _MOST_LISTED:,} more" * (len(alone) > _MOST_LISTED)
            remarks.append(f"Linked to no other site: {_listed(alone[:_MOST_LISTED])}{more}.")
            if len(rest := self.eigenvalues[len(alone) :]) > 2:
                remarks[-1] += f" The gap of the other sites is {rest[2] - rest[1]:.4g}."
        if (n_groups := len(groups) - len(alone)) > 1:
            remarks.append(f"The sites form {n_groups} unlinked groups, which can go in any order.")
        elif self.stability is not None and self.stability < _FIRM:
            remarks.append("The data fixes this order only in part: others fit about as well.")
        elif not alone and self.gap <= _NO_GAP * self.eigenvalues[2]:
            remarks.append("The spectrum has no gap, as for a ring: other orders may fit as well.")
        return remarks

    __str__ = __repr__ = summary


def _listed(names: list[Any]) -> str:
    """Names on one line. Control characters are spelled out, so that a terminal shows them."""
    return ", ".join(text if text.isprintable() else repr(text) for text in map(str, names))
