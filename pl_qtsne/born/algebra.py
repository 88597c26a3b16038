"""Complex linear algebra on eight independent problems, one in each element of a SIMD vector.

A complex number is a pair of vectors, and an array of them holds real and imaginary parts in
turn. A matrix is a view into such an array: (array, start, row step, column step).
"""

from typing import Any

from numba.extending import intrinsic

from pl_qtsne._kernels.simd import inlined, kernel, load, spread, store


@intrinsic
def if_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    """Elementwise `chosen if test > 0 else otherwise`. NaN selects `otherwise`."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[0].type(None)), *args[1:])

    return test(test, chosen, otherwise), build


@inlined
def get(array: Any, index: int) -> tuple[Any, Any]:
    return load(array, 2 * index), load(array, 2 * index + 1)


@inlined
def put(array: Any, index: int, real: Any, imaginary: Any) -> None:
    store(array, 2 * index, real)
    store(array, 2 * index + 1, imaginary)


@inlined
def dot(
    a: Any, i: int, i_step: int, b: Any, j: int, j_step: int, n: int, conjugate: bool
) -> tuple[Any, Any]:
    """Σ_k a[i + k·i_step] b[j + k·j_step], with a conjugated if asked."""
    rr = ii = ri = ir_ = spread(0.0, a)
    for k in range(n):
        a_real, a_imaginary = get(a, i + k * i_step)
        b_real, b_imaginary = get(b, j + k * j_step)
        rr, ii = rr + a_real * b_real, ii + a_imaginary * b_imaginary
        ri, ir_ = ri + a_real * b_imaginary, ir_ + a_imaginary * b_real
    return (rr + ii, ri - ir_) if conjugate else (rr - ii, ri + ir_)


@inlined
def add_conjugate(out: Any, i: int, i_step: int, factor: Any, a: Any, j: int, n: int) -> None:
    """out[i + k·i_step] += factor · conj(a[j + k]), for k below n."""
    for k in range(n):
        real, imaginary = get(a, j + k)
        out_real, out_imaginary = get(out, i + k * i_step)
        out_real = out_real + factor[0] * real + factor[1] * imaginary
        out_imaginary = out_imaginary + factor[1] * real - factor[0] * imaginary
        put(out, i + k * i_step, out_real, out_imaginary)


@inlined
def overlap(a: Any, i: int, b: Any, j: int, n: int) -> Any:
    """Re Σ_k conj(a[i + k]) b[j + k]."""
    return dot(a, i, 1, b, j, 1, n, True)[0]


@inlined
def scale(array: Any, start: int, n: int, factor: Any) -> None:
    for k in range(2 * start, 2 * (start + n)):
        store(array, k, load(array, k) * factor)


@inlined
def matrix(array: Any, start: int, n_columns: int) -> tuple[Any, int, int, int]:
    """The matrix whose rows follow each other from `start`."""
    return array, start, n_columns, 1


@inlined
def transposed(view: Any) -> tuple[Any, int, int, int]:
    return view[0], view[1], view[3], view[2]


@inlined
def multiply(out: Any, a: Any, b: Any, shape: tuple[int, int, int], conjugate: bool) -> None:
    """out = a b, or conj(a) b, for a `shape` of (rows, inner size, columns)."""
    for row in range(shape[0]):
        for column in range(shape[2]):
            i, j = a[1] + row * a[2], b[1] + column * b[3]
            real, imaginary = dot(a[0], i, a[3], b[0], j, b[2], shape[1], conjugate)
            put(out[0], out[1] + row * out[2] + column * out[3], real, imaginary)


@kernel
def invert(array: Any, start: int, size: int, ridge: float) -> None:
    """M ← (M + ridge·I)⁻¹ by Gauss and Jordan. M is positive, so no pivots need choosing."""
    for k in range(size):
        row = start + k * size
        inverse = 1.0 / (get(array, row + k)[0] + ridge)
        put(array, row + k, 1.0, 0.0)
        scale(array, row, size, inverse)
        for other in range(start, start + size * size, size):
            if other == row:
                continue
            p, q = get(array, other + k)
            put(array, other + k, 0.0, 0.0)
            for column in range(size):
                (r, s), (u, v) = get(array, row + column), get(array, other + column)
                put(array, other + column, u - p * r + q * s, v - p * s - q * r)
