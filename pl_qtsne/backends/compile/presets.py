"""Qiskit's preset pass managers, safe to build on any thread."""

from importlib import import_module
from typing import Any

from qiskit.transpiler import StagedPassManager, generate_preset_pass_manager


def preset_passes(*arguments: Any, **keywords: Any) -> StagedPassManager:
    """`generate_preset_pass_manager`, with IBM's client imported first.

    Qiskit would load it through a plugin's submodule, which fails while another thread imports it.
    """
    import_module("qiskit_ibm_runtime")
    return generate_preset_pass_manager(*arguments, **keywords)
