"""The forward and the adjoint sweep of a program, tile by tile.

A tile is one SIMD vector of rows. Its table holds the cosine, sine and derivative of
each rotation, and then the entries of each diagonal pass. Complex amplitudes come as pairs of
doubles, and an array with no columns is not used.
"""

from typing import Any

import numpy as np

from pl_qtsne._kernels.simd import (
    any_below,
    inlined,
    kernel,
    load,
    load_at,
    load_rows,
    spread,
    store,
    store_at,
    store_rows,
    total,
    width_of,
)
from pl_qtsne._kernels.vector_math import cos_sin
from pl_qtsne.simulator import passes
from pl_qtsne.simulator.passes import COSINE, SHARED, SINE, SUM, add_to, trailing_zeros
from pl_qtsne.simulator.program import (
    DIAGONAL,
    EXPECTATION,
    IMAGINARY_PART,
    ITEMS_PER_STEP,
    PAIR,
    Code,
)

# A tangent of 1e20 costs no precision, since the result is as large. It only must not overflow, so
# the state is brought back to size when the square of its scale falls below a limit.
_NEVER_ZERO = 1e-20
_SMALLEST_SQUARE = 1e-80


@inlined
def _n_below(records: np.ndarray, param_index: int) -> int:
    count = len(records)
    while count and records[count - 1].param_index >= param_index:
        count -= 1
    return count


@inlined
def _begin(code: Code, shared: np.ndarray, table: np.ndarray) -> Any:
    """Write the shared part of each angle to the table. Returns the counts of shared angles and
    terms.
    """
    n_terms = _n_below(code.terms, len(shared))
    for angle in code.angles:
        store(table, angle.item + SHARED, angle.offset)
    for term in code.terms[:n_terms]:
        add_to(table, term.item + SHARED, shared[term.param_index] * term.rate)
    return _n_below(code.angles, len(shared)), n_terms


@inlined
def _tabulate(
    code: Code, n_fixed: Any, n_shared: int, varying: np.ndarray, row: int, table: np.ndarray
) -> None:
    """Fill the table for the tile that starts at `row`. After the first, only what varies.

    The loops are short and flat, so that the processor works on several angles at once.
    """
    angles = code.angles[n_fixed[0] if row else 0 :]
    for k in range(len(code.steps)):
        store(table, ITEMS_PER_STEP * k + SUM, 0.0)
    for angle in angles:
        store(table, angle.item + COSINE, load(table, angle.item + SHARED))
    for term in code.terms[n_fixed[1] :]:
        own = load_rows(varying, row, term.param_index - n_shared, table)
        add_to(table, term.item + COSINE, own * term.rate)
    for angle in angles:
        cosine, sine = cos_sin(load(table, angle.item + COSINE))
        store(table, angle.item + COSINE, cosine)
        store(table, angle.item + SINE, sine)
    for angle in angles:
        if angle.kind == PAIR:
            cosine = load(table, angle.item + COSINE) + _NEVER_ZERO
            store(table, angle.item + COSINE, cosine)
            store(table, angle.item + SINE, load(table, angle.item + SINE) / cosine)
    for loop in code.passes:
        if loop.kind == DIAGONAL and (loop.last_param >= n_shared or not row):
            _multiply_out(loop, table)


@inlined
def _multiply_out(loop: Any, table: np.ndarray) -> None:
    """Tabulate a diagonal pass's phase for each of the 2^k sign patterns of its k rotations."""
    cosines, sines, sums = passes.entries_of(loop, table)
    store(cosines, 0, 1.0)
    store(sines, 0, 0.0)
    store(sums, 0, 0.0)
    for k in range(loop.last - loop.first):
        item = ITEMS_PER_STEP * (loop.first + k)
        cosine, sine = load(table, item + COSINE), load(table, item + SINE)
        for low in range(1 << k):
            high, c, s = low + (1 << k), load(cosines, low), load(sines, low)
            store(cosines, low, c * cosine - s * sine)
            store(sines, low, s * cosine + c * sine)
            store(cosines, high, c * cosine + s * sine)
            store(sines, high, s * cosine - c * sine)
            store(sums, high, 0.0)


