"""The inner loops: apply or undo one pass on one window of a tile of rows.

A rotation is applied as 1 + tan φ · F, which takes one operation for each number where the true
cos φ + sin φ · F takes two. The caller keeps the product of the cosines that were left out.

With λ the derivative by the state v, a rotation's derivative by φ is λ · Fv.

The inner loops are limited by their count of instructions. So they count down, and move each
address by a single XOR.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from pl_qtsne._kernels.simd import inlined, load, load_at, spread, store, store_at
from pl_qtsne.simulator.program import IMAGINARY_PART, ITEMS_PER_STEP

COSINE, SINE, SUM, SHARED = range(ITEMS_PER_STEP)  # a pair keeps the tangent in place of the sine
_SIGNS = np.array([1.0, -1.0])


@intrinsic
def _parity(_: Any, mask: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.int64(types.int64), build


@intrinsic
def trailing_zeros(_: Any, count: Any) -> Any:
    """64 for zero. It is unsigned, so that it indexes an array without a check."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.uint64(types.int64), build


@inlined
def _sign(address: int, step: Any) -> float:
    return _SIGNS[_parity(address & step.signs ^ step.negative)]


@inlined
def add_to(table: np.ndarray, item: int, value: Any) -> None:
    store(table, item, load(table, item) + value)


@inlined
def _rotated(top: Any, bottom: Any, tangent: Any) -> Any:
    return top + tangent * bottom, bottom - tangent * top


@inlined
def _square(start: int, a: Any, b: Any) -> Any:
    """The four addresses that two rotations mix, and the signs (a, a, b, b) between them."""
    p0, p1, p2, p3 = start, start ^ a.flips, start ^ b.flips, start ^ a.flips ^ b.flips
    return (p0, p1, p2, p3), (_sign(p0, a), _sign(p2, a), _sign(p0, b), _sign(p1, b))


@inlined
def _corners(state: np.ndarray, at: Any) -> Any:
    return (
        load_at(state, at[0]),
        load_at(state, at[1]),
        load_at(state, at[2]),
        load_at(state, at[3]),
    )


@inlined
def _set_corners(state: np.ndarray, at: Any, corners: Any) -> None:
    store_at(state, at[0], corners[0])
    store_at(state, at[1], corners[1])
    store_at(state, at[2], corners[2])
    store_at(state, at[3], corners[3])


@inlined
def _moved(at: Any, stride: int) -> Any:
    return at[0] ^ stride, at[1] ^ stride, at[2] ^ stride, at[3] ^ stride


@inlined
def _tangents(table: np.ndarray, first: int, signs: Any) -> Any:
    a, b = load(table, first + SINE), load(table, first + ITEMS_PER_STEP + SINE)
    return a * signs[0], a * signs[1], b * signs[2], b * signs[3]


@inlined
def apply_pair(loop: Any, steps: Any, strides: Any, table: Any, start: int, state: Any) -> None:
    """Apply two rotations, to four numbers at a time."""
    at, signs = _square(start, steps[loop.first], steps[loop.first + 1])
    a0, a1, b0, b1 = _tangents(table, ITEMS_PER_STEP * loop.first, signs)
    count = loop.n_iter
    while count:
        count -= 1
        v0, v1, v2, v3 = _corners(state, at)
        (v0, v1), (v2, v3) = _rotated(v0, v1, a0), _rotated(v2, v3, a1)
        (v0, v2), (v1, v3) = _rotated(v0, v2, b0), _rotated(v1, v3, b1)
        _set_corners(state, at, (v0, v1, v2, v3))
        at = _moved(at, strides[trailing_zeros(count)])


