"""Guards on all that a quantum function can read besides its arguments.

The bytecode of the function, and of each function that it can call, names every global and closure
variable on every branch. What is not known to be safe is refused.
"""

import builtins
import dis
import operator
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
import torch
from pennylane.devices import Device
from pennylane.operation import Operator
from pennylane.wires import Wires

from pl_qtsne.circuits.decomposition import parameters_of
from pl_qtsne.plugins.compiled.tracer import UntraceableError, as_numpy, names

_IMMUTABLE = (NoneType, int, float, complex, str, bytes, range, slice, np.number, np.bool_, Wires)
_BUILTINS = names(
    "abs all any bool complex dict divmod enumerate filter float int iter len list map max min "
    "next pow range reversed round set slice sorted str sum tuple zip AssertionError IndexError "
    "NotImplementedError RuntimeError TypeError ValueError"
)
_NUMPY = names(
    "arange array asarray complex128 eye float32 float64 full identity int64 linspace ndindex ones "
    "zeros"
)
_PURE_MODULES = names("math cmath itertools functools _functools _operator")
_PENNYLANE = names("math measurements numpy ops pauli queuing templates wires")
# These draw random numbers, read files or uninitialised memory, or tell a tracer from an array.
_IMPURE = names(
    "RandomLayers QDrift random empty empty_like new_empty from_file get_interface in_backprop "
    "get_deep_interface is_abstract requires_grad attrgetter methodcaller is_ is_not "
    "grad grad_fn base"
)
# These have side effects, or can branch on a type or an error without reading a value.
_REFUSED_OPCODES = names(
    "STORE_GLOBAL DELETE_GLOBAL STORE_ATTR DELETE_ATTR IMPORT_NAME LOAD_NAME LOAD_BUILD_CLASS "
    "STORE_SUBSCR STORE_SLICE DELETE_SUBSCR PUSH_EXC_INFO MATCH_CLASS"
)
# Checking more than this would take longer than calling the function.
_MAX_OBJECTS = 5000
_MAX_ARRAY_BYTES = 2**22
_MISSING = object()


