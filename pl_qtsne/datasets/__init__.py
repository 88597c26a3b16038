"""Built-in data sets, by name."""

from pl_qtsne.datasets.classical import LABELS, load

__all__ = ["LABELS", "load"]