@inlined
def _fold(loop: Any, table: np.ndarray, weight: Any) -> None:
    """Reduce the gradients of a diagonal pass's entries to its rotations', and clear them."""
    sums = passes.entries_of(loop, table)[2]
    for k in range(loop.last - loop.first - 1, -1, -1):
        gradient = spread(0.0, table)
        for low in range(1 << k):
            plus, minus = load(sums, low), load(sums, low + (1 << k))
            gradient = gradient + (plus - minus)
            store(sums, low, plus + minus)
            store(sums, low + (1 << k), 0.0)
        store(table, ITEMS_PER_STEP * (loop.first + k) + SUM, gradient * weight)
    store(sums, 0, 0.0)


@inlined
def _load_amplitudes(
    walk: np.ndarray, rows: np.ndarray, row: int, state: np.ndarray, scale: Any
) -> None:
    """Set a tile's amplitudes to those of the rows, or else to zero."""
    at, sign, factor = 0, 1.0, 1.0 / scale
    for count in range(rows.shape[1] >> 1):
        for part in range(2):
            number = load_rows(rows, row, 2 * count + part, state)
            store_at(state, at + part * IMAGINARY_PART, number * (factor * sign))
        at, sign = passes.next_amplitude(walk, count, at, sign)
    for item in range(rows.shape[1], len(state)):
        store(state, item, 0.0)


@inlined
def _store_amplitudes(
    walk: np.ndarray, rows: np.ndarray, row: int, state: np.ndarray, scale: Any
) -> None:
    """Copy a tile's amplitudes into `rows`, in PennyLane's order."""
    at, sign = 0, 1.0
    for count in range(rows.shape[1] >> 1):
        for part in range(2):
            number = load_at(state, at + part * IMAGINARY_PART)
            store_rows(rows, row, 2 * count + part, number * (scale * sign))
        at, sign = passes.next_amplitude(walk, count, at, sign)


@inlined
def _cosines(loop: Any, table: np.ndarray) -> Any:
    item = ITEMS_PER_STEP * loop.first + COSINE
    return load(table, item) * load(table, item + ITEMS_PER_STEP)


