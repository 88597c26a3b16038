"""Cache keys: all that a trace depends on, apart from the values of its inputs."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pennylane as qp
import torch
from autograd.core import VJPNode
from autograd.numpy.numpy_boxes import ArrayBox
from pennylane.measurements import MeasurementProcess
from pennylane.operation import Operator
from pennylane.ops.op_math.adjoint import Adjoint, AdjointOperation
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from pl_qtsne.circuits.decomposition import ROTATIONS, is_differentiated, parameters_of
from pl_qtsne.circuits.gates import NAMED_GATES, as_gate, decompose
from pl_qtsne.plugins.compiled.guards import array_state
from pl_qtsne.plugins.compiled.tracer import UntraceableError
from pl_qtsne.plugins.tapes import starts_with_amplitudes

_STATIC = frozenset({type(None), bool, int, str, range, Wires, np.int64, np.str_})
_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})
_ARRAYS = frozenset({np.ndarray, qp.numpy.tensor, np.float64, np.float32})
_ROTATIONS = frozenset(getattr(qp, name) for name in ROTATIONS)
_ADJOINTS = (Adjoint, AdjointOperation)
# Their gates depend only on their wires, their hyperparameters and the shapes of their data.
_TEMPLATES = frozenset(
    {qp.Rot, qp.CRot, qp.U1, qp.U2, qp.U3, qp.PauliRot, qp.AngleEmbedding, qp.IQPEmbedding}
    | {qp.QAOAEmbedding, qp.StronglyEntanglingLayers, qp.BasicEntanglerLayers}
    | {qp.SimplifiedTwoDesign}
)


def signature(item: Any, inputs: list[Any]) -> Any:
    """A key for nested arguments. Arrays and floats count by type, and are added to `inputs`."""
    kind = type(item)
    if kind is tuple or kind is list:
        return kind, *[signature(part, inputs) for part in item]
    if kind is dict:
        return kind, tuple(item), *[signature(part, inputs) for part in item.values()]
    if kind in _STATIC:
        return kind, item
    inputs.append(item)
    if kind in _TENSORS and item.is_cpu:
        return item.dtype, item.shape, item.requires_grad
    if kind in _ARRAYS and item.dtype.kind in "biufc":
        return kind, item.dtype, item.shape, getattr(item, "requires_grad", None)
    if kind is float or kind is complex:
        return kind
    if kind is ArrayBox and type(item._node) is VJPNode:
        return kind, signature(item._value, [])
    raise UntraceableError(f"an argument is a {kind.__name__}")


def with_inputs(item: Any, inputs: Iterator[Any]) -> Any:
    """Nested arguments with other inputs, which come in the order that `signature` lists them."""
    kind = type(item)
    if kind is tuple or kind is list:
        return kind([with_inputs(part, inputs) for part in item])
    if kind is dict:
        return {key: with_inputs(part, inputs) for key, part in item.items()}
    return item if kind in _STATIC else next(inputs)


class ParametrisedTape:
    """A tape as a `key`, and the `inputs` that are its rotations' and templates' parameters."""

    def __init__(self, tape: QuantumScript) -> None:
        prepares = starts_with_amplitudes(tape)
        self._tape = decompose(tape, is_differentiated, prepares, _is_template, derivative_order=2)
        self._takes_inputs = list(map(_is_template, self._tape.operations))
        if prepares:
            self._takes_inputs[0] = True
        self.inputs: list[Any] = []
        self.key = (
            *map(self._operator_key, self._tape.operations, self._takes_inputs),
            *map(_measurement_key, tape.measurements),
            # The types of parameters that were decomposed away still decide those of the results.
            signature([op.data for op in tape.operations if not _is_template(op)], []),
        )

    def bound(self, inputs: Iterator[Any]) -> QuantumScript:
        """The tape with other inputs. No constructor runs, since some would read their values."""
        operators = list(self._tape.operations)
        for k in np.flatnonzero(self._takes_inputs):
            operators[k] = copy.copy(operators[k])
            operators[k].data = with_inputs(operators[k].data, inputs)
        return self._tape.copy(operations=operators)

    def _operator_key(self, operator: Operator, takes_inputs: bool) -> Any:
        if not takes_inputs:
            if operator.data and operator.name in NAMED_GATES:
                raise UntraceableError(f"{operator.name} is not PennyLane's own")
            return as_gate(operator, None)
        if type(operator) in _ADJOINTS:
            return Adjoint, self._operator_key(operator.base, True)
        settings = repr(operator.hyperparameters) if type(operator) in _TEMPLATES else None
        return type(operator), operator.wires, settings, signature(operator.data, self.inputs)


def _is_template(operator: Operator) -> bool:
    """Whether an operator is traced whole. A rotation counts as a template of one gate."""
    kind = type(operator)
    if kind in _TEMPLATES:
        gates = filter(callable, operator.hyperparameters.values())
        return all(isinstance(g, type) and g.__module__.startswith("pennylane.") for g in gates)
    return kind in _ROTATIONS or (kind in _ADJOINTS and _is_template(operator.base))


def _measurement_key(measurement: MeasurementProcess) -> Any:
    observable, terms = measurement.obs, None
    if observable is not None:
        parameters = parameters_of(observable)
        if any(map(is_differentiated, parameters)):
            raise UntraceableError("an observable is trainable")
        if observable.pauli_rep is None:
            terms = array_state(qp.matrix(observable))
        else:
            terms = tuple((word, complex(rate)) for word, rate in observable.pauli_rep.items())
        terms = terms, *map(array_state, parameters)
    return type(measurement), measurement.wires, terms
