"""The loss curve and the loss landscape as matplotlib plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from pl_qtsne.report.figures import new_axes

if TYPE_CHECKING:
    from pl_qtsne.analysis.landscape import Landscape

_LEVELS = 16
_FEW_STEPS = 60


def plot_loss(history: Any, *, ax: Any = None) -> Any:
    """Draw `model.history_`, the KL divergence before each step, and return the axes."""
    ax = ax or new_axes()
    ax.plot(history, ".-" if len(history) <= _FEW_STEPS else "-")
    ax.set(xlabel="training step", ylabel="KL divergence")
    ax.set_ylim(0, 1.05 * max(history, default=0) or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(color="0.92")
    return ax


def plot_landscape(landscape: "Landscape", *, ax: Any = None) -> Any:
    """Draw `model.loss_landscape(data)` with the training path on it, and return the axes."""
    ax = ax or new_axes()
    x, y, kl, path, explained = landscape
    # Levels crowd towards the minimum, where the path spends most of its steps.
    levels = kl.min() + max(np.ptp(kl), 1e-9) * np.linspace(0, 1, _LEVELS) ** 2
    colours = ax.contourf(x, y, kl.clip(max=levels[-1]), levels, cmap="viridis_r")
    ax.contour(colours, colors="white", linewidths=0.3)
    ax.figure.colorbar(colours, ax=ax, label="KL divergence", format="%.2f")
    ax.plot(*path.T, ".-", color="tab:red", linewidth=1, markersize=3)
    for point, marker, name in ((path[0], "o", "start"), (path[-1], "*", "end")):
        ax.plot(*point, marker, color="white", mec="black", markersize=9, label=name)
    ax.legend(loc="best", fontsize="small")
    ax.set_xlabel(f"first direction ({explained[0]:.0%} of the variance)")
    ax.set_ylabel(f"second direction ({explained[1]:.0%})")
    return ax
