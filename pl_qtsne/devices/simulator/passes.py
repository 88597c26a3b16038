"""What each kind of pass does to one window of a tile of rows, and how it is undone.

A rotation is applied as 1 + tan φ · F, which takes one operation for each number where the true
cos φ + sin φ · F takes two. The caller keeps the product of the cosines that were left out.

With λ the derivative by the state v, a rotation's derivative by φ is λ · Fv.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from pl_qtsne.cpu.lanes import inlined, load, spread, store
from pl_qtsne.devices.simulator.program import ENTRY_SHIFT, ITEMS_PER_STEP

COSINE, SINE, SUM = range(ITEMS_PER_STEP)  # a pair keeps the tangent in place of the sine
_ADDRESS = (1 << ENTRY_SHIFT) - 1


@intrinsic
def _parity(_: Any, mask: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.and_(builder.ctpop(args[0]), args[0].type(1))

    return types.int64(types.int64), build


@intrinsic
def carries(_: Any, count: Any) -> Any:
    """The places that are carried when 1 is added to `count`, unsigned to index without a check."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(builder.not_(args[0]), context.get_constant(types.boolean, True))

    return types.uint64(types.int64), build


@inlined
def sign_at(index: int, step: Any) -> float:
    return 1.0 - 2.0 * (_parity(index & step.signs) ^ step.negative)


@inlined
def _start(coset: int, half: int, loop: Any, masks: np.ndarray) -> int:
    return coset ^ half * masks[loop.masks + loop.n_inner]


@inlined
def add_to(table: np.ndarray, item: int, value: Any) -> None:
    store(table, item, load(table, item) + value)


@inlined
def _turned(top: Any, bottom: Any, tangent: Any) -> Any:
    return top + tangent * bottom, bottom - tangent * top


@inlined
def _corners(state: np.ndarray, index: int, a: int, b: int) -> Any:
    return (
        load(state, index),
        load(state, index ^ a),
        load(state, index ^ b),
        load(state, index ^ a ^ b),
    )


@inlined
def _set_corners(state: np.ndarray, index: int, a: int, b: int, corners: Any) -> None:
    store(state, index, corners[0])
    store(state, index ^ a, corners[1])
    store(state, index ^ b, corners[2])
    store(state, index ^ a ^ b, corners[3])


@inlined
def _edge_signs(index: int, a: Any, b: Any) -> Any:
    """The signs of a on the two edges along it, and then those of b."""
    return (
        sign_at(index, a),
        sign_at(index ^ b.flips, a),
        sign_at(index, b),
        sign_at(index ^ a.flips, b),
    )


@inlined
def turn_pair(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    coset: int,
    state: np.ndarray,
) -> None:
    """Apply two rotations, to four numbers at a time."""
    a, b, item = steps[loop.first], steps[loop.first + 1], ITEMS_PER_STEP * loop.first
    along_a, along_b, strides = a.flips, b.flips, masks[loop.masks :]
    tan_a, tan_b = load(table, item + SINE), load(table, item + ITEMS_PER_STEP + SINE)
    for half in range(1 << loop.n_outer):
        index = _start(coset, half, loop, masks)
        signs = _edge_signs(index, a, b)
        a0, a1, b0, b1 = tan_a * signs[0], tan_a * signs[1], tan_b * signs[2], tan_b * signs[3]
        for count in range(1 << loop.n_inner):
            v0, v1, v2, v3 = _corners(state, index, along_a, along_b)
            (v0, v1), (v2, v3) = _turned(v0, v1, a0), _turned(v2, v3, a1)
            (v0, v2), (v1, v3) = _turned(v0, v2, b0), _turned(v1, v3, b1)
            _set_corners(state, index, along_a, along_b, (v0, v1, v2, v3))
            index ^= strides[carries(count)]


