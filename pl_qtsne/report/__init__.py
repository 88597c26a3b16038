"""Pictures of a fit."""

from pl_qtsne.report.plots import plot_map

__all__ = ["plot_map"]
