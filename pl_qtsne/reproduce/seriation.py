"""Figs. 2 to 4 of the qubit-seriation paper, and how often seriation wins."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.datasets.bitstrings import random_ising_tree
from pl_qtsne.errors import require_count
from pl_qtsne.report.figures import save_figure
from pl_qtsne.reproduce.seriation_experiments import (
    BOND_DIMENSIONS,
    DATA_SETS,
    N_SITES,
    ORDERS,
    SAMPLE_COUNTS,
    Trials,
    better,
    compare_orders,
    spectra,
)
from pl_qtsne.reproduce.seriation_figures import gap_figure, order_figure, tree_figure
from pl_qtsne.seriation import seriate_samples
from pl_qtsne.storage import atomic_write

FILES = ("fig2_born_machines.png", "fig3_ising_tree.png", "fig4_spectral_gap.png", "trials.csv")
DEFAULT_TRIALS = 50
MAX_TRIALS = 10_000
_MAX_GAP_TRIALS = 50
_TRIALS_BETWEEN_REPORTS = 50


def run(
    out: Path,
    trials: int | None,
    seed: int,
    log: Callable[[str], None],
    executor: Executor | None = None,
) -> None:
    """Write `FILES` into the folder `out`, and `log` the progress and the table of rates."""
    n_trials = require_count("trials", DEFAULT_TRIALS if trials is None else trials, 1, MAX_TRIALS)
    seed = require_count("seed", seed, lowest=0)
    out.mkdir(parents=True, exist_ok=True)
    fig2, fig3, fig4, table = (out / name for name in FILES)

    rng = np.random.default_rng(seed)
    tree = random_ising_tree(N_SITES, rng)
    result = seriate_samples(tree.sample(max(SAMPLE_COUNTS), rng), method="spectral")
    save_figure(tree_figure(tree.couplings, result), fig3)
    gap_trials = min(n_trials, _MAX_GAP_TRIALS)
    save_figure(gap_figure([spectra(data, gap_trials, seed, executor) for data in DATA_SETS]), fig4)

    def report(name: str, done: int) -> None:
        if done % _TRIALS_BETWEEN_REPORTS == 0 or done == n_trials:
            log(f"{name}: {done:,} of {n_trials:,} trials")

    results = [
        compare_orders(data, n_trials, seed, partial(report, data.name), executor)
        for data in DATA_SETS
    ]
    save_figure(order_figure(results), fig2)
    with atomic_write(table) as file:
        _losses(results).to_csv(file, float_format="%.8g")
    log(
        "\nThe median final KL in each order, and the share of trials in which the seriated model "
        "is better or worse\nby more than 1%. The paper finds it better in over 99%.\n"
    )
    log(rates(results).to_string(index=False))


def rates(results: list[Trials]) -> pd.DataFrame:
    """For each data set, a row for each bond dimension and a row for all of them together."""
    rows = []
    for data, trials in zip(DATA_SETS, results, strict=True):
        for size in [*BOND_DIMENSIONS, "all"]:
            chosen = [size in (bond, "all") for bond in BOND_DIMENSIONS]
            kl, nll = trials.kl[..., chosen], trials.nll[..., chosen]
            wins = {"better KL": better(*kl), "worse KL": better(*kl[::-1])}
            wins["better NLL"] = better(*nll)
            rows.append(
                {"data": data.name, "bond": size}
                | {f"KL {order}": f"{np.median(kl[k]):.3f}" for k, order in enumerate(ORDERS)}
                | {name: _percent(won) for name, won in wins.items()}
            )
    return pd.DataFrame(rows)


def _percent(won: np.ndarray) -> str:
    """Never rounded to 0% or 100% unless it is that."""
    share = won.mean()
    return f"{np.clip(share, 0.001, 0.999) if 0 < share < 1 else share:.1%}"


def _losses(results: list[Trials]) -> pd.DataFrame:
    levels = {
        "data": [data.name for data in DATA_SETS],
        "order": ORDERS,
        "trial": range(len(results[0].entropies)),
        "bond_dimension": BOND_DIMENSIONS,
    }
    columns = {name: np.ravel([getattr(one, name) for one in results]) for name in ("kl", "nll")}
    return pd.DataFrame(columns, pd.MultiIndex.from_product(levels.values(), names=list(levels)))
