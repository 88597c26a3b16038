"""What each instruction does to the amplitudes of one tile of rows.

Item 2i of a state is the real part of amplitude i, and item 2i + 1 its imaginary part. A one-wire
gate is the unit quaternion (w, x, y, z), which stands for w − i(xX + yY + zZ).
"""

from typing import Any

import numpy as np

from pl_qtsne.cpu.lanes import inlined, load, spread, store


@inlined
def get(state: np.ndarray, index: int) -> Any:
    return load(state, 2 * index), load(state, 2 * index + 1)


@inlined
def put(state: np.ndarray, index: int, amplitude: Any) -> None:
    store(state, 2 * index, amplitude[0])
    store(state, 2 * index + 1, amplitude[1])


@inlined
def _with_zero_at(count: int, bit: int) -> int:
    """The count-th index that has `bit` clear."""
    return count + (count & -bit)


@inlined
def _parity_sign(bits: int) -> float:
    for shift in (32, 16, 8, 4, 2, 1):
        bits ^= bits >> shift
    return 1.0 - 2.0 * (bits & 1)


@inlined
def _turned(quaternion: Any, top: Any, bottom: Any) -> Any:
    w, x, y, z = quaternion
    (a, b), (c, d) = top, bottom
    return (
        (w * a + z * b - y * c + x * d, w * b - z * a - y * d - x * c),
        (y * a + x * b + w * c - z * d, y * b - x * a + w * d + z * c),
    )


@inlined
def turn(state: np.ndarray, size: int, bit: int, quaternion: Any) -> None:
    """Apply a one-wire gate."""
    for count in range(size >> 1):
        low = _with_zero_at(count, bit)
        top, bottom = _turned(quaternion, get(state, low), get(state, low + bit))
        put(state, low, top)
        put(state, low + bit, bottom)


@inlined
def turn_back(state: np.ndarray, adjoint: np.ndarray, size: int, bit: int, quaternion: Any) -> Any:
    """Undo a one-wire gate on both states. Return Im⟨adjoint|σ|state⟩ after it, for X, Y and Z."""
    inverse = (quaternion[0], 0.0 - quaternion[1], 0.0 - quaternion[2], 0.0 - quaternion[3])
    along_x = along_y = along_z = spread(0.0, state)
    for count in range(size >> 1):
        low = _with_zero_at(count, bit)
        (a, b), (c, d) = get(state, low), get(state, low + bit)
        (e, f), (g, h) = get(adjoint, low), get(adjoint, low + bit)
        along_x = along_x + e * d - f * c + g * b - h * a
        along_y = along_y + g * a + h * b - e * c - f * d
        along_z = along_z + e * b - f * a - g * d + h * c
        top, bottom = _turned(inverse, (a, b), (c, d))
        put(state, low, top)
        put(state, low + bit, bottom)
        top, bottom = _turned(inverse, (e, f), (g, h))
        put(adjoint, low, top)
        put(adjoint, low + bit, bottom)
    return along_x, along_y, along_z


@inlined
def controlled_flip(state: np.ndarray, size: int, control: int, target: int, is_z: bool) -> None:
    """Apply CZ or CNOT."""
    lower, higher = min(control, target), max(control, target)
    for count in range(size >> 2):
        low = _with_zero_at(_with_zero_at(count, lower), higher) + control
        real, imaginary = get(state, low + target)
        if is_z:
            put(state, low + target, (0.0 - real, 0.0 - imaginary))
        else:
            put(state, low + target, get(state, low))
            put(state, low, (real, imaginary))


@inlined
def word_phase(flips: int, signs: int) -> tuple[float, float]:
    """The p of (Pψ)[i] = p · (−1)^|i & signs| · ψ[i ^ flips]: a factor −i for each Y."""
    real, imaginary = 1.0, 0.0
    both = flips & signs
    while both:
        real, imaginary = imaginary, -real
        both &= both - 1
    return real, imaginary


@inlined
def _plus_product(base: Any, scale: Any, factor: Any, amplitude: Any) -> Any:
    """base + scale · factor · amplitude, for a real scale."""
    real = factor[0] * amplitude[0] - factor[1] * amplitude[1]
    imaginary = factor[0] * amplitude[1] + factor[1] * amplitude[0]
    return base[0] + scale * real, base[1] + scale * imaginary


@inlined
def rotate_about_word(
    state: np.ndarray, size: int, flips: int, signs: int, cosine: Any, sine: Any
) -> None:
    """Apply cosine − i·sine·P."""
    real, imaginary = word_phase(flips, signs)
    factor = (sine * imaginary, sine * -real)
    for index in range(size):
        other = index ^ flips
        if other >= index:
            here, there = get(state, index), get(state, other)
            base = (cosine * here[0], cosine * here[1])
            put(state, index, _plus_product(base, _parity_sign(index & signs), factor, there))
            base = (cosine * there[0], cosine * there[1])
            put(state, other, _plus_product(base, _parity_sign(other & signs), factor, here))


@inlined
def word_overlap(left: np.ndarray, right: np.ndarray, size: int, flips: int, signs: int) -> Any:
    """⟨left|P|right⟩, as its real and imaginary part."""
    real = imaginary = zero = spread(0.0, left)
    for index in range(size):
        (a, b), (c, d) = get(left, index), get(right, index ^ flips)
        sign = _parity_sign(index & signs) if signs else 1.0
        real = real + sign * (a * c + b * d)
        imaginary = imaginary + sign * (a * d - b * c)
    return _plus_product((zero, zero), 1.0, word_phase(flips, signs), (real, imaginary))


@inlined
def add_word_times(
    target: np.ndarray, state: np.ndarray, size: int, flips: int, signs: int, weight: Any
) -> None:
    """target += weight · P · state."""
    real, imaginary = word_phase(flips, signs)
    factor = (weight * real, weight * imaginary)
    for index in range(size):
        sign = _parity_sign(index & signs) if signs else 1.0
        moved = get(state, index ^ flips)
        put(target, index, _plus_product(get(target, index), sign, factor, moved))


@inlined
def multiply(
    state: np.ndarray,
    spare: np.ndarray,
    size: int,
    bits: int,
    entries: np.ndarray,
    offsets: np.ndarray,
    inverse: bool,
) -> None:
    """Apply a matrix, or its conjugate transpose, to the amplitudes at `offsets` from each base."""
    n = len(offsets)
    zero = spread(0.0, state)
    for base in range(size):
        if base & bits:
            continue
        for column in range(n):
            put(spare, column, get(state, base + offsets[column]))
        for row in range(n):
            amplitude = (zero, zero)
            for column in range(n):
                entry = np.conj(entries[column * n + row]) if inverse else entries[row * n + column]
                if entry != 0:
                    factor = (entry.real, entry.imag)
                    amplitude = _plus_product(amplitude, 1.0, factor, get(spare, column))
            put(state, base + offsets[row], amplitude)
