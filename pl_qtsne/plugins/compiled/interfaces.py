"""A traced circuit as a differentiable function, with the result types of its QNode."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import autograd
import numpy as np
import pennylane as qp
import torch
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import getval, isbox

from pl_qtsne.plugins.compiled.circuit import Pullback, TracedCircuit
from pl_qtsne.plugins.compiled.tracer import UntraceableError, as_numpy


class ResultType(NamedTuple):
    """The type of one measurement's result. `kind` is the class inside any autograd box."""

    kind: type
    dtype: np.dtype
    shape: tuple[int, ...]
    requires_grad: bool
    is_box: bool

    @classmethod
    def of(cls, result: Any) -> "ResultType":
        inner, values = getval(result), as_numpy(result)
        requires_grad = getattr(inner, "requires_grad", False)
        return cls(type(inner), values.dtype, values.shape, requires_grad, isbox(result))

    def made_from(self, values: np.ndarray) -> Any:
        array = values.astype(self.dtype, order="C").reshape(self.shape)
        if self.kind is torch.Tensor:
            return torch.from_numpy(array)
        if self.kind is qp.numpy.tensor:
            return qp.numpy.tensor(array, requires_grad=self.requires_grad)
        return array if self.kind is np.ndarray else self.kind(array[()])


class Executable:
    """A function from a trace's inputs to results like `expected`, the QNode's for `inputs`.

    Raises `UntraceableError` unless it reproduces them.
    """

    def __init__(self, circuit: TracedCircuit, inputs: Sequence[Any], expected: Any) -> None:
        self.circuit = circuit
        self._container = type(expected) if type(expected) in (list, tuple) else None
        wanted = expected if self._container else [expected]
        self.types = [ResultType.of(result) for result in wanted]
        self._is_torch = self.types[0].kind is torch.Tensor
        self._is_differentiated = any(
            kind.requires_grad if self._is_torch else kind.is_box for kind in self.types
        )
        found = self._results(inputs)
        if [ResultType.of(result) for result in found] != self.types:
            raise UntraceableError("the results have other types than the QNode's")
        arrays = map(as_numpy, (*circuit.sources(inputs), *wanted))
        tolerance = 1e-5 if any(array.dtype.char in "fF" for array in arrays) else 1e-10
        for ours, theirs in zip(found, wanted, strict=True):
            if not np.allclose(as_numpy(ours), as_numpy(theirs), tolerance, tolerance):
                raise UntraceableError("the results differ from the QNode's")

    def __call__(self, inputs: Sequence[Any]) -> Any:
        results = self._results(inputs)
        return self._container(results) if self._container else results[0]

    def run(self, sources: Sequence[Any]) -> tuple[tuple[Any, ...], Pullback]:
        """The results outside any graph, and their pullback."""
        arrays = [as_numpy(source) for source in sources]
        results, pull_back = self.circuit.run(arrays, self._is_differentiated)
        return tuple(map(ResultType.made_from, self.types, results)), pull_back

    def backpropagated(self, sources: Sequence[Any]) -> list[Any]:
        """The results by a slower route, for a gradient that is differentiated or vectorised."""
        results = self.circuit.backpropagated(sources, "torch" if self._is_torch else "autograd")
        return [qp.math.reshape(r, t.shape) for r, t in zip(results, self.types, strict=True)]

    def _results(self, inputs: Sequence[Any]) -> Sequence[Any]:
        sources = self.circuit.sources(inputs)
        if not self._is_differentiated:
            return self.run(sources)[0]
        if self._is_torch:
            return _TorchFunction.apply(self, *sources)
        results = _autograd_function(self, [], *sources)
        return [results[k] for k in range(len(self.types))]


class _TorchFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, executable: Executable, *sources: Any) -> tuple[torch.Tensor, ...]:
        results, ctx.pull_back = executable.run(sources)
        ctx.executable, needed = executable, ctx.needs_input_grad[1:]
        ctx.constants = [None if need else s for s, need in zip(sources, needed, strict=True)]
        ctx.save_for_backward(*(s for s, need in zip(sources, needed, strict=True) if need))
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        needed = ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or not all(map(torch._C._has_storage, cotangents)):
            found = iter(_TorchFunction.backpropagate(ctx, cotangents))
            return None, *(next(found) if need else None for need in needed)
        gradients = ctx.pull_back([cotangent.numpy(force=True) for cotangent in cotangents])
        return None, *[
            torch.from_numpy(gradient) if need else None
            for gradient, need in zip(gradients, needed, strict=True)
        ]

    @staticmethod
    def backpropagate(ctx: Any, cotangents: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # Views, so that a source that was computed from another does not count twice.
            trainable = [source.view_as(source) for source in ctx.saved_tensors]
            remaining = iter(trainable)
            sources = [next(remaining) if given is None else given for given in ctx.constants]
            results = ctx.executable.backpropagated(sources)
        return torch.autograd.grad(
            results, trainable, cotangents, create_graph=create_graph, materialize_grads=True
        )


@primitive
def _autograd_function(executable: Executable, pullbacks: list[Pullback], *sources: Any) -> Any:
    results, pull_back = executable.run(sources)
    pullbacks.append(pull_back)
    return results


def _autograd_vjp(argnums: Sequence[int], _: Any, args: Sequence[Any], __: Any) -> Any:
    executable, (pull_back,), *sources = args
    trainable = [argnum - 2 for argnum in argnums]

    def backpropagated(values: Sequence[Any]) -> Any:
        given = dict(enumerate(sources)) | dict(zip(trainable, values, strict=True))
        return autograd.builtins.tuple(executable.backpropagated(list(given.values())))

    def vjp(cotangents: Any) -> Any:
        if isbox(cotangents) or any(map(isbox, (*sources, *cotangents))):
            values = autograd.builtins.tuple([sources[k] for k in trainable])
            return autograd.make_vjp(backpropagated)(values)[0](cotangents)
        # autograd's complex cotangents and gradients are the conjugates of torch's.
        gradients = pull_back([np.asarray(cotangent).conj() for cotangent in cotangents])
        return [_like(sources[k], gradients[k].conj()) for k in trainable]

    return vjp


def _like(source: Any, gradient: np.ndarray) -> Any:
    """A gradient with the type that `default.qubit` gives it."""
    if gradient.ndim:
        return gradient.astype(source.dtype, copy=False)
    return qp.numpy.tensor(gradient) if isinstance(source, qp.numpy.tensor) else gradient[()]


defvjp_argnums(_autograd_function, _autograd_vjp)
