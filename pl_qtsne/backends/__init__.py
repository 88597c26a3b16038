"""Qiskit backends: configs, layout, transpiling, mitigation, local simulation and IBM's service."""
