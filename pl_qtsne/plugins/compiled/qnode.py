"""`compile_qnode`, and the choice of how each call is answered."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import pennylane as qp
import torch
from pennylane.tape import QuantumScript
from torch.autograd import forward_ad

from pl_qtsne.errors import CircuitError, InputError
from pl_qtsne.plugins.compiled.circuit import TracedCircuit
from pl_qtsne.plugins.compiled.guards import Guards, are_same, generator_states
from pl_qtsne.plugins.compiled.interfaces import Executable
from pl_qtsne.plugins.compiled.signatures import ParametrisedTape, signature, with_inputs
from pl_qtsne.plugins.compiled.tracer import Trace, UntraceableError
from pl_qtsne.plugins.preprocessing import name_measured_wires

# By class, since a subclass or a replaced method may add noise.
_EXACT_DEVICES = {
    "pennylane.devices.default_qubit.DefaultQubit",
    "pennylane_lightning.lightning_qubit.lightning_qubit.LightningQubit",
    "pl_qtsne.plugins.qubit.QubitDevice",
}
_EXACT_GRADIENTS = ("best", "backprop", "adjoint", "parameter-shift", None)
_DEVICE_METHODS = frozenset({"execute", "preprocess", "preprocess_transforms"})
_EAGER_TRACES = 8
_MAX_TRACES = 256
_MAX_STALE_TRACES = 4  # a function whose surroundings change more often is called every time


class _Traces(dict[Any, Any]):
    """Traces by key, with None where the attempt has failed."""

    def __init__(self) -> None:
        self._met: set[int] = set()

    def wants(self, key: Any) -> bool:
        """Whether to trace now. After the first few, a key must come twice: many never do."""
        if key in self or len(self) >= _MAX_TRACES:
            return False
        if len(self) < _EAGER_TRACES or hash(key) in self._met:
            return True
        if len(self._met) >= _MAX_TRACES:
            self._met.clear()
        self._met.add(hash(key))
        return False


def compile_qnode(qnode: qp.QNode) -> "CompiledQNode":
    """A QNode with the same arguments, results and gradients, which is traced once.

    The first call with each set of shapes runs `qnode` itself. Later ones run on the batched
    simulator. Shots, noise, transforms and any device but `default.qubit`, `lightning.qubit` and
    `qtsne.qubit` are left to `qnode` at every call.

    >>> import pennylane as qp
    >>> from pl_qtsne import compile_qnode
    >>> @compile_qnode
    ... @qp.qnode(qp.device("default.qubit"))
    ... def circuit(angle):
    ...     qp.RX(angle, wires=0)
    ...     return qp.expval(qp.Z(0))
    >>> [round(float(circuit(angle)), 4) for angle in (0.0, 1.0)]
    [1.0, 0.5403]
    >>> circuit.mode
    'replayed'
    """
    if type(qnode) not in (qp.QNode, CompiledQNode):
        raise InputError(
            f"compile_qnode takes a QNode, but was given a {type(qnode).__name__}. Make one with "
            "qp.QNode(function, device). For a TorchLayer, compile the QNode that goes into it."
        )
    return CompiledQNode(qnode)


class CompiledQNode(qp.QNode):
    """What `compile_qnode` returns.

    Attributes:
        mode: How the last call was answered. "replayed": from a trace, without calling the
            quantum function. "rebuilt": the function made its tape, and that tape had a trace.
            "qnode": by the QNode's own device.
        reason: Why the last attempt at a trace failed, or None.
    """

    def __init__(self, qnode: qp.QNode) -> None:
        self.__dict__.update(vars(copy.copy(qnode)))
        self.mode: str | None = None
        self.reason: str | None = None
        self._by_arguments = _Traces()  # of (Guards, Executable)
        self._by_tape = _Traces()  # of Executable
        self._n_stale = 0

    def __reduce__(self) -> Any:
        """Copies and pickles leave the traces behind."""
        return CompiledQNode, (copy.copy(self),)

    def __copy__(self) -> qp.QNode:
        """The plain QNode, which is what PennyLane's transforms then work on."""
        plain = super().__copy__()
        for name in ("mode", "reason", "_by_arguments", "_by_tape", "_n_stale"):
            delattr(plain, name)
        return plain

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._is_exact() or "shots" in kwargs:
            self.mode = "qnode"
            return super().__call__(*args, **kwargs)
        inputs: list[Any] = []
        try:
            key = self._settings(), self.func, signature((args, kwargs), inputs)
        except UntraceableError as error:
            self.reason = str(error)
            return self._rebuild(args, kwargs)
        if traced := self._by_arguments.get(key):
            if traced[0].hold():
                return self._run("replayed", traced[1], inputs, lambda: self._rebuild(args, kwargs))
            self._n_stale += 1
            self._by_arguments.pop(key, None)
        if self._n_stale <= _MAX_STALE_TRACES and self._by_arguments.wants(key):
            return self._trace_function(key, inputs, args, kwargs)
        return self._rebuild(args, kwargs)

    def _is_exact(self) -> bool:
        """Whether the simulator gives all that the device would, under the present settings."""
        kind = type(self.device)
        return (
            f"{kind.__module__}.{kind.__name__}" in _EXACT_DEVICES
            and _DEVICE_METHODS.isdisjoint(vars(self.device))
            and self.diff_method in _EXACT_GRADIENTS
            and not (self.shots or self.compile_pipeline or self.gradient_kwargs)
            and not (self.device.tracker.active or qp.capture.enabled())
            and getattr(self.device, "_debugger", None) is None
            and not torch._C._are_functorch_transforms_active()
            and forward_ad._current_level < 0
        )

    def _settings(self) -> tuple[Any, ...]:
        modes = torch.is_grad_enabled(), torch.get_default_dtype()
        return self.device, self._interface, self.diff_method, modes

    def _trace_function(self, key: Any, inputs: list[Any], args: Any, kwargs: Any) -> Any:
        """Answer a call, and then trace the function if that call has changed nothing."""
        guards, generators = self._attempt(lambda: Guards(self.func)), generator_states()
        result = self._rebuild(args, kwargs)

        def tape_of(tracers: Iterator[Any]) -> QuantumScript:
            after: list[Any] = []
            is_same_call = key[-1] == signature((args, kwargs), after) and are_same(inputs, after)
            if not (is_same_call and guards.hold() and generators == generator_states()):
                raise UntraceableError("the function has a side effect or draws random numbers")
            traced_args, traced_kwargs = with_inputs((args, kwargs), tracers)
            tape = qp.tape.make_qscript(self.func)(*traced_args, **traced_kwargs)
            return self._with_named_wires(tape)

        executable = guards and self._attempt(lambda: _compiled(tape_of, inputs, result))
        self._by_arguments[key] = executable and (guards, executable)
        return result

    def _rebuild(self, args: Any, kwargs: Any) -> Any:
        """Call the quantum function once, and run its tape from a trace if there is one."""
        plain = copy.copy(self)
        tape = plain.construct(args, kwargs)

        def on_device() -> Any:
            self.mode = "qnode"
            plain.construct = lambda *_: tape
            return plain(*args, **kwargs)

        found = self._attempt(lambda: ParametrisedTape(self._with_named_wires(tape)))
        if found is None:
            return on_device()
        key = self._settings(), type(plain._qfunc_output), found.key
        if executable := self._by_tape.get(key):
            return self._run("rebuilt", executable, found.inputs, on_device)
        result = on_device()
        if self._by_tape.wants(key):
            self._by_tape[key] = self._attempt(lambda: _compiled(found.bound, found.inputs, result))
        return result

    def _run(
        self, mode: str, executable: Executable, inputs: list[Any], otherwise: Callable[[], Any]
    ) -> Any:
        self.mode = mode
        try:
            return executable(inputs)
        except CircuitError:  # an angle is NaN, and the device decides what that means
            return otherwise()

    def _attempt(self, step: Callable[[], Any]) -> Any:
        """The step's result, or None. If the circuit is at fault, the QNode itself will say so."""
        try:
            with qp.QueuingManager.stop_recording():
                return step()
        except Exception as error:
            self.reason = str(error)
            return None

    def _with_named_wires(self, tape: QuantumScript) -> QuantumScript:
        """The tape with the wires of `qp.state()` and `qp.probs()` listed in the device's order."""
        wires = self.device.wires
        if wires and not wires.contains_wires(tape.wires):
            raise UntraceableError("a wire is not on the device")
        if all(measurement.wires for measurement in tape.measurements):
            return tape
        if wires:
            return qp.devices.preprocess.validate_device_wires(tape, wires)[0][0]
        if self.device.name == "lightning.qubit":
            raise UntraceableError("the order of the device's wires is not known")
        return name_measured_wires(tape, None)[0][0]


def _compiled(
    tape_of: Callable[[Iterator[Any]], QuantumScript], inputs: list[Any], expected: Any
) -> Executable:
    trace = Trace()
    tape = tape_of(iter([trace.input(value) for value in inputs]))
    return Executable(TracedCircuit(tape, trace), inputs, expected)