@kernel
def forward(
    code: Code,
    shared: np.ndarray,
    varying: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    table: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Evolve the rows from `starts` or |0…0⟩, and read their words or write them to `ends`.

    Given one tile of `states`, all tiles reuse it. A tile's last item is left holding its scale.
    """
    windows, loops, steps, masks = code.windows, code.passes, code.steps, code.masks
    n_fixed = _begin(code, shared, table)
    for row in range(0, len(varying), width_of(table)):
        state = states[row // width_of(table) % len(states)]
        _tabulate(code, n_fixed, len(shared), varying, row, table)
        scale = spread(1.0, table)
        _load_amplitudes(code.entry, starts, row, state, scale)
        if not starts.shape[1]:
            store(state, 0, 1.0)
        for w in range(len(windows)):
            window, coset, before = windows[w], 0, scale
            cosets = masks[window.masks + window.n_inner :]
            for count in range(1 << window.n_outer):
                scale = before
                for position in range(window.first, window.last):
                    loop = loops[position]
                    strides = masks[loop.masks :]
                    if loop.kind == PAIR:
                        for half in range(1 + loop.n_outer):
                            start = coset ^ half * strides[loop.n_inner]
                            passes.apply_pair(loop, steps, strides, table, start, state)
                        scale = scale * _cosines(loop, table)
                        if any_below(scale * scale, _SMALLEST_SQUARE):
                            passes.rescale(window, masks[window.masks :], coset, state, scale)
                            scale = spread(1.0, table)
                    elif loop.kind == DIAGONAL:
                        passes.apply_diagonal(loop, steps, strides, table, coset, state)
                    elif loop.kind == EXPECTATION:
                        word, item = steps[loop.first], ITEMS_PER_STEP * loop.first + SUM
                        for half in range(1 + loop.n_outer):
                            start = coset ^ half * strides[loop.n_inner]
                            value = passes.read_word(loop, word, strides, start, state)
                            add_to(table, item, value * scale * scale)
                        if count + 1 >> window.n_outer:
                            store_rows(values, row, word.column, load(table, item))
                    else:
                        passes.multiply(loop, steps, strides, code.entries, table, state, 1.0)
                coset ^= cosets[trailing_zeros(count + 1)]
        store(state, len(state) - 1, scale)
        _store_amplitudes(code.exit, ends, row, state, scale)


@kernel
def backward(
    code: Code,
    shared: np.ndarray,
    varying: np.ndarray,
    states: np.ndarray,
    adjoint: np.ndarray,
    table: np.ndarray,
    by_values: np.ndarray,
    by_ends: np.ndarray,
    by_shared: np.ndarray,
    by_varying: np.ndarray,
    by_starts: np.ndarray,
) -> None:
    """Undo `forward` on its states, and carry the derivatives by its outputs to its inputs.

    These are added to `by_varying`, and to a row of `by_shared` for each tile.
    """
    windows, loops, steps, masks = code.windows, code.passes, code.steps, code.masks
    n_fixed = _begin(code, shared, table)
    for row in range(0, len(varying), width_of(table)):
        tile = row // width_of(table)
        state = states[tile]
        _tabulate(code, n_fixed, len(shared), varying, row, table)
        scale = load(state, len(state) - 1)
        _load_amplitudes(code.exit, by_ends, row, adjoint, scale)
        for w in range(len(windows) - 1, -1, -1):
            window, coset, after = windows[w], 0, scale
            cosets = masks[window.masks + window.n_inner :]
            for count in range(1 << window.n_outer):
                scale = after
                for position in range(window.last - 1, window.first - 1, -1):
                    loop = loops[position]
                    strides = masks[loop.masks :]
                    if loop.kind == PAIR:
                        for half in range(1 + loop.n_outer):
                            start = coset ^ half * strides[loop.n_inner]
                            passes.undo_pair(
                                loop, steps, strides, table, start, state, adjoint, scale
                            )
                        scale = scale * _cosines(loop, table)
                        if any_below(scale * scale, _SMALLEST_SQUARE):
                            for vector in (state, adjoint):
                                passes.rescale(window, masks[window.masks :], coset, vector, scale)
                            scale = spread(1.0, table)
                    elif loop.kind == DIAGONAL:
                        passes.undo_diagonal(loop, steps, strides, table, coset, state, adjoint)
                        if count + 1 >> window.n_outer:
                            _fold(loop, table, scale * scale)
                    elif loop.kind == EXPECTATION:
                        word = steps[loop.first]
                        weight = load_rows(by_values, row, word.column, table)
                        for half in range(1 + loop.n_outer):
                            start = coset ^ half * strides[loop.n_inner]
                            passes.add_word(loop, word, strides, start, state, adjoint, weight)
                    else:
                        for vector in (state, adjoint):
                            passes.multiply(loop, steps, strides, code.entries, table, vector, -1.0)
                coset ^= cosets[trailing_zeros(count + 1)]
        _store_amplitudes(code.entry, by_starts, row, adjoint, scale)
        _add_gradients(code.terms, n_fixed[1], table, row, by_shared[tile], by_varying)


@inlined
def _add_gradients(
    terms: Any, n_fixed: int, table: Any, row: int, by_shared: np.ndarray, by_varying: np.ndarray
) -> None:
    """Add the rotations' gradients to those of the angles, by the chain rule."""
    for term in terms[:n_fixed]:
        by_shared[np.uint64(term.param_index)] += total(load(table, term.item + SUM)) * term.rate
    for term in terms[n_fixed:]:
        column, gradient = (
            term.param_index - len(by_shared),
            load(table, term.item + SUM) * term.rate,
        )
        store_rows(by_varying, row, column, load_rows(by_varying, row, column, table) + gradient)
