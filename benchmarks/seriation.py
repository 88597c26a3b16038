"""Seriation beside scipy's assignment solver and scikit-learn's mutual information.

Name any of `search`, `chains`, `support`, `information` and `large` to run only those.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context

import numpy as np
from scipy.optimize import quadratic_assignment
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import mutual_info_score
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne.seriation import METHODS, best_order, mutual_information, seriate_samples, two_sum

Rng = np.random.Generator


def distances(n_sites: int) -> np.ndarray:
    return np.abs(np.subtract.outer(range(n_sites), range(n_sites)))


def bit_tree(rng: Rng, n_rows: int, parents: np.ndarray, flip: float) -> np.ndarray:
    """Bit k + 1 is bit `parents[k]`, flipped with probability `flip`."""
    bits = [rng.random(n_rows) < 0.5]
    for parent in parents:
        bits.append(bits[parent] ^ (rng.random(n_rows) < flip))
    return np.array(bits, np.uint8).T


def bit_chain(rng: Rng, n_rows: int, n_sites: int, flip: float) -> np.ndarray:
    return bit_tree(rng, n_rows, np.arange(n_sites - 1), flip)


def gaussian_chain(rng: Rng, n_rows: int, n_sites: int, rho: float) -> np.ndarray:
    return rng.normal(size=(n_rows, n_sites)) @ np.linalg.cholesky(rho ** distances(n_sites)).T


def folded_chain(rng: Rng, n_rows: int, n_sites: int) -> np.ndarray:
    """Each column is a noisy tent map of the last, and so is not correlated with it."""
    columns = [rng.random(n_rows)]
    for _ in range(n_sites - 1):
        columns.append((np.abs(2 * columns[-1] - 1) + 0.1 * rng.normal(size=n_rows)) % 1)
    return np.transpose(columns)


def points_in_a_plane(rng: Rng, n_sites: int) -> np.ndarray:
    points = rng.random((n_sites, 1, 2))
    return np.exp(-25 * ((points - points[:, 0]) ** 2).sum(axis=2))


def blocks(rng: Rng, n_sites: int) -> np.ndarray:
    block = rng.integers(5, size=n_sites)
    return (0.1 + (block[:, None] == block)) * rng.random((n_sites, n_sites))


MATRICES: dict[str, Callable[[Rng, int], np.ndarray]] = {
    "uniform": lambda rng, n: rng.random((n, n)),
    "sparse": lambda rng, n: rng.random((n, n)) * (rng.random((n, n)) < 5 / n),
    "noisy Robinson": lambda rng, n: np.exp(-distances(n) / 5) + 0.3 * rng.random((n, n)),
    "blocks": blocks,
    "plane": points_in_a_plane,
    "tree of bits": lambda rng, n: mutual_information(
        bit_tree(rng, 1000, rng.integers(np.arange(1, n)), 0.15)
    ),
    "four factors": lambda rng, n: (
        np.corrcoef(rng.normal(size=(n, 4)) @ rng.normal(size=(4, 200)) + rng.normal(size=(n, 200)))
        ** 2
    ),
}


def contest(weights: np.ndarray, rng: Rng) -> dict[str, float]:
    squares, options = distances(len(weights)) ** 2.0, {"P0": "randomized", "rng": rng}
    start = time.perf_counter()
    theirs = min(quadratic_assignment(weights, squares, options=options).fun for _ in range(20)) / 2
    middle = time.perf_counter()
    best_order(weights)
    times = {"ours": time.perf_counter() - middle, "theirs": middle - start}
    return times | {m: two_sum(weights, best_order(weights, m)) / theirs for m in METHODS}


def search() -> None:
    """Costs as shares of the best of 20 starts of `quadratic_assignment`."""
    costs = ["Mean cost, `auto`", "`relaxation`", "`spectral`"]
    print_header("Sites", "Lower", "Equal", "Higher", *costs, "Time", "scipy's", "Worst time ratio")
    for n_sites, n_seeds in (50, 10), (100, 4), (200, 2):
        runs = []
        for seed, make in ((seed, make) for seed in range(n_seeds) for make in MATRICES.values()):
            rng = np.random.default_rng(seed)
            upper, shuffle = np.triu(make(rng, n_sites), 1), rng.permutation(n_sites)
            runs.append(contest((upper + upper.T)[np.ix_(shuffle, shuffle)], rng))
        signs = [np.sign(round(run["auto"] - 1, 10)) for run in runs]
        print_row(
            [
                n_sites,
                *map(signs.count, (-1, 0, 1)),
                *(
                    f"{statistics.mean(run[method] for run in runs):.3f}"
                    for method in ("auto", "relaxation", "spectral")
                ),
                *(duration(statistics.median(r[who] for r in runs)) for who in ("ours", "theirs")),
                f"{max(run['ours'] / run['theirs'] for run in runs):.2f}",
            ]
        )


def chains() -> None:
    """How many of 100 shuffled chains of 12 columns and 300 rows come back exactly."""
    print_header("Chain", "Mutual information", "Control: squared correlation")
    tables = {f"Gaussian, ρ = {rho}": partial(gaussian_chain, rho=rho) for rho in (0.3, 0.5, 0.9)}
    for name, draw in (tables | {"tent map": folded_chain}).items():
        rng, restored = np.random.default_rng(0), np.zeros(2, int)
        for _ in range(100):
            shuffle = rng.permutation(12)
            table = draw(rng, 300, 12)[:, shuffle]
            for k, weights in enumerate([mutual_information(table), np.corrcoef(table.T) ** 2]):
                restored[k] += np.all(np.abs(np.diff(shuffle[best_order(weights)])) == 1)
        print_row([name, *restored])


def support() -> None:
    """How many of 200 tables of 8 columns are said to support an order."""
    tables: dict[str, Callable[[Rng, int], np.ndarray]] = {
        "chain of bits, 15% flipped": lambda rng, n: bit_chain(rng, n, 8, 0.15),
        "chain of bits, 40% flipped": lambda rng, n: bit_chain(rng, n, 8, 0.4),
        "control: independent bits": lambda rng, n: bit_chain(rng, n, 8, 0.5),
        "control: independent measurements": lambda rng, n: rng.normal(size=(n, 8)),
        "control: GHZ, 10% flipped": lambda rng, n: bit_tree(rng, n, np.zeros(8, int), 0.1)[:, 1:],
    }
    print_header("Data", "100 rows", "Mean stability", "2,000 rows", "Mean stability")
    for name, draw in tables.items():
        rng, cells = np.random.default_rng(0), [name]
        for n_rows in 100, 2000:
            results = [seriate_samples(draw(rng, n_rows)) for _ in range(200)]
            cells.append(str(sum(result.supported for result in results)))
            cells.append(f"{statistics.mean(result.stability for result in results):.2f}")
        print_row(cells)


def information() -> None:
    rng = np.random.default_rng(0)
    bits, pairs = bit_chain(rng, 10_000, 100, 0.15), list(combinations(range(100), 2))
    columns, start = np.ascontiguousarray(bits.T), time.perf_counter()
    theirs = [mutual_info_score(columns[i], columns[j]) for i, j in pairs]
    slow, fast = time.perf_counter() - start, median_seconds(partial(mutual_information, bits))
    error = np.abs(mutual_information(bits)[np.triu_indices(100, 1)] - theirs).max()
    print(
        f"\n10,000 × 100 bits: {duration(fast)}, and {duration(slow)} in scikit-learn, "
        f"{slow / fast:,.0f} times as long. They differ by at most {error:.0e} nats."
    )
    print_header("Table", "`mutual_information`", "`best_order`", "`seriate`")
    tables = {"Iris": load_iris().data, "wine": load_wine().data, "digits": load_digits().data}
    for name, table in (tables | {"Gaussian": rng.normal(size=(1800, 64)).cumsum(1)}).items():
        tasks = [
            partial(mutual_information, table),
            partial(best_order, mutual_information(table)),
            partial(seriate_samples, table),
        ]
        times = [duration(median_seconds(task, budget=0.5)) for task in tasks]
        print_row([f"{name}, {table.shape[0]:,} × {table.shape[1]}", *times])


def seriate_large_chain() -> str:
    rng = np.random.default_rng(0)
    shuffle = rng.permutation(1000)
    bits = np.ascontiguousarray(bit_chain(rng, 100_000, 1000, 0.1)[:, shuffle])
    start = time.perf_counter()
    result = seriate_samples(bits)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    kept = np.mean(np.abs(np.diff(shuffle[result.order])) == 1)
    return (
        f"100,000 × 1,000 bits, with 20 redraws: {duration(seconds)}, and a peak of "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB. {kept:.1%} of the chain's neighbours are restored."
    )


def large() -> None:
    """In a process of its own, so that the peak of memory is this job's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(f"\n{pool.submit(seriate_large_chain).result()}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (search, chains, support, information, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()