class Guards:
    """A snapshot of what a function can read. Raises `UntraceableError` if that is unknown."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._bindings: list[tuple[Callable[[], Any], Any]] = []
        self._contents: list[tuple[Callable[[], Any], list[Any]]] = []
        self._arrays: list[tuple[Any, tuple[Any, ...]]] = []
        self._seen: dict[int, Any] = {}
        self._visit(function)

    def hold(self) -> bool:
        """Whether everything is as it was."""
        return (
            all(read() is value for read, value in self._bindings)
            and all(are_same(list(read()), items) for read, items in self._contents)
            and all(array_state(array) == state for array, state in self._arrays)
        )

    def _visit(self, value: Any) -> None:
        if isinstance(value, (*_IMMUTABLE, np.dtype, torch.dtype)) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) > _MAX_OBJECTS:
            raise UntraceableError("the function can read too many objects")
        if type(value) in (tuple, list):
            self._watch_items(lambda: value)
        elif type(value) is dict:
            self._watch_items(lambda: (*value, *value.values()))
        elif isinstance(value, np.ndarray | torch.Tensor):
            if value.requires_grad if torch.is_tensor(value) else value.dtype.hasobject:
                raise UntraceableError("the function reads a trainable tensor or an object array")
            if value.nbytes > _MAX_ARRAY_BYTES:
                raise UntraceableError("the function reads a large array")
            self._arrays.append((value, array_state(value)))
        elif isinstance(value, Operator):
            self._visit_operator(value)
        elif type(value) is partial:
            self._visit((value.func, value.args, value.keywords))
        elif type(value) is FunctionType:
            self._visit_function(value)
        elif not _is_pure(value):
            raise UntraceableError(f"the function reads {type(value).__name__}")

    def _visit_operator(self, value: Operator) -> None:
        self._visit(type(value))
        for part in (*getattr(value, "operands", ()), *value.hyperparameters.values()):
            if isinstance(part, Operator):
                self._visit(part)
        parameters = parameters_of(value)
        self._visit(parameters)
        if parameters:
            self._watch_items(lambda: value.data)

    def _visit_function(self, function: FunctionType) -> None:
        code, module = function.__code__, function.__globals__.get("__name__", "")
        cells = {
            name: partial(_contents, cell)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        package, _, submodule = module.partition(".")
        if package in ("pennylane", "autograd", "autoray", "numpy", "torch"):
            is_known = package == "pennylane" and submodule.partition(".")[0] in _PENNYLANE
            is_known |= package in ("autograd", "autoray") or _is_pure(function)
            if not is_known or _IMPURE & {function.__name__, *module.split(".")}:
                raise UntraceableError(f"the function calls {module}.{function.__name__}")
            self._visit([read() for read in cells.values()])  # qp.adjoint(f) holds f
            return
        self._bindings.append((partial(getattr, function, "__code__"), code))
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            self._watch(partial(getattr, function, name), [])
        for opname, name, attributes in set(_reads(code, set(cells))):
            if opname == "LOAD_DEREF":
                self._watch(cells[name], attributes)
            elif name in function.__globals__ or name not in _BUILTINS:
                self._watch(partial(function.__globals__.get, name, _MISSING), attributes)
            else:
                self._bindings.append((partial(function.__globals__.get, name), None))

    def _watch(self, read: Callable[[], Any], attributes: list[str]) -> None:
        """Guard a variable, and the attributes that are read from it while it is a namespace."""
        value = read()
        self._bindings.append((read, value))
        if attributes and _is_namespace(value, attributes[0]):
            self._watch(partial(getattr, value, attributes[0], _MISSING), attributes[1:])
        else:
            self._visit(value)

    def _watch_items(self, read: Callable[[], Any]) -> None:
        items = list(read())
        self._contents.append((read, items))
        for item in items:
            self._visit(item)


def _reads(code: CodeType, free: set[str]) -> Iterator[tuple[str, str, Any]]:
    """Each global or free variable that is loaded, with the chain of attributes that follows."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for k, step in enumerate(steps):
        opname, name = step.opname, step.argval
        is_free = opname.endswith("_DEREF") and name in free
        if (
            opname in _REFUSED_OPCODES
            or (is_free and opname != "LOAD_DEREF")
            or (opname == "IS_OP" and steps[k - 1].opname != "LOAD_CONST")
            or (_is_attribute(step) and (name.startswith("_") or name in _IMPURE))
        ):
            raise UntraceableError(f"{code.co_name} has the instruction {opname} {step.argrepr}")
        if is_free or opname == "LOAD_GLOBAL":
            yield opname, name, tuple(s.argval for s in takewhile(_is_attribute, steps[k + 1 :]))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _reads(constant, free & set(constant.co_freevars))


def _is_namespace(value: Any, attribute: str) -> bool:
    """Whether the attribute is just stored in `value`, as a module's or a setting in `self` is."""
    if isinstance(value, ModuleType) or (isinstance(value, Device) and attribute == "wires"):
        return True
    return (
        attribute in getattr(value, "__dict__", ())
        and not isinstance(value, type)
        and not hasattr(getattr(type(value), attribute, None), "__get__")
    )


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def _is_pure(value: Any) -> bool:
    """Whether a library's class or function gives the same result for the same arguments.

    torch's samplers pass here. They are noticed by their effect on `generator_states`.
    """
    name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    if not callable(value) or name in _IMPURE:
        return False
    if module.startswith("pennylane."):
        return isinstance(value, type) and module.split(".")[1] in _PENNYLANE
    if module == "builtins":
        return name in _BUILTINS and value is getattr(builtins, name)
    return (
        module in _PURE_MODULES
        or isinstance(value, type(np.sum))
        or ((name in _NUMPY or isinstance(value, np.ufunc)) and value is getattr(np, name, None))
        or value is getattr(torch._C._VariableFunctions, name, None)
        or module in ("torch.functional", "torch._C._linalg")
    )


def generator_states() -> tuple[bytes, ...]:
    """The states of torch's and NumPy's global random generators."""
    return torch.get_rng_state().numpy().tobytes(), pickle.dumps(np.random.get_state())  # noqa: NPY002


def array_state(array: Any) -> tuple[Any, ...]:
    """All that can change in an array."""
    values = as_numpy(array)
    return values.dtype, values.shape, getattr(array, "requires_grad", None), values.tobytes()


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def are_same(items: list[Any], others: list[Any]) -> bool:
    """Whether two lists hold the very same objects."""
    return len(items) == len(others) and all(map(operator.is_, items, others))
