"""Local simulation of transpiled circuits, with the noise of the qubits that they use."""
