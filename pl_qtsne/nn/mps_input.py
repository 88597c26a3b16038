"""Matrix product states as the input of a trained circuit, which acts through its light cones."""

import copy
from typing import Self

import numpy as np
import torch

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.layered import Angles, AnsatzCircuit
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.circuits.windows import draw_words
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.execution.metering import MeteredRunner
from pl_qtsne.measure.mps_circuits import LightConePlan, LightConeRunner
from pl_qtsne.nn.circuit_function import as_batch, expectations
from pl_qtsne.states.mps import MpsStates

_BYTES_AT_ONCE = 2**29  # of reduced states, where no gradient is taken
_ZERO = np.reshape([1.0, 0.0], (1, 2, 1))


def by_position(
    circuit: AnsatzCircuit, weights: torch.Tensor, words: tuple[Word, ...], positions: np.ndarray
) -> Angles:
    """The circuit for a runner that holds the states: each row has the position of its own."""
    column = positions[:, None].astype(float)
    no_gates = Preparation(np.arange(len(column)), circuit.n_qubits, (), column)
    return circuit.after([no_gates], weights.double(), words)[0]


def charge(spec: DeviceSpec, batch: Angles) -> None:
    """Count a batch in the usage of `qtsne.qubit`, although another runner simulates it."""
    runner = spec.runner(batch.structure.n_wires)
    assert isinstance(runner, MeteredRunner)
    runner.charge(as_batch(batch, spec.shots))


class MpsInput:
    """MPS on the wires of one layer. `order[k]` is the qubit on wire k, and further wires are 0.

    Training keeps the light cones' reduced states, which subsets share.
    """

    def __init__(self, states: MpsStates, order: np.ndarray, n_wires: int) -> None:
        states = states.along(order)
        self._states = [tensors + [_ZERO] * (n_wires - len(order)) for tensors in states.tensors]
        self._sites = np.concatenate([states.sites[order], np.arange(len(order), n_wires)])
        self._rows = np.arange(len(states))
        self._plans: dict[Structure, LightConePlan] = {}
        self._runners: dict[Structure, LightConeRunner] = {}
        self._last_values: dict[tuple[Structure, bytes], torch.Tensor] = {}

    def __getitem__(self, rows: np.ndarray) -> Self:
        """The states at these positions, which may repeat."""
        subset = copy.copy(self)
        subset._rows = self._rows[rows]
        return subset

    def batch(
        self, circuit: AnsatzCircuit, weights: torch.Tensor, words: tuple[Word, ...]
    ) -> Angles:
        return by_position(circuit, weights, words, self._rows)

    def plan_for(self, batch: Angles) -> LightConePlan:
        if (structure := batch.structure) not in self._plans:
            self._plans[structure] = LightConePlan(structure, self._states, self._sites)
        return self._plans[structure]

    def measure(self, batch: Angles, spec: DeviceSpec, rng: np.random.Generator) -> torch.Tensor:
        """The (states, words) values after a `batch`: from the spec's shots, if it has any.

        The gradient is always that of the exact values.
        """
        charge(spec, batch)
        values = self._exact(batch)
        if spec.shots is None:
            return values
        exact = values.detach().numpy()
        drawn = draw_words(exact, batch.structure.words, spec.shots, rng)
        return values + torch.from_numpy(drawn - exact)

    def _exact(self, batch: Angles) -> torch.Tensor:
        structure, plan = batch.structure, self.plan_for(batch)
        if structure not in self._runners:
            trains = batch.shared.requires_grad and torch.is_grad_enabled()
            if not trains and plan.bytes_per_state * len(self._states) > _BYTES_AT_ONCE:
                return self._in_chunks(batch, plan)[self._rows]
            self._runners[structure] = LightConeRunner(plan, self._states)
        return expectations([batch], self._runners[structure], None)

    def _in_chunks(self, batch: Angles, plan: LightConePlan) -> torch.Tensor:
        """The values of all states. They are kept, since a frozen circuit asks in every step."""
        key = batch.structure, batch.shared.detach().numpy().tobytes()
        if key not in self._last_values:
            step, chunks = max(_BYTES_AT_ONCE // plan.bytes_per_state, 1), []
            for start in range(0, len(self._states), step):
                states = self._states[start : start + step]
                own = batch._replace(varying=torch.arange(len(states)).double()[:, None])
                chunks.append(expectations([own], LightConeRunner(plan, states), None))
            self._last_values.clear()
            self._last_values[key] = torch.cat(chunks)
        return self._last_values[key]