@inlined
def undo_pair(
    loop: Any,
    steps: Any,
    strides: Any,
    table: Any,
    start: int,
    state: Any,
    adjoint: Any,
    scale: Any,
) -> None:
    """Undo two rotations on v and λ, whose true values are `scale` times the stored ones."""
    at, signs = _square(start, steps[loop.first], steps[loop.first + 1])
    of_a, of_b = ITEMS_PER_STEP * loop.first, ITEMS_PER_STEP * (loop.first + 1)
    a0, a1, b0, b1 = _tangents(table, of_a, signs)
    by_a0 = by_a1 = by_b0 = by_b1 = spread(0.0, table)
    count = loop.n_iter
    while count:
        count -= 1
        (v0, v1, v2, v3), (w0, w1, w2, w3) = _corners(state, at), _corners(adjoint, at)
        by_b0, by_b1 = by_b0 + w0 * v2 - w2 * v0, by_b1 + w1 * v3 - w3 * v1
        (v2, v0), (v3, v1) = _rotated(v2, v0, b0), _rotated(v3, v1, b1)
        (w2, w0), (w3, w1) = _rotated(w2, w0, b0), _rotated(w3, w1, b1)
        by_a0, by_a1 = by_a0 + w0 * v1 - w1 * v0, by_a1 + w2 * v3 - w3 * v2
        (v1, v0), (v3, v2) = _rotated(v1, v0, a0), _rotated(v3, v2, a1)
        (w1, w0), (w3, w2) = _rotated(w1, w0, a0), _rotated(w3, w2, a1)
        _set_corners(state, at, (v0, v1, v2, v3))
        _set_corners(adjoint, at, (w0, w1, w2, w3))
        at = _moved(at, strides[trailing_zeros(count)])
    between = scale * load(table, of_b + COSINE)
    add_to(table, of_b + SUM, scale * scale * (by_b0 * signs[2] + by_b1 * signs[3]))
    add_to(table, of_a + SUM, between * between * (by_a0 * signs[0] + by_a1 * signs[1]))


@inlined
def entries_of(loop: Any, table: np.ndarray) -> Any:
    """A diagonal pass's cosines, sines and derivatives, with an entry for each choice of signs."""
    size = 1 << loop.last - loop.first
    return table[loop.place :], table[loop.place + size :], table[loop.place + 2 * size :]


@inlined
def _entry_at(address: int, loop: Any, steps: np.ndarray) -> int:
    entry = 0
    for k in range(loop.last - loop.first if address else 0):
        entry |= _parity(address & steps[loop.first + k].signs) << k
    return entry * IMAGINARY_PART


@inlined
def _get(state: np.ndarray, address: int) -> Any:
    return load_at(state, address), load_at(state, address + IMAGINARY_PART)


@inlined
def _put(state: np.ndarray, address: int, real: Any, imaginary: Any) -> None:
    store_at(state, address, real)
    store_at(state, address + IMAGINARY_PART, imaginary)


@inlined
def apply_diagonal(loop: Any, steps: Any, strides: Any, table: Any, at: int, state: Any) -> None:
    """Multiply each amplitude by its entry: the product of all the rotations' phases."""
    (cosines, sines, _), entry = entries_of(loop, table), _entry_at(at, loop, steps)
    entry_strides, count = strides[loop.n_inner :], loop.n_iter
    while count:
        count -= 1
        cosine, sine, (v0, v1) = load_at(cosines, entry), load_at(sines, entry), _get(state, at)
        _put(state, at, cosine * v0 + sine * v1, cosine * v1 - sine * v0)
        at ^= strides[trailing_zeros(count)]
        entry ^= entry_strides[trailing_zeros(count)]


@inlined
def undo_diagonal(
    loop: Any, steps: Any, strides: Any, table: Any, at: int, state: Any, adjoint: Any
) -> None:
    """Undo the phases on v and λ, and add up the derivative by each entry's angle."""
    (cosines, sines, sums), entry = entries_of(loop, table), _entry_at(at, loop, steps)
    entry_strides, count = strides[loop.n_inner :], loop.n_iter
    while count:
        count -= 1
        cosine, sine = load_at(cosines, entry), load_at(sines, entry)
        (v0, v1), (w0, w1) = _get(state, at), _get(adjoint, at)
        store_at(sums, entry, load_at(sums, entry) + w0 * v1 - w1 * v0)
        _put(state, at, cosine * v0 - sine * v1, cosine * v1 + sine * v0)
        _put(adjoint, at, cosine * w0 - sine * w1, cosine * w1 + sine * w0)
        at ^= strides[trailing_zeros(count)]
        entry ^= entry_strides[trailing_zeros(count)]


