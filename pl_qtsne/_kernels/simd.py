"""SIMD vectors of doubles for numba kernels.

LLVM turns each operation into the widest instructions that the processor has. An array of shape
(n, 8) holds n vectors of eight, and one from `registers` holds vectors of any width. An array of
shape (n,) holds plain doubles. `load`, `store` and the rest take all three.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
REGISTER_WIDTH = 8 if "+avx512f" in codegen.get_host_cpu_features() else 4

# Kernels allocate nothing, so numba need not count references to their arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
# Small functions that LLVM must inline, or every vector would pass through memory.
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(
    forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function at its first call, and keep the result on disk if a folder allows it."""
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(function, nogil=True, **options)


kernel: Callable[..., Any] = partial(compiled, **_OPTIONS)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"SimdVector{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.DoubleType(), numba_type.width))


def empty(shape: tuple[int, ...], width: int = WIDTH) -> np.ndarray:
    """An uninitialised (*shape, width) array of doubles, aligned to a cache line."""
    raw = np.empty(math.prod(shape) * width + WIDTH)
    return np.ndarray((*shape, width), float, raw, _bytes_to_a_line(raw))


def registers(shape: tuple[int, ...], width: int) -> np.ndarray:
    """`empty`, with the width in the array's type, so that a kernel is compiled for it."""
    raw = np.empty(math.prod(shape) * width + WIDTH)
    return np.ndarray(shape, _register_type(width), raw, _bytes_to_a_line(raw))


def _bytes_to_a_line(array: np.ndarray) -> int:
    return -ctypes.addressof(ctypes.c_char.from_buffer(array.data)) % 64


@cache
def _register_type(width: int) -> np.dtype:
    return np.dtype([("simd", float, (width,))])


def to_tiles(rows: np.ndarray, width: int) -> np.ndarray:
    """Rearrange (rows, n) as (tiles, n, width), padded with zeros past the last row."""
    whole, rest = divmod(len(rows), width)
    tiles = empty((whole + (rest > 0), rows.shape[1]), width)
    by_row = tiles.transpose(0, 2, 1)
    by_row[:whole] = rows[: whole * width].reshape(whole, width, rows.shape[1])
    if rest:
        tiles[-1] = 0
        by_row[-1, :rest] = rows[-rest:]
    return tiles


def _item_type(array: Any) -> Any:
    if isinstance(array.dtype, types.Record):
        return _Vector(array.dtype.size // 8)
    return _Vector(WIDTH) if array.ndim == 2 else types.float64


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    value = context.cast(builder, value, source, types.float64)
    if not isinstance(target, _Vector):
        return value
    first = context.get_value_type(target)(ir.Undefined)
    first = builder.insert_element(first, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), target.width)(None))


def _elements(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, ir.IntType(32)(k)) for k in range(vector.type.count)]


def _accessors(steps_per_item: int) -> tuple[Any, Any]:
    """Functions that get and set item `position` / `steps_per_item` of a contiguous array."""

    def pointer(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
        item = context.get_value_type(_item_type(array_type))
        data = context.make_array(array_type)(context, builder, array).data
        step = ir.ArrayType(ir.IntType(8), context.get_abi_sizeof(item) // steps_per_item)
        place = builder.gep(builder.bitcast(data, step.as_pointer()), [position])
        return builder.bitcast(place, item.as_pointer())

    @intrinsic
    def get(_: Any, array: Any, position: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.load(pointer(context, builder, array, *args), align=8)

        return _item_type(array)(array, types.intp), build

    @intrinsic
    def put(_: Any, array: Any, position: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> None:
            item = _convert(context, builder, args[2], value, _item_type(array))
            builder.store(item, pointer(context, builder, array, *args[:2]), align=8)

        return types.void(array, types.intp, value), build

    return get, put


load, store = _accessors(1)  # by index; a plain number is stored in every element
load_at, store_at = _accessors(REGISTER_WIDTH)  # by an address, which needs no instruction to scale


@intrinsic
def spread(_: Any, value: Any, array: Any) -> Any:
    """Broadcast a scalar to the item type of `array`: a SIMD vector, or a double."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], value, _item_type(array))

    return _item_type(array)(value, array), build


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of a vector's elements."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if not isinstance(value, _Vector):
            return args[0]
        vector = args[0]
        while half := vector.type.count // 2:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, p) for p in (low, high)))
        return _elements(builder, vector)[0]

    return types.float64(value), build


@intrinsic
def any_below(_: Any, value: Any, limit: Any) -> Any:
    """Whether any element of a vector is less than a scalar."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        below = builder.fcmp_ordered(
            "<", args[0], _convert(context, builder, args[1], limit, value)
        )
        bits = builder.bitcast(below, ir.IntType(value.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(value, limit), build


@intrinsic
def width_of(_: Any, array: Any) -> Any:
    """The SIMD width of an array's items."""
    width = _item_type(array).width
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, width)


def _cells(context: Any, builder: Any, signature: Any, args: Any, width: int) -> list[Any]:
    """For each element of a vector, whether its row exists, and a pointer that is safe to read."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    first, column = args[1:3]
    n_rows, n_columns = cgutils.unpack_tuple(builder, matrix.shape)
    cells = []
    for element in range(width):
        row = builder.add(first, first.type(element))
        exists = builder.icmp_signed("<", row, n_rows)
        start = builder.mul(builder.select(exists, row, first), n_columns)
        cells.append((exists, builder.gep(matrix.data, [builder.add(start, column)])))
    return cells


@intrinsic
def load_rows(_: Any, matrix: Any, first: Any, column: Any, like: Any) -> Any:
    """matrix[first:, column] as an item of the array `like`, with zeros past the last row."""
    kind = _item_type(like)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = zeros = context.get_value_type(kind)(None)
        mask = ir.VectorType(ir.IntType(1), kind.width)(None)
        for element, (exists, cell) in enumerate(
            _cells(context, builder, signature, args, kind.width)
        ):
            vector = builder.insert_element(vector, builder.load(cell), ir.IntType(32)(element))
            mask = builder.insert_element(mask, exists, ir.IntType(32)(element))
        return builder.select(mask, vector, zeros)

    return kind(matrix, types.intp, types.intp, like), build


@intrinsic
def store_rows(_: Any, matrix: Any, first: Any, column: Any, value: Any) -> Any:
    """The inverse of `load_rows`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cells = _cells(context, builder, signature, args, value.width)
        # Backwards, since elements without a row write to the first element's place.
        for (_, cell), number in reversed([*zip(cells, _elements(builder, args[3]), strict=True)]):
            builder.store(number, cell)

    return types.void(matrix, types.intp, types.intp, value), build


def _define_operator(operation: Any, instruction: str) -> None:
    """Register an arithmetic operator for vectors. Lowering compiles faster than overloads."""

    @type_callable(operation)
    def _(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            return next((kind for kind in (left, right) if isinstance(kind, _Vector)), None)

        return typer

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.Number)
    @lower_builtin(operation, types.Number, _Vector)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = [_convert(context, builder, *pair, signature.return_type) for pair in pairs]
        return getattr(builder, instruction)(*operands, flags=("contract",))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
