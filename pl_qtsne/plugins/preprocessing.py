"""The tape transforms that `qtsne.qubit` and `qtsne.qiskit` share, and their parameter-shift."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pennylane as qp
from pennylane.devices import ExecutionConfig, preprocess
from pennylane.exceptions import DeviceError
from pennylane.measurements import ClassicalShadowMP, ShadowExpvalMP
from pennylane.operation import Operator
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from pl_qtsne.circuits.decomposition import (
    STATE_PREPARATIONS,
    first_preparation,
    is_differentiated,
    parameters_of,
)
from pl_qtsne.circuits.gates import NAMED_GATES, decompose
from pl_qtsne.plugins.tapes import starts_with_amplitudes

Transformed = tuple[Sequence[QuantumScript], Callable[..., Any]]

_SHADOWS = (ClassicalShadowMP, ShadowExpvalMP)


def configured(
    name: str, config: ExecutionConfig | None, wires: Wires | None, circuit: QuantumScript | None
) -> ExecutionConfig:
    """`config` with our parameter-shift for PennyLane's. Measurements must be deferred."""
    config = config or ExecutionConfig()
    if config.mcm_config.mcm_method not in (None, "deferred"):
        raise DeviceError(
            f"{name} defers mid-circuit measurements, so mcm_method must be 'deferred', "
            f"but it is {config.mcm_config.mcm_method!r}."
        )
    if circuit and config.gradient_method and config.interface.value == "numpy":
        # PennyLane finds the interface from `data`, and so misses a trainable H in evolve(H, t).
        nested = (
            op for op in circuit.operations if op.name not in NAMED_GATES and op.arithmetic_depth
        )
        if hidden := [p for op in nested for p in parameters_of(op) if is_differentiated(p)]:
            config = replace(config, interface=qp.math.get_interface(*hidden))
    if config.gradient_method is not qp.gradients.param_shift:
        return config
    own = {"device_wires": wires, "order": config.derivative_order}
    options = {**config.gradient_keyword_arguments, **own}
    return replace(config, gradient_method=parameter_shift, gradient_keyword_arguments=options)


@qp.transform
def name_measured_wires(tape: QuantumScript, device_wires: Wires | None) -> Transformed:
    """On a device without wires, let a measurement of all wires list them as default.qubit does.

    That order is the circuit's own, so it must be read before any gate is decomposed.
    """
    if (
        device_wires
        or all(measurement.wires or measurement.obs for measurement in tape.measurements)
        or any(operator.name == "Allocate" for operator in tape.operations)
    ):
        return (tape,), preprocess.null_postprocessing
    acted_on = {wire for operator in tape.operations for wire in operator.wires}
    order = Wires(range(tape.num_wires))
    if acted_on != set(range(len(acted_on))) or set(tape.wires) != set(order):
        accepts = qp.devices.default_qubit.stopping_condition
        order = preprocess.decompose(tape, accepts)[0][0].wires
    return preprocess.validate_device_wires(tape, order)


@qp.transform
def to_gates(
    tape: QuantumScript,
    differentiates: bool,
    takes_amplitudes: bool,
    order: int = 1,
    shifts: bool = False,
) -> Transformed:
    """Rewrite a tape in the simulator's gates, with a tape for each row if it cannot broadcast.

    Args:
        differentiates: Whether trainable parameters must end up as angles.
        takes_amplitudes: Whether a state vector at the start stays as it is.
        order: The highest derivative that will be taken.
        shifts: Whether a gate with its own shift rule stays whole, since that takes fewer circuits.
    """

    def varies(parameter: Any) -> bool:
        return differentiates and qp.math.requires_grad(parameter)

    keeps = takes_amplitudes and starts_with_amplitudes(tape)

    def rewritten(tape: QuantumScript, **keywords: Any) -> QuantumScript:
        if not keeps and order == 1 and starts_with_amplitudes(tape):
            with qp.QueuingManager.stop_recording():
                tape = tape.copy(operations=[*first_preparation(tape[0]), *tape.operations[1:]])
        return decompose(tape, varies, keeps, derivative_order=order, **keywords)

    def stays(operator: Operator) -> bool:
        return _is_batch_of_matrices(operator) or _has_shift_rule(operator)

    tape = rewritten(tape, keep=stays if shifts else _is_batch_of_matrices)
    takes_shadows = any(isinstance(m, _SHADOWS) for m in tape.measurements)
    if (takes_shadows and tape.batch_size) or any(
        map(_is_batch_of_matrices, tape.operations[keeps:])
    ):
        rows, stack = split_rows(tape)
        return tuple(map(rewritten, rows)), stack
    return (tape,), preprocess.null_postprocessing


