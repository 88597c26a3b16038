"""The PennyLane devices `qtsne.qubit` and `qtsne.qiskit`."""
