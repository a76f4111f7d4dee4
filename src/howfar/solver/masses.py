"""Weights as exact integers of any length, so that supply and demand balance to the last bit.

A rounded mass would have to be shipped somewhere, and over a long enough distance that error
outweighs the true cost. Every float is an integer times a power of two, so we multiply each side's
weights by the other side's total. A mass is a row of 62-bit limbs, least significant first: one
limb for equal weights or counts, and about three for arbitrary floats.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats
from howfar.core.compiled import compiled, inlined

Limbs = NDArray[np.int64]

_DIGIT = 31  # products are formed in half limbs, which cannot overflow
_LIMB = 2 * _DIGIT
_DIGIT_MASK, _LIMB_MASK = (1 << _DIGIT) - 1, (1 << _LIMB) - 1


@inlined
def add(masses: Limbs, row: int, other: int, sign: int) -> None:
    """masses[row] += sign * masses[other]"""
    carry = 0
    for limb in range(masses.shape[1]):
        carry += masses[row, limb] + sign * masses[other, limb]
        masses[row, limb] = carry & _LIMB_MASK
        carry >>= _LIMB


@inlined
def alternate(masses: Limbs, rows: NDArray[np.uint32], other: int) -> None:
    """Take masses[other] from the first row, add it to the second, and so on."""
    if masses.shape[1] == 1:  # the usual length keeps the amount in a register
        amount = masses[other, 0]
        for row in rows:
            amount = -amount
            masses[row, 0] += amount
    else:
        for place in range(len(rows)):
            add(masses, rows[place], other, 1 if place & 1 else -1)


@inlined
def least_of_every_other(masses: Limbs, rows: NDArray[np.uint32]) -> int:
    """The place of the least mass among rows[0], rows[2], rows[4]..."""
    top, best, least, ties = np.uint32(masses.shape[1] - 1), 0, 1 << _LIMB, 0
    for place in range(0, len(rows), 2):  # by the top limb alone, which needs no branch
        value = masses[rows[np.uint32(place)], top]
        ties += value == least
        best, least = place if value < least else best, min(value, least)
    if ties and top:
        for place in range(best + 2, len(rows), 2):
            if is_less(masses, rows[place], rows[best]):
                best = place
    return best


@inlined
def is_less(masses: Limbs, row: int, other: int) -> bool:
    limb = masses.shape[1] - 1
    while limb and masses[row, limb] == masses[other, limb]:
        limb -= 1
    return masses[row, limb] < masses[other, limb]


@inlined
def swap(masses: Limbs, row: int, other: int) -> None:
    for limb in range(masses.shape[1]):
        masses[row, limb], masses[other, limb] = masses[other, limb], masses[row, limb]


@inlined
def copy(masses: Limbs, row: int, other: int) -> None:
    for limb in range(masses.shape[1]):
        masses[row, limb] = masses[other, limb]


@inlined
def to_float(masses: Limbs, row: Any, spare_bits: int) -> Any:
    """In units of the top limb, with the spare bits rounded away. In Python, `row` may be many."""
    value = np.float64((masses[row, 0] + ((1 << spare_bits) >> 1)) >> spare_bits << spare_bits)
    for limb in range(1, masses.shape[1]):
        value = value * 2.0**-_LIMB + masses[row, limb]
    return value


@inlined
def _add_product(out: Limbs, digits: Limbs, factor: int, shift: int) -> None:
    """out += digits * factor << shift, where the arrays hold half limbs."""
    place, offset = divmod(shift, _DIGIT)
    piece, factor = (factor << offset) & _DIGIT_MASK, factor >> (_DIGIT - offset)
    while piece or factor:
        carry, at = 0, 0
        while at < len(digits) or carry:
            carry += out[place + at] + (digits[at] * piece if at < len(digits) else 0)
            out[place + at] = carry & _DIGIT_MASK
            carry, at = carry >> _DIGIT, at + 1
        piece, factor, place = factor & _DIGIT_MASK, factor >> _DIGIT, place + 1


@compiled
def _as_integers(weights: Floats) -> tuple[Limbs, Limbs, Limbs, int]:
    """Integers `odd << shift` in proportion to the weights; their total, and its bit length."""
    odd, shifts = np.zeros(len(weights), np.int64), np.zeros(len(weights), np.int64)
    least, most = 9999, -9999
    for at in range(len(weights)):
        if weights[at] > 0:
            fraction, exponent = math.frexp(weights[at])
            whole = int(fraction * 2.0**53)
            zeros = math.frexp(float(whole & -whole))[1] - 1
            odd[at], shifts[at] = whole >> zeros, exponent - 53 + zeros
            least, most = min(least, shifts[at]), max(most, exponent)
    total, one = np.zeros((most - least) // _DIGIT + 5, np.int64), np.zeros(1, np.int64)
    one[0] = 1
    for at in range(len(weights)):
        shifts[at] = max(0, shifts[at] - least)
        _add_product(total, one, odd[at], shifts[at])
    top = len(total) - 1
    while not total[top]:
        top -= 1
    return odd, shifts, total[: top + 1], top * _DIGIT + math.frexp(float(total[top]))[1]


@inlined
def all_ones(weights: Floats) -> bool:
    ones = 0
    for weight in weights:
        ones += weight == 1
    return ones == len(weights)


@compiled
def exact_masses(supply: Floats, demand: Floats, spare_bits: int) -> Limbs:
    """A row for each source, then each sink, then their common total, and a spare row.

    The lowest `spare_bits` bits of every mass are zero.
    """
    n, m = len(supply), len(demand)
    if all_ones(supply) and all_ones(demand) and n * m < 1 << (_LIMB - 1 - spare_bits):
        masses = np.zeros((n + m + 2, 1), np.int64)
        for row in range(n + m + 1):
            masses[row, 0] = (m if row < n else n if row < n + m else n * m) << spare_bits
        return masses
    sides = _as_integers(supply), _as_integers(demand)
    limbs = (sides[0][3] + sides[1][3] + spare_bits) // _LIMB + 1
    # A full top limb settles most comparisons.
    raised = limbs * _LIMB - 1 - sides[0][3] - sides[1][3]
    masses, product = np.zeros((n + m + 2, limbs), np.int64), np.zeros(2 * limbs + 3, np.int64)
    for row in range(n + m):
        side, at = (0, row) if row < n else (1, row - n)
        odd, shifts, _, _ = sides[side]
        _add_product(product, sides[1 - side][2], odd[at], shifts[at] + raised)
        for limb in range(limbs):
            masses[row, limb] = product[2 * limb] | product[2 * limb + 1] << _DIGIT
            product[2 * limb] = product[2 * limb + 1] = 0
        if row < n:
            add(masses, n + m, row, 1)
    return masses