def _has_shift_rule(operator: Operator) -> bool:
    """By its class. For other operators, PennyLane guesses one, or falls back on differences."""
    declared = getattr(type(operator), "grad_method", None) == "A"
    return declared and not operator.arithmetic_depth and operator.batch_size is None


def _is_batch_of_matrices(operator: Operator) -> bool:
    """Rows of a batch can differ only in their angles."""
    if operator.name in NAMED_GATES or not operator.data or operator.batch_size is None:
        return False
    if isinstance(operator, qp.ops.Exp | qp.ops.Prod):
        return False
    if isinstance(operator, qp.ops.Controlled | qp.ops.Adjoint):
        return _is_batch_of_matrices(operator.base)
    return isinstance(operator, STATE_PREPARATIONS) or (
        operator.has_matrix and (not operator.has_decomposition or any(operator.ndim_params))
    )


@qp.transform
def split_rows(tape: QuantumScript) -> Transformed:
    """`broadcast_expand` for a decomposed tape. It leaves a MultiRZ the batch size that it had."""
    rows, stack = qp.transforms.broadcast_expand(tape)

    def renewed(op: Operator) -> Operator:
        return qp.MultiRZ(*op.data, op.wires) if op.name == "MultiRZ" else op

    with qp.QueuingManager.stop_recording():
        return [row.copy(operations=map(renewed, row.operations)) for row in rows], stack


@qp.transform
def unbatch_single_row(tape: QuantumScript) -> Transformed:
    """With shots, PennyLane would squeeze away the axis of a batch of one."""
    if tape.shots and tape.batch_size == 1:
        return split_rows(tape)
    return (tape,), preprocess.null_postprocessing


@qp.transform
def _unbatch_for_shifts(tape: QuantumScript, broadcasts_shifts: bool) -> Transformed:
    """PennyLane shifts only scalars, and would mix up a batch of shifts with the tape's own."""
    batched = [op for op in tape.operations if op.batch_size is not None]
    if batched and (
        broadcasts_shifts
        or tape.batch_size == 1
        or any(qp.math.requires_grad(value) for op in batched for value in op.data)
    ):
        return split_rows(tape)
    return (tape,), preprocess.null_postprocessing


def _expand_for_shifts(
    tape: QuantumScript, device_wires: Wires | None, order: int, **options: Any
) -> Transformed:
    is_constant = starts_with_amplitudes(tape) and not is_differentiated(tape[0].data[0])
    pipeline = qp.CompilePipeline()
    pipeline.add_transform(qp.defer_measurements, allow_postselect=False)
    pipeline.add_transform(name_measured_wires, device_wires)
    pipeline.add_transform(to_gates, True, takes_amplitudes=is_constant, order=order, shifts=True)
    pipeline.add_transform(_freeze_constants)
    pipeline.add_transform(_unbatch_for_shifts, options.get("broadcast", False))
    pipeline.add_transform(qp.transform(qp.gradients.param_shift.expand_transform))
    tapes, postprocessing = pipeline([tape])
    for each in tapes:
        parameters = each.get_parameters(trainable_only=False)
        each.trainable_params = qp.math.get_trainable_indices(parameters)
    return tapes, lambda results: postprocessing(results)[0]


@qp.transform
def _freeze_constants(tape: QuantumScript) -> Transformed:
    """Unwrap the `qp.numpy` matrices and state vectors by which no derivative is being taken."""
    parameters = tape.get_parameters(trainable_only=False)
    places = [k for k, p in enumerate(parameters) if isinstance(p, qp.numpy.tensor) and p.ndim]
    if places:
        tape = tape.bind_new_parameters([parameters[k].unwrap() for k in places], places)
    return (tape,), preprocess.null_postprocessing


@partial(qp.transform, expand_transform=_expand_for_shifts, final_transform=True)
def parameter_shift(
    tape: QuantumScript, device_wires: Wires | None, order: int, **options: Any
) -> Transformed:
    """PennyLane's parameter-shift on gates that have a rule, and never with finite differences.

    On samples, those would divide the shot noise by a step of 1e-7.
    """
    operators = [tape.par_info[parameter]["op"] for parameter in tape.trainable_params]
    for operator in operators:
        if getattr(operator, "grad_method", None) == "F":
            raise DeviceError(
                f"{operator.name} has no parameter-shift rule, and finite differences of samples "
                "are noise. Write a trainable observable as a qp.Hamiltonian of Pauli words."
            )
    if operators:  # PennyLane fails if only global phases are left to shift
        shifted = [k for k, operator in enumerate(operators) if operator.name != "GlobalPhase"]
        options = {"argnum": shifted} | options
    return qp.gradients.param_shift(tape, **options | {"fallback_fn": None})
