"""The quantum annealing ensemble of Kawase, Mitarai and Fujii (Eq. 13)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import InputError, require_count, require_memory, require_positive
from pl_qtsne.seeds import generator
from pl_qtsne.states import States

MAX_QUBITS = 10
MAX_STEPS = 10**6


class Annealing(NamedTuple):
    """The states after each chosen number of steps, the sign of their J, and J[state, i, j]."""

    snapshots: dict[int, States]
    labels: pd.Series
    couplings: np.ndarray


def annealing(
    n_per_sign: int = 100,
    n_qubits: int = 4,
    *,
    total_time: float = 40.0,
    time_step: float = 0.01,
    steps: Sequence[int] | None = None,
    random_state: Any = 0,
) -> Annealing:
    """|−…−⟩ evolved under H(t) = (1 − t/τ) Σ X_i + (t/τ) Σ_{i<j} J_ij Z_i Z_j.

    The J_ij of a state are uniform on [−1, 0] in the first half of the set, and on [0, 1] in the
    second. Each Trotter step is symmetric, with H taken at its midpoint. `steps` are the snapshots
    to keep, by default each quarter of the run.

    Examples:
        >>> from pl_qtsne import datasets
        >>> snapshots, signs, couplings = datasets.annealing(5, 3, total_time=1.0, steps=[50, 100])
        >>> snapshots[100], couplings.shape
        (<States: 10 state vectors of 3 qubits>, (10, 3, 3))
    """
    n_states = 2 * require_count("n_per_sign", n_per_sign)
    require_count("n_qubits", n_qubits, lowest=2, highest=MAX_QUBITS)
    ratio = require_positive("total_time", total_time) / require_positive("time_step", time_step)
    n_steps = require_count("total_time / time_step", round(ratio), highest=MAX_STEPS)
    kept = [n_steps * k // 4 for k in (1, 2, 3, 4)] if steps is None else np.ravel(steps).tolist()
    if not (wanted := {require_count("Each of steps", step, 0, n_steps) for step in kept}):
        raise InputError("steps must name at least one snapshot.")
    require_memory(16 * (6 + len(wanted)) * n_states << n_qubits, "Annealing", "Take fewer states.")

    signs = np.repeat([-1, 1], n_per_sign)
    sizes = generator(random_state).uniform(0, 1, (n_states, n_qubits, n_qubits))
    couplings = np.triu(signs[:, None, None] * sizes, 1)
    spins = 1 - 2 * (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)[::-1] & 1)
    energies = np.einsum("xi,nij,xj->nx", spins, couplings, spins, optimize=True)
    hadamard = reduce(np.kron, [np.array([[1, 1], [1, -1]]) / np.sqrt(2) + 0j] * n_qubits)

    # The state is held in the X basis. Phases of Z Z grow by one fixed factor at each step.
    state = np.zeros((n_states, 2**n_qubits), dtype=complex)
    state[:, -1] = 1
    growth = np.exp(-1j * time_step**2 / total_time * energies)
    phases = np.exp(-0.5j * time_step**2 / total_time * energies)
    snapshots = {}
    with one_blas_thread():
        for step in range(max(wanted) + 1):
            if step in wanted:
                snapshots[step] = States.from_vectors(state @ hadamard)
            field = 1 - (step + 0.5) * time_step / total_time
            half = np.exp(-0.5j * time_step * field * spins.sum(axis=1))
            state = (state * half @ hadamard * phases) @ hadamard * half
            phases *= growth
    labels = pd.Series(np.where(signs < 0, "negative", "positive"), name="sign of J")
    return Annealing(snapshots, labels, couplings + couplings.mT)
