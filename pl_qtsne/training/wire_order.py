"""Which column or qubit goes on which wire."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree

from pl_qtsne.circuits.library import paper_layer, ry_encoding
from pl_qtsne.errors import InputError
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.seriation import METHODS, best_order

MAX_AUTO_SITES = 256  # beyond this a wire mixes so many columns that their order is lost on it
_NEARLY_A_CHAIN = 0.9  # the links along the order, as a share of those in the strongest tree
_CLEAR_GAIN, _LEAST_GAIN = 1.5, 0.01  # of new links over the old: a factor, and nats for each


class WireOrder(NamedTuple):
    """`sites[k]` is the column or qubit on wire k. `similarity` is their mutual information."""

    sites: np.ndarray
    similarity: np.ndarray | None


def given_order(seriation: Any, columns: list[str] | None) -> list[Any] | None:
    """The user's own order, with names turned into positions, or None if there is none."""
    if seriation is None or isinstance(seriation, bool | np.bool_):
        return None
    if isinstance(seriation, str) or not np.iterable(
        order := getattr(seriation, "order", seriation)
    ):
        if seriation not in ("off", *METHODS):
            raise InputError(
                f"seriation must be {', '.join(map(repr, METHODS))}, True, False or an order of "
                f"the columns or qubits, but it is {seriation!r}."
            )
        return None
    positions = {name: k for k, name in enumerate(columns or [])}
    if unknown := [site for site in order if isinstance(site, str) and site not in positions]:
        raise InputError(f"seriation names {unknown}, but the data has no such columns.")
    return [positions[site] if isinstance(site, str) else site for site in order]


def seriation_method(params: Any, module: CircuitMap, max_sites: int) -> str | None:
    """How to look for an order, or None to keep the one that the module has.

    The result is a method of `best_order`, or "gain" or "chain" for the keyword's "auto".

    "auto" leaves alone a circuit that the user has written for particular wires, and one that
    reads only some wires: seriation would fill their light cones with redundant sites. Columns
    that share wires are reordered only if they form a chain, as others then give worse maps.
    """
    seriation = params.seriation
    if module.n_features < 3 or not isinstance(seriation, str | bool | np.bool_):
        return None
    if not isinstance(seriation, str):
        return "auto" if seriation else None
    if seriation != "auto":
        return None if seriation == "off" else seriation
    functions = params.encoding, params.ansatz
    is_own = any(function not in (None, paper_layer, ry_encoding) for function in functions)
    reads_all = params.observables is None or len(module.readouts.wires) == module.n_qubits
    suits = reads_all and module.scale is None and module.n_features <= max_sites
    if is_own or not suits:
        return None
    return "chain" if module.n_features > module.n_qubits else "gain"


def seriated(similarity: np.ndarray, method: str) -> WireOrder:
    """The order by mutual information, for a result of `seriation_method`."""
    order = best_links(similarity, method)
    is_kept = method in ("gain", "chain") and not _is_clear_gain(similarity, order)
    return WireOrder(np.arange(len(order)) if is_kept else order, similarity)


def is_named(method: str) -> bool:
    """Whether the user has asked for one method of `best_order` in particular."""
    return method not in ("auto", "gain", "chain")


def best_links(similarity: np.ndarray, method: str) -> np.ndarray:
    """The order that `seriated` considers, however small its gain."""
    if is_named(method):
        return best_order(similarity, method)
    tree = minimum_spanning_tree(-similarity)
    if (order := _along(tree, similarity)) is None:
        order = best_order(similarity)
    if method == "chain" and _links(similarity, order) < -_NEARLY_A_CHAIN * tree.sum():
        return np.arange(len(order))
    return order


def _is_clear_gain(similarity: np.ndarray, order: np.ndarray) -> bool:
    """Whether the pairs that become neighbours share clearly more than those that are parted."""
    joined = similarity[order[:-1], order[1:]][np.abs(np.diff(order)) > 1]
    parted = similarity.diagonal(1)[np.abs(np.diff(np.argsort(order))) > 1]
    return bool(joined.sum() > _CLEAR_GAIN * parted.sum() + _LEAST_GAIN * len(joined))


def _links(similarity: np.ndarray, order: np.ndarray) -> float:
    return similarity[order[:-1], order[1:]].sum()


def _along(tree: Any, similarity: np.ndarray) -> np.ndarray | None:
    """The sites along the tree of strongest links, if that tree is a chain.

    Gates join only neighbouring wires. The 2-SUM cost would turn a strongly bound pair at the end
    of a chain round, for the sake of weak links at a distance.
    """
    degrees = np.bincount(np.concatenate(tree.nonzero()), minlength=len(similarity))
    if tree.nnz < len(similarity) - 1 or degrees.max() > 2:
        return None
    chain = depth_first_order(tree, degrees.argmin(), directed=False)[0]
    # Among equal links the tree is arbitrary, and no reason to leave the given order.
    gain = _links(similarity, chain) - similarity.diagonal(1).sum()
    return chain if gain > 1e-9 * similarity.max() else np.arange(len(similarity))
