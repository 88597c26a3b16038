"""The whole of seriation in one call: the matrix, the order, and the evidence for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pl_qtsne.seriation.columns import read_columns
from pl_qtsne.seriation.information import information_of
from pl_qtsne.seriation.matrix import as_similarity, cost_of
from pl_qtsne.seriation.order import order_of, require_method
from pl_qtsne.seriation.result import Seriation
from pl_qtsne.seriation.spectrum import eigenpairs
from pl_qtsne.seriation.stability import agreement, pair_roots, pairs_differ


def seriate_similarity(
    similarity: Any,
    *,
    method: str = "auto",
    names: Sequence[Any] | None = None,
    redraw: Callable[[np.random.Generator], Any] | None = None,
    noise: Any = 0.0,
    n_redraws: int = 20,
    random_state: Any = 0,
) -> Seriation:
    weights = as_similarity(similarity)
    order = order_of(weights, require_method(method))
    rng = np.random.default_rng(random_state)
    redrawn, stability = None, None
    if redraw and n_redraws and len(order) > 2:
        matrices = [as_similarity(redraw(rng)) for _ in range(n_redraws)]
        redrawn = np.array([pair_roots(matrix) for matrix in matrices])
        others = [order_of(matrix, method, False) for matrix in matrices]
        stability = agreement(order, others, weights.any(axis=0)).correlation
    floor = pair_roots(np.broadcast_to(noise, weights.shape))
    return Seriation(
        order,
        cost_of(weights, order),
        cost_of(weights, np.arange(len(order))),
        eigenpairs(weights, 0)[0],
        weights,
        list(range(len(order)) if names is None else names),
        pairs_differ(pair_roots(weights), floor, redrawn),
        stability,
    )


def seriate_samples(
    samples: Any,
    *,
    method: str = "auto",
    discrete: Any = "auto",
    n_redraws: int = 20,
    random_state: Any = 0,
) -> Seriation:
    columns = read_columns(samples, discrete)
    n_rows = len(columns.codes)
    return seriate_similarity(
        information_of(columns),
        method=method,
        names=columns.names,
        redraw=lambda rng: information_of(columns, rng.permutation(n_rows)[: n_rows // 2]),
        n_redraws=n_redraws,
        random_state=random_state,
    )
