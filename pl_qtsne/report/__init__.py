"""Pictures of a fit, and the page that holds them. Each `plot_` function takes and returns axes."""

from pl_qtsne.report.chip_plot import plot_layout
from pl_qtsne.report.circuit_plot import plot_circuit
from pl_qtsne.report.map_plot import plot_landscape, plot_loss, plot_map
from pl_qtsne.report.page import write_report
from pl_qtsne.report.phase_plot import plot_phases
from pl_qtsne.report.seriation_plots import (
    plot_seriation,
    plot_similarity,
    plot_sites,
    plot_spectrum,
)

__all__ = [
    "plot_circuit",
    "plot_landscape",
    "plot_layout",
    "plot_loss",
    "plot_map",
    "plot_phases",
    "plot_seriation",
    "plot_similarity",
    "plot_sites",
    "plot_spectrum",
    "write_report",
]
