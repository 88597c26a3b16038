"""From gates to a transpiled circuit on a chip's qubits."""
