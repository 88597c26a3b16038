"""The whole of seriation in one call: the matrix, the order, and the evidence for it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError, require_choice, require_count
from pl_qtsne.seeds import generator
from pl_qtsne.seriation.columns import read_columns
from pl_qtsne.seriation.information import InformationEstimator
from pl_qtsne.seriation.matrix import as_similarity, cost_of
from pl_qtsne.seriation.order import METHODS, order_of
from pl_qtsne.seriation.result import Seriation
from pl_qtsne.seriation.spectrum import eigenvalues
from pl_qtsne.seriation.stability import Redraws, pairs_differ

MAX_REDRAWS = 10_000


def seriate_similarity(
    similarity: Any,
    *,
    method: str = "auto",
    names: Iterable[Any] | None = None,
    redraw: Callable[[np.random.Generator], Any] | None = None,
    noise: Any = 0.0,
    n_redraws: int = 20,
    random_state: Any = 0,
) -> Seriation:
    """Order the sites of an (n, n) similarity matrix, and estimate the order's stability.

    Without `redraw` and `noise` the matrix is taken as exact. It then supports an order unless all
    its pairs are equally alike.

    Args:
        similarity: A square, symmetric, finite and non-negative matrix. Its diagonal is ignored.
        method: "auto", "spectral" or "relaxation", as in `best_order`.
        names: One for each site. By default a DataFrame's columns, or else the sites' numbers.
        redraw: For an estimated matrix, a function that takes a `numpy.random.Generator` and
            returns another estimate. That must scatter about `similarity` as `similarity` does
            about the truth, as one from a bootstrap sample or from half the shots does. Each is
            ordered afresh, which gives `stability`, and their scatter decides `supported`.
        noise: The similarity that sampling alone gives to independent sites, on average: a number,
            or a matrix with one for each pair. No order is supported if no pair rises above it.
            With fewer than 5 redraws, it also stands in for their scatter.
        n_redraws: How often `redraw` is called.
        random_state: The seed of the generator that `redraw` gets. The order does not depend on it.

    Examples:
        >>> from pl_qtsne.seriation import seriate_similarity
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> seriate_similarity(chain, names=["a", "b", "c"]).ordered_names
        ['a', 'c', 'b']
    """
    rng = _check_options(method, n_redraws, random_state)
    weights = as_similarity(similarity)
    if names is None and isinstance(similarity, pd.DataFrame):
        names = similarity.columns
    names, floor = _as_names(names, len(weights)), _as_noise(noise, len(weights))
    if redraw is not None and not callable(redraw):
        raise InputError(f"redraw must be a function or None, but it is {redraw!r}.")
    spread = float(np.sqrt(floor.mean()))
    return _seriate(weights, method, names, floor, spread, redraw, n_redraws, rng)


def seriate_samples(
    samples: Any,
    *,
    method: str = "auto",
    discrete: Any = "auto",
    n_redraws: int = 20,
    random_state: Any = 0,
) -> Seriation:
    """Order the columns of (rows, n) samples by mutual information, and estimate the stability.

    `samples` and `discrete` are as in `mutual_information`, and the rest as in
    `seriate_similarity`. Each redraw is a random half of the rows.

    Examples:
        >>> from pl_qtsne.seriation import seriate_samples
        >>> seriate_samples(["000", "010", "101", "111"] * 25).order  # bit 2 copies bit 0
        array([0, 2, 1])
    """
    rng = _check_options(method, n_redraws, random_state)
    columns = read_columns(samples, discrete)
    dependence = InformationEstimator(columns, rng if n_redraws else None)
    weights, noise = dependence.information(), dependence.by_chance(rng)
    names = _as_names(columns.names, len(weights))
    spread = (2 * len(columns.codes)) ** -0.5  # the variance of I is at most about 2 I / n
    return _seriate(weights, method, names, noise, spread, dependence.redraw, n_redraws, rng)


def _seriate(
    weights: np.ndarray,
    method: str,
    names: list[Any],
    noise: np.ndarray,
    spread: float,
    redraw: Callable[[np.random.Generator], Any] | None,
    n_redraws: int,
    rng: np.random.Generator,
) -> Seriation:
    order = order_of(weights, method)
    redraws = None
    if redraw is not None and n_redraws and len(order) > 2:
        redraws = Redraws.of(weights, order, method, redraw, n_redraws, rng)
    return Seriation(
        order=order,
        cost=cost_of(weights, order),
        initial_cost=cost_of(weights, np.arange(len(order))),
        eigenvalues=eigenvalues(weights),
        similarity=weights,
        names=names,
        supported=pairs_differ(weights, noise, spread, redraws),
        stability=redraws.correlation if redraws else None,
        neighbours_kept=redraws.neighbours_kept if redraws else None,
        n_redraws=n_redraws if redraws else 0,
    )


def _check_options(method: object, n_redraws: object, random_state: Any) -> np.random.Generator:
    require_choice("method", method, METHODS)
    require_count("n_redraws", n_redraws, 0, MAX_REDRAWS)
    return generator(random_state)


def _as_names(names: Any, n_sites: int) -> list[Any]:
    if names is None:
        return list(range(n_sites))
    if not isinstance(names, Iterable) or isinstance(names, str):
        raise InputError(f"names must be a list with a name for each site, but it is {names!r}.")
    if len(names := list(names)) != n_sites:
        raise InputError(f"names must name {n_sites:,} sites, but it names {len(names):,}.")
    return names


def _as_noise(noise: Any, n_sites: int) -> np.ndarray:
    floor = np.asarray(noise)
    if (
        floor.shape not in ((), (n_sites, n_sites))
        or floor.dtype.kind not in "iuf"
        or not np.all((floor >= 0) & (floor < np.inf))
    ):
        raise InputError(
            f"noise must be a finite number of at least 0, or a {n_sites} × {n_sites} matrix of "
            f"them, but it is {np.array2string(floor, threshold=20)}."
        )
    return np.broadcast_to(floor, (n_sites, n_sites))
