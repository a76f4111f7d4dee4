"""Principal axes. Along the first few, real data shows most of each distance.

A sample gives the axes. They only decide how much a bound rules out: any turn keeps distances.
"""

from dataclasses import dataclass

import numpy as np

from howfar.engine.sides import DenseSide, spread_over
from howfar.runtime.arrays import Floats, Scores

WIDTHS = range(64, 1537)  # narrower rows gain little, and the axes of wider ones take too long
_SAMPLE_ROWS = 3000
_LONGEST = 1e15  # the square of a longer row could overflow float32
_ROUNDOFF = 2.0**-24


@dataclass(frozen=True, eq=False)
class Axes:
    """A centre, and a turn about it after which the first columns vary the most."""

    centre: Scores
    turn: Scores
    """An axis in each row, in float32."""
    shares: Floats
    """The share of all variance that lies along the first axis, the first two, and so on."""

    @property
    def error(self) -> float:
        """The most that `turned` moves a row from its true place, for each unit of its length.

        Each of the d coordinates is a sum of d products with a rounded axis.
        """
        width = len(self.centre)
        return float(1.01 * (width**0.5 * (width + 2) + 2) * _ROUNDOFF)

    def turned(self, values: Scores, count: int | None = None) -> tuple[Scores, Floats] | None:
        """The first `count` coordinates of each row, and the square of its whole length.

        None if a row is undefined, or too long for float32.
        """
        with np.errstate(all="ignore"):
            moved = (values - self.centre).astype(np.float32, copy=False)
            squares = np.einsum("ij,ij->i", moved, moved, dtype=np.float64)
        return (moved @ self.turn[:count].T, squares) if squares.max() < _LONGEST**2 else None


def axes_of(side: DenseSide) -> Axes | None:
    """None where the side has no use for axes."""
    return side.cache.once("axes", lambda: _fit(side))


def _fit(side: DenseSide) -> Axes | None:
    if side.layout["values"].shape[1] not in WIDTHS:
        return None
    sample = side[spread_over(side, _SAMPLE_ROWS)]["values"]
    if not np.abs(sample).max() < _LONGEST:
        return None
    centre = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
    moved = (sample - centre).astype(np.float64)
    variances, axes = np.linalg.eigh(moved.T @ moved)
    if not variances.sum() > _LONGEST**-1:
        return None
    turn = np.ascontiguousarray(axes.T[::-1], np.float32)
    return Axes(centre, turn, np.cumsum(variances[::-1]) / variances.sum())