@inlined
def undo_pair(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    coset: int,
    state: np.ndarray,
    adjoint: np.ndarray,
    scale: Any,
) -> None:
    """Undo two rotations on v and λ, which are both `scale` times too small to be true."""
    a, b, of_a = steps[loop.first], steps[loop.first + 1], ITEMS_PER_STEP * loop.first
    along_a, along_b, strides, of_b = a.flips, b.flips, masks[loop.masks :], of_a + ITEMS_PER_STEP
    for half in range(1 << loop.n_outer):
        index = _start(coset, half, loop, masks)
        signs = _edge_signs(index, a, b)
        tan_a, tan_b = load(table, of_a + SINE), load(table, of_b + SINE)
        a0, a1, b0, b1 = tan_a * signs[0], tan_a * signs[1], tan_b * signs[2], tan_b * signs[3]
        by_a0 = by_a1 = by_b0 = by_b1 = spread(0.0, table)
        for count in range(1 << loop.n_inner):
            v0, v1, v2, v3 = _corners(state, index, along_a, along_b)
            w0, w1, w2, w3 = _corners(adjoint, index, along_a, along_b)
            by_b0 = by_b0 + w0 * v2 - w2 * v0
            (v2, v0), (w2, w0) = _turned(v2, v0, b0), _turned(w2, w0, b0)
            by_b1 = by_b1 + w1 * v3 - w3 * v1
            (v3, v1), (w3, w1) = _turned(v3, v1, b1), _turned(w3, w1, b1)
            by_a0 = by_a0 + w0 * v1 - w1 * v0
            (v1, v0), (w1, w0) = _turned(v1, v0, a0), _turned(w1, w0, a0)
            by_a1 = by_a1 + w2 * v3 - w3 * v2
            (v3, v2), (w3, w2) = _turned(v3, v2, a1), _turned(w3, w2, a1)
            _set_corners(state, index, along_a, along_b, (v0, v1, v2, v3))
            _set_corners(adjoint, index, along_a, along_b, (w0, w1, w2, w3))
            index ^= strides[carries(count)]
        between = scale * load(table, of_b + COSINE)
        add_to(table, of_b + SUM, scale * scale * (by_b0 * signs[2] + by_b1 * signs[3]))
        add_to(table, of_a + SUM, between * between * (by_a0 * signs[0] + by_a1 * signs[1]))


@inlined
def _with_entry(coset: int, loop: Any, steps: np.ndarray) -> int:
    """Bit k of an amplitude's entry in a diagonal pass's table is the sign of rotation k there."""
    entry = 0
    for k in range(loop.last - loop.first):
        entry |= _parity(coset & steps[loop.first + k].signs) << k
    return coset | entry << ENTRY_SHIFT


@inlined
def _phase(state: np.ndarray, index: int, amplitude: Any, cosine: Any, sine: Any) -> None:
    store(state, index, cosine * amplitude[0] + sine * amplitude[1])
    store(state, index + 1, cosine * amplitude[1] - sine * amplitude[0])


@inlined
def turn_diagonal(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    coset: int,
    state: np.ndarray,
) -> None:
    """Multiply each amplitude by its entry: the product of all the rotations' phases."""
    both, strides, entries = (
        _with_entry(coset, loop, steps),
        masks[loop.masks :],
        table[loop.place :],
    )
    for count in range(1 << loop.n_inner):
        index, item = both & _ADDRESS, ITEMS_PER_STEP * (both >> ENTRY_SHIFT)
        cosine, sine = load(entries, item + COSINE), load(entries, item + SINE)
        _phase(state, index, (load(state, index), load(state, index + 1)), cosine, sine)
        both ^= strides[carries(count)]


@inlined
def undo_diagonal(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    coset: int,
    state: np.ndarray,
    adjoint: np.ndarray,
) -> None:
    """Undo the phases on v and λ, and add up the derivative by each entry's angle."""
    both, strides, entries = (
        _with_entry(coset, loop, steps),
        masks[loop.masks :],
        table[loop.place :],
    )
    for count in range(1 << loop.n_inner):
        index, item = both & _ADDRESS, ITEMS_PER_STEP * (both >> ENTRY_SHIFT)
        cosine, sine = load(entries, item + COSINE), load(entries, item + SINE)
        v0, v1, w0, w1 = (
            load(state, index),
            load(state, index + 1),
            load(adjoint, index),
            load(adjoint, index + 1),
        )
        store(entries, item + SUM, load(entries, item + SUM) + w0 * v1 - w1 * v0)
        store(state, index, cosine * v0 - sine * v1)
        store(state, index + 1, cosine * v1 + sine * v0)
        store(adjoint, index, cosine * w0 - sine * w1)
        store(adjoint, index + 1, cosine * w1 + sine * w0)
        both ^= strides[carries(count)]


