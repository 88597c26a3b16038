"""Figs. 2 to 4 of the qubit-seriation paper."""

from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from pl_qtsne.reproduce.seriation_experiments import (
    BOND_DIMENSIONS,
    DATA_SETS,
    ORDERS,
    SAMPLE_COUNTS,
    Trials,
)
from pl_qtsne.seriation import Seriation

_N_CLUSTERS = 3
_BAND = "median, and the 10th to 90th percentile"


def order_figure(results: list[Trials]) -> Figure:
    """Fig. 2: the KL after training and during it, in a column for each data set."""
    n_trials = len(results[0].entropies)
    figure = _figure(f"Fig. 2. Born machines in {n_trials:,} trials: {_BAND}", height=7)
    columns = figure.subplots(2, len(DATA_SETS)).T
    for data, trials, (final, during) in zip(DATA_SETS, results, columns, strict=True):
        for order, curves, colour in zip(ORDERS, trials.curves, ("C0", "C3"), strict=True):
            _band(final, BOND_DIMENSIONS, curves[..., -1], color=colour, label=f"{order} order")
            medians = zip(BOND_DIMENSIONS, np.median(curves, axis=0), (":", "--", "-"), strict=True)
            for size, median, style in medians:
                during.plot(median, style, color=colour, label=f"{order}, χ = {size}")
        final.set(title=data.name, xlabel="bond dimension χ", xticks=BOND_DIMENSIONS, ylim=0)
        during.set(xlabel="step", xscale="symlog", xlim=0, ylim=0)
    for ax, label in zip(columns[0], ("final KL (nats)", "median KL (nats)"), strict=True):
        ax.set_ylabel(label)
        ax.legend(frameon=False)
    return figure


def tree_figure(couplings: np.ndarray, result: Seriation) -> Figure:
    """Fig. 3: an Ising tree, beside what the samples of its ground state reveal of it."""
    figure = _figure("Fig. 3. An Ising tree, coloured by the spectral clusters of its samples", 5.5)
    drawing, embedding = figure.subplots(1, 2)
    colours = [f"C{cluster}" for cluster in result.clusters(_N_CLUSTERS)]
    edges = np.argwhere(np.triu(couplings))
    layout = nx.kamada_kawai_layout(nx.from_numpy_array(couplings, edge_attr=None))
    places = np.array([layout[spin] for spin in range(len(couplings))])
    _graph(drawing, places, edges, 3 * np.abs(couplings[*edges.T]) ** 2, colours)
    for edge in edges:
        label = f"{couplings[*edge]:.2f}".replace("-", "−")
        box = {"color": "white", "pad": 1}
        drawing.text(*places[edge].mean(axis=0), label, ha="center", va="center", size=8, bbox=box)
    drawing.set_title("The couplings J")
    drawing.set_axis_off()
    # The eigenvectors of L single out weakly bound spins, and on linear axes the rest overlap.
    points = result.embedding(2)
    points = points - np.median(points, axis=0)
    x_width, y_width = np.percentile(np.abs(points), 25, axis=0)
    embedding.set_xscale("asinh", linear_width=x_width)
    embedding.set_yscale("asinh", linear_width=y_width)
    for axis, width in ((embedding.xaxis, x_width), (embedding.yaxis, y_width)):
        ticks = [tick for tick in (0.01, 0.03, 0.1, 0.3, 1) if tick > 0.6 * width]
        axis.set_major_locator(FixedLocator([*np.negative(ticks), 0, *ticks]))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(FixedLocator([]))
    _graph(embedding, points, np.asarray(result.sparse_graph()), 1.0, colours)
    embedding.set(
        title="The embedding and its sparse graph, magnified at the centre",
        xlabel="Fiedler vector $x_1$, less its median",
        ylabel="$x_2$, less its median",
    )
    return figure


def gap_figure(spectra: list[np.ndarray]) -> Figure:
    """Fig. 4: the gap above λ₁, in nats and as a share of the eigenvalue above it."""
    figure = _figure(f"Fig. 4. The spectral gap in {len(spectra[0]):,} trials: {_BAND}", height=7)
    columns = figure.subplots(2, len(DATA_SETS), sharex=True).T
    for data, values, (absolute, relative) in zip(DATA_SETS, spectra, columns, strict=True):
        k = data.n_vectors
        gaps, upper = values[..., k + 1] - values[..., k], values[..., k + 1]
        _band(absolute, SAMPLE_COUNTS, gaps, color="C0")
        _band(relative, SAMPLE_COUNTS, gaps / np.maximum(upper, 1e-9), color="C2")
        gap = rf"\lambda_{k + 1} - \lambda_{k}"
        absolute.set(title=data.name, ylabel=f"${gap}$ (nats)", xscale="log", ylim=0)
        relative.set(xlabel="samples", ylabel=rf"$({gap})\,/\,\lambda_{k + 1}$", ylim=(0, 1))
    return figure


def _figure(title: str, height: float) -> Figure:
    figure = Figure(figsize=(12, height), dpi=130, layout="constrained")
    figure.suptitle(title)
    return figure


def _band(ax: Any, x: Any, values: np.ndarray, color: str, label: str | None = None) -> None:
    low, median, high = np.percentile(values, [10, 50, 90], axis=0)
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    ax.plot(x, median, "o-", color=color, label=label, clip_on=False)


def _graph(ax: Any, places: np.ndarray, edges: np.ndarray, widths: Any, colours: list[str]) -> None:
    lines = LineCollection(list(places[edges]), color="0.6", linewidths=widths, zorder=1)
    ax.add_collection(lines, autolim=False)
    ax.scatter(*places.T, s=220, c=colours, edgecolors="white", zorder=2)
    for spin, place in enumerate(places):
        ax.text(*place, spin, ha="center", va="center", color="white", size=9)
