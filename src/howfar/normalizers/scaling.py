"""Shifting and stretching: to a range, or to a mean and a variance."""

import math
from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option, options_joined
from howfar.normalizers.base import ColumnNormalizer


def _moments(values: Floats) -> tuple[float, float, float]:
    """The mean as anchor + offset, which keeps its digits far from 0, and the deviation."""
    least, greatest = float(values.min()), float(values.max())
    if least == greatest:
        return least, 0, 0
    unit = math.ldexp(0.5, math.frexp(max(-least, greatest))[1])  # so that no square overflows
    scaled = values / unit
    anchor = scaled.mean()
    scaled -= anchor
    return anchor * unit, scaled.mean() * unit, scaled.std(ddof=1) * unit


class LinearScale(ColumnNormalizer):
    """(clip(x, L, U) - L) / (U - L). A constant column gives 0.

    Args:
        bounds: (L, U). By default, the minimum and the maximum.
        coverage: Such as 0.95, for L and U at the central quantiles.
        sigmas: Such as 2, for the mean plus and minus that many standard deviations.
        columns: The columns to map; by default, those of numbers.

    >>> hf.LinearScale().fit_transform([2, 3, 6])
    array([0.  , 0.25, 1.  ])
    """

    method = "linear"
    _clips = True

    def __init__(
        self,
        bounds: tuple[float, float] | None = None,
        *,
        coverage: float | None = None,
        sigmas: float | None = None,
        columns: Sequence[Hashable] | None = None,
    ) -> None:
        self.bounds, self.coverage, self.sigmas, self.columns = bounds, coverage, sigmas, columns

    def _check_options(self) -> None:
        def finite(value: object) -> bool:
            return isinstance(value, Real) and math.isfinite(value)

        if sum(way is not None for way in (self.bounds, self.coverage, self.sigmas)) > 1:
            others = options_joined(("coverage", "sigmas"))
            raise HowfarError(f"give only one of {Option('bounds')}, {others}")
        ends = (0, 1) if self.bounds is None else np.ravel(self.bounds).tolist()
        if not (len(ends) == 2 and all(map(finite, ends)) and ends[0] < ends[1]):
            raise HowfarError(f"bounds must be two finite numbers, low first, not {self.bounds!r}")
        if self.coverage is not None and not (finite(self.coverage) and 0 < self.coverage <= 1):
            raise HowfarError(f"coverage must be above 0 and at most 1, not {self.coverage!r}")
        if self.sigmas is not None and not (finite(self.sigmas) and self.sigmas > 0):
            raise HowfarError(f"sigmas must be a number above 0, not {self.sigmas!r}")

    def _learn(self, values: Floats, origin: float) -> Floats:
        """An anchor, and then L and U counted from it."""
        if self.bounds is not None:
            return np.array([0, self.bounds[0] - origin, self.bounds[1] - origin], np.float64)
        if self.sigmas is not None:
            anchor, offset, deviation = _moments(values)
            reach = self.sigmas * deviation
            return np.array([anchor, offset - reach, offset + reach])
        if self.coverage is None:
            return np.array([0, values.min(), values.max()])
        ordered, tail = np.sort(values), (1 - self.coverage) / 2
        middle = ordered[len(ordered) // 2]
        return np.array([middle, *np.quantile(ordered - middle, [tail, 1 - tail])])

    def _forward(self, values: Floats, state: Floats, position: int) -> Floats:
        _, anchor, low, high = state
        shrink = 0.5 if max(-low, high) > 1e307 else 1
        span = high * shrink - low * shrink
        moved = (values - anchor).clip(low, high) if self._clips else values - anchor
        return (moved * shrink - low * shrink) / (span or 1)

    def _backward(self, values: Floats, state: Floats, position: int) -> Floats:
        _, anchor, low, high = state
        return anchor + (low * (1 - values) + high * values)


class UnclippedScale(LinearScale):
    """A linear scale for searches, in which a query far beyond the range must stay far."""

    _clips = False

    def __repr__(self) -> str:
        return "LinearScale()"


class Standardize(ColumnNormalizer):
    """(x - mean) / s, with s from n - 1; or either step alone. A constant column gives 0.

    Args:
        center: Whether to subtract the mean.
        scale: Whether to divide by s.
        columns: The columns to map; by default, those of numbers.

    >>> hf.Standardize().fit_transform([1, 2, 3])
    array([-1.,  0.,  1.])
    """

    method = "standard"

    def __init__(
        self, *, center: bool = True, scale: bool = True, columns: Sequence[Hashable] | None = None
    ) -> None:
        self.center, self.scale, self.columns = center, scale, columns

    def _learn(self, values: Floats, origin: float) -> Floats:
        return np.array(_moments(values), np.float64)

    def _forward(self, values: Floats, state: Floats, position: int) -> Floats:
        origin, anchor, offset, deviation = state
        moved = (values - anchor) - offset if self.center else values + origin
        if not self.scale:
            return moved
        return moved / deviation if deviation else np.zeros_like(moved)

    def _backward(self, values: Floats, state: Floats, position: int) -> Floats:
        origin, anchor, offset, deviation = state
        stretched = values * deviation if self.scale else values
        constant = self.scale and not deviation
        return (stretched + offset) + anchor if self.center or constant else stretched - origin
