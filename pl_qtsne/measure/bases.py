"""Measurement settings for shadows: an orthogonal array of strength 2 over X, Y and Z.

Setting s measures a qubit in the basis s·c mod 3, for a vector c of m digits that belongs to the
qubit. Two qubits whose vectors are not multiples of each other see each of the nine pairs of bases
in exactly a ninth of the 3^m settings. There are (3^m − 1) / 2 such vectors.
"""

from itertools import product

import numpy as np

from pl_qtsne.circuits.gates import Gate

LEAST_SETTINGS = 9
# Binding a row of parameters takes a QPU 3 to 24 ms, by IBM's CLOPS, and a shot about 0.3 ms.
SHOTS_PER_ROW = 32

_ANGLES = np.array([[1, 1], [0, 1], [0, 0]]) * np.pi / 2  # of RZ and RX, for X, Y and Z


def balanced_recipes(n_qubits: int, shots: int) -> np.ndarray:
    """The (settings, n_qubits) bases, 0 to 2 for X, Y and Z, among which `shots` are divided.

    They are the fewest that cover all pairs, unless their rows would cost more than their shots.
    The bases then repeat along the qubits: every 13 for 27 settings, and every 40 for 81.
    """
    m = 2
    while (3**m - 1) // 2 < n_qubits and 3 ** (m + 1) * SHOTS_PER_ROW <= shots:
        m += 1
    settings = np.array(list(product(range(3), repeat=m)))
    vectors = np.array([digits for digits in settings[1:] if digits[digits > 0][0] == 1])
    return settings @ vectors[np.arange(n_qubits) % len(vectors)].T % 3


def basis_rotations(recipes: np.ndarray) -> tuple[tuple[Gate, ...], np.ndarray]:
    """The gates that turn each basis into Z, and their (settings, 2 · qubits) angles."""
    places = product(range(recipes.shape[1]), ("RZ", "RX"))
    gates = tuple(Gate(name, (wire,), k) for k, (wire, name) in enumerate(places))
    return gates, _ANGLES[recipes].reshape(len(recipes), -1)
