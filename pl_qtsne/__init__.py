"""Parametric t-SNE with trained quantum circuits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pl_qtsne import datasets, nn
    from pl_qtsne.estimator import QuantumTSNE

__all__ = ["QuantumTSNE", "datasets", "nn"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pl-qtsne --help` does not wait for torch and PennyLane.
    if name == "QuantumTSNE":
        return import_module("pl_qtsne.estimator").QuantumTSNE
    if name in __all__:
        return import_module(f"pl_qtsne.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
