"""Logarithm, exponential and arcsine as polynomials.

A call to the C library would leave the vector registers, and its last bit varies by platform.
"""

import math
from collections.abc import Sequence

import numpy as np

from howfar.engine.kernels.expr import (
    Expr,
    Operand,
    constant,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    where,
)

# ln 2 in two pieces. The first has so few bits that whole multiples of it are exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058277e-4

# Chebyshev fits of (asin(s) / s - 1) / s^2 in powers of s^2, for s^2 up to 1/2, by item size.
_ARCSINE = {
    4: (
        0.16666665678232892, 0.07500252163633334, 0.044538813973175724, 0.03199023922716213,
        0.010435325974988746, 0.06379697638268081, -0.07972071595315332, 0.09469734959597223,
    ),
    8: (
        0.16666666666666669, 0.07499999999998412, 0.04464285714665563, 0.030381944084994415,
        0.0223721770065477, 0.017352221539201188, 0.013975730180211136, 0.01139924601483468,
        0.011310924828955462, -0.0032941927380090922, 0.07377343868679113, -0.2809947932275328,
        0.952265420570822, -2.3535297860232123, 4.3847119392409954, -5.883233416999023,
        5.436384462318588, -3.0948547605199717, 0.8387674099544927,
    ),
}  # fmt: skip


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, with the constant coefficient first."""
    result = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def log(x: Expr) -> Expr:
    """The natural logarithm."""
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    subnormal = x < float(info.tiny)
    bits = where(subnormal, x * 2.0**info.nmant, x).view(integer)
    # x = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    exponent = (bits - int(x.dtype.type(math.sqrt(0.5)).view(integer))) >> info.nmant
    mantissa = (bits - (exponent << info.nmant)).view(x.dtype)
    whole = exponent.astype(np.int32).astype(x.dtype)
    whole = where(subnormal, whole - info.nmant, whole)
    ratio = (mantissa - 1) / (mantissa + 1)
    terms = 5 if x.dtype == np.float32 else 11
    series = ratio * polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    finite = multiply_add(whole, math.log(2), series)
    outside = where(x == 0, -math.inf, constant(math.nan, x.dtype))
    return where(x > 0, where(x < math.inf, finite, x), outside)


def exp(x: Expr) -> Expr:
    """e to the power x."""
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    reach = 1.2 * info.maxexp * math.log(2)
    x = maximum(minimum(x, reach), -reach)
    # Adding this number pushes the fraction out of the mantissa, which rounds to a whole number.
    rounder = constant(1.5 * 2.0**info.nmant, x.dtype)
    shifted = multiply_add(x, 1 / math.log(2), rounder)
    whole, twos = shifted - rounder, shifted.view(integer) - rounder.view(integer)
    rest = multiply_add(whole, -_LN2_LOW, multiply_add(whole, -_LN2_HIGH, x))
    terms = 8 if x.dtype == np.float32 else 14
    result = polynomial(rest, [1 / math.factorial(k) for k in range(terms)])
    for half in (twos >> 1, twos - (twos >> 1)):  # in two steps, to reach the subnormal numbers
        result = result * ((half + (info.maxexp - 1)) << info.nmant).view(x.dtype)
    return result


def power(x: Expr, exponent: Operand) -> Expr:
    """x to any power, for x that is not negative."""
    return exp(log(x) * exponent)


def rough_sqrt(x: Expr) -> Expr:
    """A float32 root to six digits, in a third of the time: a guess from the bits, then Newton."""
    inverse = (0x5F375A86 - (x.view(np.int32) >> 1)).view(np.float32)
    root, half = x * inverse, inverse * 0.5
    error = multiply_add(-root, half, 0.5)
    root, half = multiply_add(root, error, root), multiply_add(half, error, half)
    return multiply_add(root, multiply_add(-root, half, 0.5), root)


def arcsine_of_root(square: Expr) -> Expr:
    """asin(sqrt(square)), for a square between 0 and 1/2."""
    root = sqrt(square)
    return multiply_add(root * square, polynomial(square, _ARCSINE[square.dtype.itemsize]), root)
