"""Pictures of a fit."""

from pl_qtsne.report.chip_plot import plot_layout
from pl_qtsne.report.landscape_plot import plot_landscape
from pl_qtsne.report.plots import plot_map

__all__ = ["plot_landscape", "plot_layout", "plot_map"]
