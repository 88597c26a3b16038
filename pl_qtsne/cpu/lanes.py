"""Vector arithmetic for numba kernels: eight doubles that act as one number.

LLVM turns each operation into the widest instructions that the processor has. An array of shape
(n, 8) holds n vectors. An array of shape (n,) holds n plain doubles, and `load`, `store` and the
rest take either, so one kernel serves both a tile of eight rows and a single row.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8

# Kernels allocate nothing, so numba need not count references to their arrays.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(cache=True, nogil=True, **_OPTIONS)
# Small functions that LLVM must inline, or every vector would pass through memory.
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(
    forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
)

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


_vector = _Vector()


def empty(shape: tuple[int, ...], width: int = WIDTH) -> np.ndarray:
    """An array of vectors that starts on a cache line, or of plain doubles if `width` is 1."""
    size = math.prod(shape) * width
    raw = np.empty(size + WIDTH)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64 // 8
    return raw[start : start + size].reshape(shape if width == 1 else (*shape, width))


def to_tiles(rows: np.ndarray, width: int) -> np.ndarray:
    """Deal (rows, n) into (tiles, n, width), with zeros in the lanes past the last row."""
    if width == 1:
        return np.array(rows, dtype=np.float64, order="C")
    whole, rest = divmod(len(rows), width)
    tiles = empty((whole + (rest > 0), rows.shape[1]))
    by_row = tiles.transpose(0, 2, 1)
    by_row[:whole] = rows[: whole * width].reshape(whole, width, rows.shape[1])
    if rest:
        tiles[-1] = 0
        by_row[-1, :rest] = rows[-rest:]
    return tiles


def from_tiles(tiles: np.ndarray, n_rows: int) -> np.ndarray:
    """The inverse of `to_tiles`."""
    if tiles.ndim == 2:
        return tiles
    rows = np.ascontiguousarray(tiles.transpose(0, 2, 1))
    return rows.reshape(len(tiles) * WIDTH, tiles.shape[1])[:n_rows]


def _item_type(array: Any) -> Any:
    return _vector if array.ndim == 2 else types.float64


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    value = context.cast(builder, value, source, types.float64)
    if target != _vector:
        return value
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    item = context.get_value_type(_item_type(array_type))
    return builder.gep(builder.bitcast(data, item.as_pointer()), [index])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Item `index` of a contiguous array."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _item_type(array)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set item `index` of a contiguous array. A plain number goes to every lane."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        item = _convert(context, builder, args[2], value, _item_type(array))
        builder.store(item, _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.intp, value), build


@intrinsic
def spread(_: Any, value: Any, array: Any) -> Any:
    """A plain number as an item of the kind that `array` holds."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], value, _item_type(array))

    return _item_type(array)(value, array), build


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if value != _vector:
            return args[0]
        parts = [builder.extract_element(args[0], ir.IntType(32)(k)) for k in range(WIDTH)]
        while len(parts) > 1:
            parts = [builder.fadd(a, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return types.float64(value), build


@intrinsic
def _nearest_integer(_: Any, value: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = f"llvm.rint.v{WIDTH}f64" if value == _vector else "llvm.rint.f64"
        signature = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return value(value), build


@intrinsic
def _mantissa_and_exponent(_: Any, value: Any) -> Any:
    """(m, e) with value = m·2^e and m in [√½, √2), for a vector of positive normal doubles."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lowest = _INTEGERS([int(np.sqrt(0.5).view(np.int64))] * WIDTH)
        shift = _INTEGERS([52] * WIDTH)
        bits = builder.bitcast(args[0], _INTEGERS)
        exponent = builder.ashr(builder.sub(bits, lowest), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _DOUBLES)
        # AVX2 converts 32-bit integers only.
        narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), WIDTH))
        parts = [mantissa, builder.sitofp(narrow, _DOUBLES)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_vector, 2)(value), build


def _define_operator(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, signature.args, strict=True)
            operands = [_convert(context, builder, value, kind, _vector) for value, kind in pairs]
            return getattr(builder, instruction)(*operands, flags=("contract",))

        return _vector(left, right), build

    @overload(operation, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares this with the lambda
        return (lambda left, right: apply(left, right)) if _vector in (left, right) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

# Taylor coefficients, highest power first, enough for double precision on the reduced ranges.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(11)))
_LOGARITHM = tuple(2 / (2 * k + 1) for k in reversed(range(11)))
_PI_REMAINDER = math.sin(math.pi)  # π less its nearest double


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    value = x * coefficients[0] + coefficients[1]
    for k in range(2, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@inlined
def cos_sin(angle: Any) -> tuple[Any, Any]:
    """The cosine and sine of every lane."""
    half_turns = _nearest_integer(angle * (1 / math.pi))
    rest = angle - half_turns * math.pi - half_turns * _PI_REMAINDER
    odd = half_turns - 2.0 * _nearest_integer(half_turns * 0.5)
    sign = 1.0 - 2.0 * odd * odd
    return sign * _polynomial(_COSINE, rest * rest), sign * rest * _polynomial(_SINE, rest * rest)


@inlined
def log(value: Any) -> Any:
    """The natural logarithm of every lane, by log m = 2 artanh((m − 1) / (m + 1))."""
    mantissa, exponent = _mantissa_and_exponent(value)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * math.log(2.0) + ratio * _polynomial(_LOGARITHM, ratio * ratio)
