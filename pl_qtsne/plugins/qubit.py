"""`qtsne.qubit`: the batched simulator as a PennyLane device for any QNode."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.devices import Device, ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from pl_qtsne.plugins.fusion import fuse_gates
from pl_qtsne.plugins.preprocessing import (
    configured,
    name_measured_wires,
    split_rows,
    to_gates,
    unbatch_single_row,
)
from pl_qtsne.plugins.tape_derivatives import FIRST_ORDER_ONLY, jacobian, keep_parameters, pull_back
from pl_qtsne.plugins.tapes import TapeBatch, as_tensor, pauli_readouts, unwrapped
from pl_qtsne.simulator.simulation import Simulation

NAME = "qtsne.qubit"


@simulator_tracking
@single_tape_support
class QubitDevice(Device):
    """A state-vector simulator that runs a broadcast batch in vector lanes and on threads.

    Exact results are differentiated by the adjoint method, and sampled ones by parameter-shift.

    Args:
        wires: The number of wires or their labels. By default, those that a circuit uses.
        shots: The default number of shots. Prefer `qp.set_shots` on the QNode.
        seed: Anything that `numpy.random.default_rng` takes. As on `default.qubit`, "global" draws
            one from NumPy's global generator.
    """

    def __init__(self, wires: Any = None, shots: Any = None, seed: Any = "global") -> None:
        super().__init__(wires=wires, shots=shots)
        self._rng = seeded(seed)

    @property
    def name(self) -> str:
        return NAME

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        if execution_config is None:
            return True
        if execution_config.gradient_method not in ("adjoint", "best"):
            return False
        if execution_config.derivative_order > 1:
            return False
        if circuit is None:
            return True
        sparse = any(isinstance(m.obs, qp.SparseHamiltonian) for m in circuit.measurements)
        return not (circuit.shots or sparse)

    supports_vjp = supports_derivatives

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = configured(NAME, config, self.wires, circuit)
        if config.gradient_method not in ("adjoint", "best"):
            return config
        # A batch's full Jacobian is quadratic in its size, but JAX needs it for `jax.jacobian`.
        return replace(
            config,
            gradient_method="adjoint",
            use_device_gradient=True,
            use_device_jacobian_product=not _is_jax(config),
            grad_on_execution=False,
        )

    def preprocess_transforms(self, execution_config: ExecutionConfig | None = None) -> Any:
        config = execution_config or ExecutionConfig()
        adjoint = config.gradient_method == "adjoint"
        pipeline = qp.CompilePipeline()
        pipeline.add_transform(qp.defer_measurements, allow_postselect=False)
        pipeline.add_transform(name_measured_wires, self.wires)
        pipeline.add_transform(to_gates, differentiates=adjoint, takes_amplitudes=True)
        if adjoint and _is_jax(config):
            # PennyLane's JAX interface takes Jacobians by scalar parameters only.
            pipeline.add_transform(split_rows)
        elif adjoint and config.interface.value != "numpy" and not self.tracker.active:
            pipeline.add_transform(fuse_gates, config.interface.value)
        if adjoint and config.interface.value in ("torch", "autograd"):
            pipeline.add_transform(keep_parameters)
        if not adjoint:
            pipeline.add_transform(unbatch_single_row)
        pipeline.add_transform(
            preprocess.device_resolve_dynamic_wires, wires=self.wires, allow_resets=False
        )
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=NAME)
        pipeline.add_transform(
            preprocess.validate_measurements,
            analytic_measurements=qp.devices.default_qubit.accepted_analytic_measurement,
            sample_measurements=qp.devices.default_qubit.accepted_sample_measurement,
            name=NAME,
        )
        return pipeline

    def execute(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        return tuple(self._measure(tape.map_to_standard_wires()) for tape in circuits)

    def compute_vjp(
        self, circuits: Any, cotangents: Any, execution_config: ExecutionConfig | None = None
    ) -> Any:
        for_torch = execution_config is not None and execution_config.interface.value == "torch"
        if for_torch and sys.modules["torch"].is_grad_enabled():  # as create_graph=True leaves it
            raise DeviceError(FIRST_ORDER_ONLY)
        return tuple(
            pull_back(tape.map_to_standard_wires(), cotangent, for_torch)
            for tape, cotangent in zip(circuits, cotangents, strict=True)
        )

    def compute_derivatives(
        self, circuits: Any, execution_config: ExecutionConfig | None = None
    ) -> Any:
        tapes = (tape.map_to_standard_wires() for tape in circuits)
        return tuple(jacobian(tape, self._measure(tape)) for tape in tapes)

    def execute_and_compute_derivatives(
        self, circuits: Any, execution_config: ExecutionConfig | None = None
    ) -> Any:
        tapes = [tape.map_to_standard_wires() for tape in circuits]
        results = tuple(map(self._measure, tapes))
        return results, tuple(map(jacobian, tapes, results))

    def _measure(self, tape: QuantumScript) -> Any:
        readouts = pauli_readouts(tape)
        simulation = Simulation(TapeBatch(tape, readouts).batch)
        batched = tape.batch_size is not None
        if readouts is not None:
            values = simulation.values @ readouts.coefficients + readouts.offsets
            results = list(np.ascontiguousarray(values.T) if batched else values[0])
        elif not tape.shots:
            state = as_tensor(simulation.states, tape)
            results = [qp.devices.qubit.measure(m, state, batched) for m in tape.measurements]
        else:
            state = as_tensor(simulation.states, tape)
            results = qp.devices.qubit.measure_with_samples(
                tape.measurements, state, tape.shots, batched, rng=self._rng
            )
            if tape.shots.has_partitioned_shots:
                return tuple(map(unwrapped, results))
        return unwrapped(results)


def seeded(seed: Any) -> np.random.Generator:
    """The generator for a device's `seed`."""
    if isinstance(seed, str) and seed == "global":
        seed = np.random.randint(2**31)  # noqa: NPY002
    return np.random.default_rng(seed)


def _is_jax(config: ExecutionConfig) -> bool:
    return config.interface in (qp.math.Interface.JAX, qp.math.Interface.JAX_JIT)
