"""Parametric t-SNE with trained quantum circuits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pl_qtsne import datasets, nn
    from pl_qtsne.analysis.phases import find_phases
    from pl_qtsne.compression import StateCompressor
    from pl_qtsne.estimator import QuantumTSNE
    from pl_qtsne.io.reading import read_data
    from pl_qtsne.loading.compilation import compile_states
    from pl_qtsne.measure.collection import collect_shadows
    from pl_qtsne.measure.fidelity import fidelity_matrix, overlap_matrix, overlap_qnode
    from pl_qtsne.ordering import seriate
    from pl_qtsne.plugins.compiled.qnode import compile_qnode
    from pl_qtsne.states import States

__all__ = [
    "QuantumTSNE",
    "StateCompressor",
    "States",
    "collect_shadows",
    "compile_qnode",
    "compile_states",
    "datasets",
    "fidelity_matrix",
    "find_phases",
    "nn",
    "overlap_matrix",
    "overlap_qnode",
    "read_data",
    "seriate",
]
_HOMES = {
    "QuantumTSNE": "estimator",
    "StateCompressor": "compression",
    "States": "states",
    "collect_shadows": "measure.collection",
    "compile_qnode": "plugins.compiled.qnode",
    "compile_states": "loading.compilation",
    "find_phases": "analysis.phases",
    "read_data": "io.reading",
    "seriate": "ordering",
    **dict.fromkeys(["fidelity_matrix", "overlap_matrix", "overlap_qnode"], "measure.fidelity"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pl-qtsne --help` does not wait for torch and PennyLane.
    if name in _HOMES:
        return getattr(import_module(f"pl_qtsne.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"pl_qtsne.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
