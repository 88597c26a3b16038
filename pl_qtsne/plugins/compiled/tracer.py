"""Stand-ins for arrays, which record what is computed from them and never reveal a value."""

import copy
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import autograd.numpy as anp
import autoray
import numpy as np
import torch
from autograd.tracer import getval, isbox


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METADATA = names(
    "shape ndim ndimension dim dtype device size numel is_complex iscomplexobj requires_grad"
)
_REARRANGING = names("getitem reshape flatten ravel transpose permute squeeze unsqueeze t T")
_ARITHMETIC = names("add sub mul truediv floordiv mod pow matmul")
_UNREFLECTED = names("neg pos abs lt le gt ge")
# These change no operand and draw no random number, and their result's shape depends on no value.
_FUNCTIONS = names(
    "div true_divide remainder sin cos tan asin acos atan atan2 arcsin arccos arctan arctan2 "
    "sinh cosh tanh exp expm1 log log1p log2 sqrt square sign floor ceil round sigmoid relu "
    "softplus softmax clip clamp minimum maximum where sum mean prod cumsum std var amin amax "
    "norm linalg_norm linalg_vector_norm dot outer einsum tensordot linear stack hstack vstack "
    "cat concatenate flip roll expand_dims moveaxis swapaxes view real imag conj to astype "
    "double float clone copy detach contiguous"
)
_PURE = _REARRANGING | _ARITHMETIC | _UNREFLECTED | _FUNCTIONS


class UntraceableError(Exception):
    """The circuit reads a traced value, or does something that a trace cannot repeat."""


@dataclass
class Trace:
    """The tracers of one trace, in the order of their making. The first ones are its inputs."""

    tracers: list["Tracer"] = field(default_factory=list)
    refusal: str | None = None  # kept, since a library may swallow the exception

    def input(self, value: Any) -> "Tracer":
        return self.add(value, None)

    def add(self, value: Any, call: "Call | None") -> "Tracer":
        kind = TorchTracer if torch.is_tensor(value) else NumpyTracer
        self.tracers.append(kind(self, value, call))
        return self.tracers[-1]

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = reason
        raise UntraceableError(reason)


class Slot(NamedTuple):
    """The place of a tracer in its trace."""

    position: int


class Call(NamedTuple):
    """A recorded call, whose arguments hold a `Slot` for each tracer."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: list[int]

    def evaluate(self, values: Any) -> Any:
        def filled(item: Any) -> Any:
            return values[item.position] if type(item) is Slot else item

        return self.function(*_mapped(filled, self.args), **_mapped(filled, self.kwargs))


class View(NamedTuple):
    """scale · source.ravel()[indices] + offset, where `source` is a tracer's position."""

    source: int
    indices: np.ndarray
    scale: float = 1.0
    offset: float = 0.0


