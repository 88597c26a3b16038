"""A tape's derivatives by the adjoint method, in the forms that PennyLane asks a device for."""

from typing import Any

import numpy as np
import pennylane as qp
from autograd.tracer import isbox
from pennylane.devices.preprocess import null_postprocessing
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from pl_qtsne.plugins.tapes import TapeBatch, as_tensor, pauli_readouts, unwrapped
from pl_qtsne.simulator.simulation import Simulation

FIRST_ORDER_ONLY = (
    "This gradient is being differentiated again, and the adjoint method would get that wrong. "
    "Pass max_diff=2 to the QNode."
)


@qp.transform
def keep_parameters(tape: QuantumScript) -> Any:
    """Copy the gates' parameters, which the caller may overwrite before the gradient is taken."""

    def copied(value: Any) -> Any:
        if isbox(value) and isbox(value._value):
            raise DeviceError(FIRST_ORDER_ONLY)
        if isinstance(value, np.ndarray):
            return value.copy()
        return value.clone() if hasattr(value, "clone") else value

    def kept(step: Any) -> Any:
        data = list(map(copied, step.data))
        return qp.ops.functions.bind_new_parameters(step, data) if data else step

    with qp.QueuingManager.stop_recording():
        return (tape.copy(operations=list(map(kept, tape.operations))),), null_postprocessing


def jacobian(tape: QuantumScript, result: Any) -> Any:
    """For each measurement and trainable parameter, an array of both their shapes."""
    outputs = [np.asarray(part) for part in ([result] if len(tape.measurements) == 1 else result)]

    def gradients(measurement: int, entry: tuple[int, ...], weight: complex) -> tuple[Any, ...]:
        cotangents = [np.zeros_like(output) for output in outputs]
        cotangents[measurement][entry] = weight
        return pull_back(tape, unwrapped(cotangents), for_torch=False)

    blocks = []
    for k, output in enumerate(outputs):
        rows = []
        for entry in np.ndindex(output.shape):
            row = gradients(k, entry, 1)
            if np.iscomplexobj(output):
                row = tuple(a + 1j * b for a, b in zip(row, gradients(k, entry, -1j), strict=True))
            rows.append(row)
        columns = (np.array(column) for column in zip(*rows, strict=True))
        blocks.append(unwrapped([c.reshape(output.shape + c.shape[1:]) for c in columns]))
    return unwrapped(blocks)


def pull_back(tape: QuantumScript, cotangent: Any, for_torch: bool) -> tuple[Any, ...]:
    """One derivative for each trainable parameter, in that parameter's shape."""
    cotangents = [cotangent] if len(tape.measurements) == 1 else list(cotangent)
    n_gate_parameters = sum(len(operator.data) for operator in tape.operations)
    in_observables = [k for k in tape.trainable_params if k >= n_gate_parameters]
    readouts = None if in_observables else pauli_readouts(tape)
    compiled = TapeBatch(tape, readouts)
    simulation = Simulation(compiled.batch, differentiable=True)
    gradients: dict[int, np.ndarray] = {}
    if readouts is not None:
        weights = np.column_stack([np.ravel(part) for part in cotangents]).real
        by_output = weights @ readouts.coefficients.T
    else:
        by_output, gradients = _through_measurements(
            tape, simulation.states, cotangents, in_observables
        )
    gradient = simulation.gradient(by_output, by_amplitudes=0 in tape.trainable_params)
    derivatives = (
        gradients[k] if k in gradients else compiled.derivative(k, gradient)
        for k in tape.trainable_params
    )
    # By a complex parameter, torch wants ∂/∂Re + i·∂/∂Im, and autograd and JAX its conjugate.
    if for_torch:
        return Ragged(map(np.asarray, derivatives))
    return tuple(np.asarray(np.conj(derivative)) for derivative in derivatives)


class Ragged(tuple[Any, ...]):
    """Derivatives of unlike shapes, which PennyLane's torch interface squeezes to count them."""

    def squeeze(self) -> np.ndarray:
        return np.empty(len(self))


def _through_measurements(
    tape: QuantumScript, states: np.ndarray, cotangents: list[Any], in_observables: list[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Let torch differentiate PennyLane's own measurements by the states and the observables."""
    import torch  # here, so that loading the plugin does not wait for it

    parameters = tape.get_parameters(trainable_only=False)
    with torch.enable_grad():
        leaves = [torch.tensor(states, requires_grad=True)]
        leaves += [
            torch.tensor(np.asarray(parameters[k]), requires_grad=True) for k in in_observables
        ]
        measurements = tape.bind_new_parameters(leaves[1:], in_observables).measurements
        state, batched = as_tensor(leaves[0], tape), tape.batch_size is not None
        total: Any = sum(
            (qp.devices.qubit.measure(m, state, batched) * torch.tensor(np.array(weight))).sum()
            for m, weight in zip(measurements, cotangents, strict=True)
        )
        gradients = torch.autograd.grad(torch.real(total), leaves, materialize_grads=True)
    by_state, *others = (derivative.numpy(force=True) for derivative in gradients)
    return by_state, dict(zip(in_observables, others, strict=True))
