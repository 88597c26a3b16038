"""`seriate`: an order for the columns of samples, the qubits of states or the sites of a matrix."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.mps.conversion import holds_mps
from pl_qtsne.seeds import own_generator
from pl_qtsne.seriation import Seriation, seriate_samples, seriate_similarity
from pl_qtsne.states import States

if TYPE_CHECKING:
    from pennylane.devices import Device


def seriate(
    data: Any = None,
    *,
    similarity: Any = None,
    method: str = "auto",
    discrete: Any = "auto",
    n_redraws: int = 20,
    device: "str | Device" = "qtsne.qubit",
    shots: int | None = None,
    assume_local: bool = False,
    budget: float | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
) -> Seriation:
    """The order that minimises Σ_{i<j} W[i, j] · (position_i − position_j)².

    Args:
        data: Samples with a column for each site, bitstrings, or `States`. W is then the mutual
            information between the columns or the qubits.
        similarity: W itself, in place of `data`.
        method: "spectral" is the paper's Fiedler order, "relaxation" the doubly stochastic
            relaxation, and "auto" the lowest cost found.
        discrete: Whether the columns hold categories: "auto", a flag, or a flag for each.
        n_redraws: How often the data is redrawn to judge the order's stability.
        device: Where states given as circuits are measured.
        shots: Shots for each of those circuits. None is exact, unless the device only samples.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget: The QPU seconds that may be spent. A paid device gets nothing without one.
        run_dir: The folder for a paid device's jobs. The budget covers all that is done under it.
        random_state: A seed for the redraws and for shot noise.

    Examples:
        >>> from pl_qtsne import seriate
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> result = seriate(similarity=chain)
        >>> result.order, result.initial_cost, result.cost
        (array([0, 2, 1]), 5.0, 2.0)
    """
    if (data is None) == (similarity is None):
        raise InputError("seriate takes either data or similarity=, and exactly one of them.")
    options: dict[str, Any] = {
        "method": method,
        "n_redraws": n_redraws,
        "random_state": random_state,
    }
    if data is None:
        return seriate_similarity(similarity, **options)
    if holds_mps(data):
        raise InputError("data holds matrix product states. Pass States.from_mps(data).")
    if not isinstance(data, States):
        return seriate_samples(data, discrete=discrete, **options)

    # Only states need PennyLane and torch, which take seconds to import.
    from pl_qtsne.execution.context import ExecutionContext
    from pl_qtsne.execution.device_spec import DeviceSpec
    from pl_qtsne.measure.information import qubit_information

    seriate_similarity(np.zeros((1, 1)), **options)  # refuses bad options before any circuit runs
    rng = own_generator(random_state)
    context = ExecutionContext(device, assume_local, budget, run_dir)
    name = context.name_of("seriate", lambda: [data.identity(), None, shots])
    found = context.execute(name, lambda on: qubit_information(data, DeviceSpec(on, shots, rng)))
    noise = np.mean([found.noise(rng) for _ in range(8)], axis=0) if found.noise else 0.0
    return seriate_similarity(found.similarity, redraw=found.redraw, noise=noise, **options)