@inlined
def read_word(loop: Any, word: Any, strides: Any, start: int, state: Any) -> Any:
    """v · Fv."""
    at = start, start ^ word.flips, start + IMAGINARY_PART, start + IMAGINARY_PART ^ word.flips
    real = imaginary = spread(0.0, state)
    count = loop.n_iter
    while count:
        count -= 1
        v0, v1, v2, v3 = _corners(state, at)
        real, imaginary = real + v0 * v1, imaginary + v2 * v3
        at = _moved(at, strides[trailing_zeros(count)])
    both_ends = 2.0 if word.flips else 1.0
    return (real * _sign(start, word) + imaginary * _sign(start + IMAGINARY_PART, word)) * both_ends


@inlined
def add_word(
    loop: Any, word: Any, strides: Any, start: int, state: Any, adjoint: Any, by_value: Any
) -> None:
    """λ += 2 · by_value · Fv."""
    at = start, start ^ word.flips, start + IMAGINARY_PART, start + IMAGINARY_PART ^ word.flips
    real = by_value * (2.0 * _sign(start, word))
    imaginary = by_value * (2.0 * _sign(start + IMAGINARY_PART, word))
    count = loop.n_iter
    while count:
        count -= 1
        (v0, v1, v2, v3), (w0, w1, w2, w3) = _corners(state, at), _corners(adjoint, at)
        # A word that flips nothing has each corner twice, and stores the same sum twice.
        sums = w0 + real * v1, w1 + real * v0, w2 + imaginary * v3, w3 + imaginary * v2
        _set_corners(adjoint, at, sums)
        at = _moved(at, strides[trailing_zeros(count)])


@inlined
def rescale(window: Any, strides: np.ndarray, at: int, state: np.ndarray, factor: Any) -> None:
    """Multiply the window's amplitudes by `factor`."""
    count = window.n_iter
    while count:
        count -= 1
        store_at(state, at, load_at(state, at) * factor)
        at ^= strides[trailing_zeros(count)]


@inlined
def next_amplitude(walk: np.ndarray, count: int, at: int, sign: float) -> Any:
    """The address and the sign of amplitude `count` + 1, from those of amplitude `count`."""
    if (count + 1) >> len(walk):
        return at, sign
    step = walk[trailing_zeros(count + 1)]
    return at ^ step.flips, sign * _sign(at, step)


@inlined
def multiply(
    loop: Any, steps: Any, strides: Any, entries: Any, table: Any, state: Any, conjugate: float
) -> None:
    """Apply a matrix, or with `conjugate` at −1 its inverse. The table's end is working room."""
    walk, size = steps[loop.first : loop.last], 1 << loop.last - loop.first
    spare, base = table[len(table) - 2 * size :], 0
    by_row, by_column = (size, 1) if conjugate > 0 else (1, size)
    for count in range(loop.n_iter):
        at, sign = base, 1.0
        for column in range(size):
            v0, v1 = _get(state, at)
            _put(spare, 2 * column * IMAGINARY_PART, v0 * sign, v1 * sign)
            at, sign = next_amplitude(walk, column, at, sign)
        at, sign = base, 1.0
        for row in range(size):
            real = imaginary = spread(0.0, state)
            for column in range(size):
                entry = entries[loop.place + row * by_row + column * by_column]
                p, q = entry.real, entry.imag * conjugate
                if p != 0.0 or q != 0.0:
                    v0, v1 = _get(spare, 2 * column * IMAGINARY_PART)
                    real, imaginary = real + v0 * p - v1 * q, imaginary + v1 * p + v0 * q
            _put(state, at, real * sign, imaginary * sign)
            at, sign = next_amplitude(walk, row, at, sign)
        base ^= strides[trailing_zeros(count + 1)]