@inlined
def read_word(
    loop: Any, steps: np.ndarray, masks: np.ndarray, coset: int, state: np.ndarray
) -> Any:
    """v · Fv."""
    word, value = steps[loop.first], spread(0.0, state)
    flips, strides = word.flips, masks[loop.masks :]
    for half in range(1 << loop.n_outer):
        start = index = _start(coset, half, loop, masks)
        real = imaginary = spread(0.0, state)
        for count in range(1 << loop.n_inner):
            real = real + load(state, index) * load(state, index ^ flips)
            imaginary = imaginary + load(state, index + 1) * load(state, index ^ flips ^ 1)
            index ^= strides[carries(count)]
        value = value + real * sign_at(start, word) + imaginary * sign_at(start + 1, word)
    return value


@inlined
def add_word(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    coset: int,
    state: np.ndarray,
    adjoint: np.ndarray,
    weight: Any,
) -> None:
    """λ += weight · Fv."""
    word = steps[loop.first]
    flips, strides = word.flips, masks[loop.masks :]
    for half in range(1 << loop.n_outer):
        index = _start(coset, half, loop, masks)
        real, imaginary = weight * sign_at(index, word), weight * sign_at(index + 1, word)
        for count in range(1 << loop.n_inner):
            add_to(adjoint, index, real * load(state, index ^ flips))
            add_to(adjoint, index + 1, imaginary * load(state, index ^ flips ^ 1))
            index ^= strides[carries(count)]


@inlined
def rescale(window: Any, masks: np.ndarray, index: int, state: np.ndarray, factor: Any) -> None:
    strides = masks[window.masks :]
    for count in range(1 << window.n_inner):
        store(state, index, load(state, index) * factor)
        index ^= strides[carries(count)]


@inlined
def next_amplitude(walk: np.ndarray, count: int, index: int, sign: float) -> Any:
    """The address and the sign of amplitude `count` + 1, from those of amplitude `count`."""
    if (count + 1) >> len(walk):
        return index, sign
    step = walk[carries(count)]
    return index ^ step.flips, sign * sign_at(index, step)


@inlined
def multiply(
    loop: Any,
    steps: np.ndarray,
    masks: np.ndarray,
    entries: np.ndarray,
    table: np.ndarray,
    state: np.ndarray,
    inverse: bool,
) -> None:
    """Apply a matrix, or its conjugate transpose. The end of the table is its working room."""
    walk, size = steps[loop.first : loop.last], 1 << loop.last - loop.first
    spare, strides, base = table[len(table) - 2 * size :], masks[loop.masks :], 0
    by_row, by_column, conjugate = (1, size, -1.0) if inverse else (size, 1, 1.0)
    for count in range(1 << loop.n_inner):
        index, sign = base, 1.0
        for column in range(size):
            store(spare, 2 * column, load(state, index) * sign)
            store(spare, 2 * column + 1, load(state, index + 1) * sign)
            index, sign = next_amplitude(walk, column, index, sign)
        index, sign = base, 1.0
        for row in range(size):
            real = imaginary = spread(0.0, state)
            for column in range(size):
                entry = entries[loop.place + row * by_row + column * by_column]
                p, q = entry.real, entry.imag * conjugate
                if p != 0.0 or q != 0.0:
                    v0, v1 = load(spare, 2 * column), load(spare, 2 * column + 1)
                    real, imaginary = real + v0 * p - v1 * q, imaginary + v1 * p + v0 * q
            store(state, index, real * sign)
            store(state, index + 1, imaginary * sign)
            index, sign = next_amplitude(walk, row, index, sign)
        base ^= strides[carries(count)]