class Tracer:
    """An array of which only the shape and the dtype can be read."""

    def __init__(self, trace: Trace, value: Any, call: Call | None) -> None:
        self._trace, self._value, self._call = trace, value, call
        self._position = len(trace.tracers)
        self._view: View | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._value, name)
        if name in _METADATA:
            return found
        if not callable(found):
            return self._record(name, operator.attrgetter(name), self)

        def method(value: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(value, name)(*args, **kwargs)

        return lambda *args, **kwargs: self._record(name, method, self, *args, **kwargs)

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator["Tracer"]:
        return iter([self[k] for k in range(len(self))])

    def __getitem__(self, index: Any) -> "Tracer":
        return self._record("getitem", operator.getitem, self, index)

    def __copy__(self) -> "Tracer":
        return self

    def _record(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        trace, operands = self._trace, dict[int, Any]()

        def slotted(item: Any) -> Any:
            if isinstance(item, Tracer):
                operands[item._position] = item._value
                return Slot(item._position)
            return copy.deepcopy(item)  # the function may reuse a buffer

        call = Call(function, _mapped(slotted, args), _mapped(slotted, kwargs), list(operands))
        if name in _METADATA:
            return call.evaluate(operands)
        is_pure = name in _PURE or isinstance(getattr(np, name, None), np.ufunc)
        if not is_pure or kwargs.get("out") is not None or kwargs.get("inplace"):
            trace.refuse(f"{name} is not a traceable function")
        if name not in _ARITHMETIC and any(
            name in _REARRANGING or value_of(tracer).dtype.kind in "iu"
            for tracer in _tracers_in((args[1:], kwargs))
        ):
            trace.refuse("an index, an axis or a shape depends on an argument")
        value = call.evaluate(operands)
        if not hasattr(value, "shape") and not isinstance(getval(value), float):
            trace.refuse(f"{name} does not return an array")
        result = trace.add(value, call)
        result._view = self._view_after(name, call, value)
        return result

    def _view_after(self, name: str, call: Call, result: Any) -> View | None:
        """Indexing and arithmetic with a constant fold into one gather, which is much faster."""
        if name in _REARRANGING:
            view = view_of(self)
            indices = torch.tensor(view.indices) if torch.is_tensor(result) else view.indices
            return view._replace(indices=np.asarray(call.evaluate({self._position: indices})))
        constants = [item for item in call.args if type(item) is not Slot]
        if call.kwargs or len(call.args) != len(constants) + 1:
            return None
        if not all(type(item) in (int, float, np.float64) for item in constants):
            return None
        match name, constants, type(call.args[0]) is Slot:
            case "neg" | "negative", [], _:
                scale, offset = -1.0, 0.0
            case "mul" | "multiply", [constant], _:
                scale, offset = constant, 0.0
            case "truediv", [constant], True if constant:
                scale, offset = 1 / constant, 0.0
            case "add", [constant], _:
                scale, offset = 1.0, constant
            case "sub" | "subtract", [constant], is_first:
                scale, offset = (1.0, -constant) if is_first else (-1.0, constant)
            case _:
                return None
        dtypes = {as_numpy(result).dtype.char, as_numpy(self._value).dtype.char}
        rounds = offset or abs(math.frexp(scale)[0]) != 0.5
        if dtypes != {"d"} and (dtypes != {"f"} or rounds):
            return None  # single precision must round as it does in the QNode
        view = view_of(self)
        return view._replace(scale=scale * view.scale, offset=scale * view.offset + offset)


class TorchTracer(Tracer):
    __array_ufunc__ = None  # NumPy's scalars then call the reflected operators

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        first = _tracers_in((args, kwargs))[0]
        return first._record(function.__name__, function, *args, **kwargs or {})


class NumpyTracer(Tracer):
    """For NumPy's and autograd's arrays, and for floats."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or len(args) != ufunc.nin:
            self._trace.refuse(f"{ufunc.__name__}.{method} is not a traceable function")
        return self.__array_function__(ufunc, (), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in _METADATA:
            return function(getval(self._value), *args[1:], **kwargs)
        if any(isbox(tracer._value) for tracer in self._trace.tracers):
            function = getattr(anp.linalg if "linalg" in function.__module__ else anp, name)
        return self._record(name, function, *args, **kwargs)


def _define_operators() -> None:
    def recording(name: str, order: int = 1) -> Any:
        function = getattr(operator, name)
        return lambda *operands: operands[0]._record(name, function, *operands[::order])

    def refusing(name: str) -> Any:
        return lambda self, *_, **__: self._trace.refuse(f"{name} reads or changes an argument")

    for name in _ARITHMETIC:
        setattr(Tracer, f"__{name}__", recording(name))
        setattr(Tracer, f"__r{name}__", recording(name, order=-1))
        setattr(Tracer, f"__i{name}__", refusing(f"__i{name}__"))
    for name in _UNREFLECTED:
        setattr(Tracer, f"__{name}__", recording(name))
    for name in names("bool int float complex index array eq ne hash repr format setitem deepcopy"):
        setattr(Tracer, f"__{name}__", refusing(f"__{name}__"))


_define_operators()
autoray.register_backend(TorchTracer, "torch")
autoray.register_backend(NumpyTracer, "numpy")


def view_of(tracer: Tracer) -> View:
    """A tracer's entries in terms of an input, or of the last result that is not affine."""
    if tracer._view is None:
        shape = as_numpy(tracer._value).shape
        tracer._view = View(tracer._position, np.arange(math.prod(shape)).reshape(shape))
    return tracer._view


def value_of(item: Any) -> np.ndarray:
    """The value that a tracer or a constant had during the trace."""
    return as_numpy(item._value if isinstance(item, Tracer) else item)


def position_of(tracer: Tracer) -> int:
    return tracer._position


def as_numpy(value: Any) -> np.ndarray:
    return value.numpy(force=True) if torch.is_tensor(value) else np.asarray(getval(value))


class Replay:
    """The recorded calls that lead from a trace's inputs to the tracers at `positions`.

    They run in the library that the circuit called, which therefore differentiates them.
    """

    def __init__(self, trace: Trace, positions: Sequence[int]) -> None:
        self._positions, needed, calls = positions, set(positions), []
        for tracer in reversed(trace.tracers):
            if tracer._position in needed and tracer._call is not None:
                needed.update(tracer._call.operands)
                calls.append((tracer._position, tracer._call))
        self._calls = calls[::-1]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        values = dict(enumerate(inputs))
        for position, call in self._calls:
            values[position] = call.evaluate(values)
        return [values[position] for position in self._positions]


def _tracers_in(item: Any) -> list[Tracer]:
    leaves: list[Any] = []
    _mapped(leaves.append, item)
    return [leaf for leaf in leaves if isinstance(leaf, Tracer)]


def _mapped(function: Callable[[Any], Any], item: Any) -> Any:
    """`function` on each leaf of nested tuples, lists, dictionaries and slices."""
    kind = type(item)
    if kind is tuple or kind is list:
        return kind([_mapped(function, part) for part in item])
    if kind is dict:
        return {key: _mapped(function, part) for key, part in item.items()}
    if kind is slice:
        return slice(*_mapped(function, (item.start, item.stop, item.step)))
    return function(item)
