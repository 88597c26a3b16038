"""Elementwise square root, cosine, sine and logarithm of SIMD vectors, without library calls."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from pl_qtsne._kernels.simd import inlined


def _llvm_function(name: str) -> Any:
    """LLVM's intrinsic of that name, for a double or a SIMD vector of doubles."""

    @intrinsic
    def function(_: Any, value: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            kind = "f64" if value == types.float64 else f"v{value.width}f64"
            signature = ir.FunctionType(args[0].type, [args[0].type])
            found = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{kind}")
            return builder.call(found, args)

        return value(value), build

    return function


sqrt, _nearest_integer = _llvm_function("sqrt"), _llvm_function("rint")


@intrinsic
def _mantissa_and_exponent(_: Any, value: Any) -> Any:
    """(m, e) with value = m·2^e and m in [√½, √2), for a vector of positive normal doubles."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        doubles, integers = args[0].type, ir.VectorType(ir.IntType(64), value.width)
        lowest, shift = integers(int(np.sqrt(0.5).view(np.int64))), integers(52)
        bits = builder.bitcast(args[0], integers)
        exponent = builder.ashr(builder.sub(bits, lowest), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), doubles)
        # AVX2 converts 32-bit integers only.
        narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), value.width))
        parts = [mantissa, builder.sitofp(narrow, doubles)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), build


def _economised(taylor: Callable[[int], float], reach: float, count: int) -> tuple[float, ...]:
    """Chebyshev economisation of a Taylor series on [0, reach]: `count` terms, highest first."""
    series = Polynomial([taylor(k) for k in range(16)])
    tail = Polynomial([0.0] * count + list(series.coef[count:]))
    folded = tail.convert([0, reach], Chebyshev).truncate(count).convert(kind=Polynomial)
    return tuple((series.truncate(count) + folded).coef[::-1].tolist())


_SINE = _economised(lambda k: (-1) ** k / math.factorial(2 * k + 1), math.pi**2 / 4, 9)
_COSINE = _economised(lambda k: (-1) ** k / math.factorial(2 * k), math.pi**2 / 4, 9)
_LOGARITHM = _economised(lambda k: 2 / (2 * k + 1), 0.0295, 7)
_PI_REMAINDER = math.sin(math.pi)  # π less its nearest double


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    """Evaluate a polynomial with an odd number of coefficients, by second-order Horner."""
    square = x * x
    even, odd = (
        square * coefficients[0] + coefficients[2],
        square * coefficients[1] + coefficients[3],
    )
    for k in range(4, len(coefficients) - 1, 2):
        even, odd = even * square + coefficients[k], odd * square + coefficients[k + 1]
    return even * square + (odd * x + coefficients[-1])


@inlined
def cos_sin(angle: Any) -> tuple[Any, Any]:
    """The elementwise cosine and sine."""
    half_turns = _nearest_integer(angle * (1 / math.pi))
    rest = angle - half_turns * math.pi - half_turns * _PI_REMAINDER
    odd = half_turns - 2.0 * _nearest_integer(half_turns * 0.5)
    sign = 1.0 - 2.0 * odd * odd
    return sign * _polynomial(_COSINE, rest * rest), sign * rest * _polynomial(_SINE, rest * rest)


@inlined
def reduced_for_log(value: Any) -> tuple[Any, Any]:
    """(e·log 2, r), with log value = e·log 2 + 2 artanh r and r small."""
    mantissa, exponent = _mantissa_and_exponent(value)
    return exponent * math.log(2.0), (mantissa - 1.0) / (mantissa + 1.0)


@inlined
def twice_artanh(ratio: Any) -> Any:
    """2 artanh r, for the r of `reduced_for_log`."""
    return ratio * _polynomial(_LOGARITHM, ratio * ratio)


@inlined
def log(value: Any) -> Any:
    """The elementwise natural logarithm."""
    whole, ratio = reduced_for_log(value)
    return whole + twice_artanh(ratio)
