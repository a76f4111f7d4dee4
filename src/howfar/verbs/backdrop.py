"""What a picture shows behind a result. It is worked out only when a picture is asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.engine.best import Best
from howfar.engine.tiles import Skip
from howfar.prepare.plan import Plan
from howfar.runtime.arrays import Floats, Indices, Scores

_QUICK_WORK = 2e11  # a few seconds


def sample_pairs(shape: tuple[int, int], alone: bool, most: int) -> tuple[Indices, Indices, int]:
    """All pairs, or a seeded sample of them; and how many there are in all."""
    n, m = shape
    total = n * (n - 1) // 2 if alone else n * m
    if total <= most:
        rows, columns = np.triu_indices(n, 1) if alone else np.divmod(np.arange(total), m or 1)
        return rows, columns, total
    generator = np.random.default_rng(0)
    rows, columns = generator.integers(n, size=most), generator.integers(m - alone, size=most)
    return rows, columns + (alone & (columns >= rows)), total


def at_positions(rows: Any, positions: Indices | None, size: int, empty: float = np.nan) -> Any:
    """A row for each position of an index. Those of removed items are empty."""
    if positions is None:
        return rows
    spread = np.full((size, *rows.shape[1:]), empty, rows.dtype)
    spread[positions] = rows
    return spread


def allowed(comparison: Comparison, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
    if comparison.rules is None:
        return rows, columns
    kept = comparison.rules.allow(rows, columns)
    return rows[kept], columns[kept]


@dataclass(frozen=True)
class ComparisonBackdrop:
    """The `Backdrop` of a search."""

    comparison: Comparison
    plan: Plan

    def places(self) -> tuple[Floats, Floats] | None:
        if (found := self.comparison.places()) is None:
            return None
        x, y = self.plan.operands[0], self.plan.operands[-1]
        return at_positions(found[0], x.positions, x.size), at_positions(
            found[1], y.positions, y.size
        )

    def distribution(self, closest: Scores) -> tuple[Scores, Scores, int]:
        """Distances, how many pairs each stands for, and the number of all pairs.

        A sample misses the few closest pairs, so those are found exactly where that is quick.
        `closest` has the ones known already.
        """
        scorer = self.comparison.distances()
        most = scorer.sample_size(100_000)
        rows, columns, total = sample_pairs(scorer.shape, self.plan.is_alone, most)
        sample = scorer.paired(*allowed(self.comparison, rows, columns))
        if total <= most:
            return sample, np.ones(len(sample)), len(sample)
        counted_pairs = round(total * len(sample) / most)  # under rules, an estimate
        if total * scorer.pair_work < _QUICK_WORK:
            size = len(closest) + min(most // 2, 20 * total // most)
            best = Best(scorer.shape, size, scorer.dtype, overall=True)
            self.comparison.scorer(Goal.CLOSEST).run(
                best, Skip.LOWER if self.plan.is_alone else Skip.NOTHING
            )
            closest = best.found()[2]
        sample = sample[sample >= closest.max(initial=-np.inf)]
        weights = np.repeat([1, total / most], [len(closest), len(sample)])
        return np.append(closest, sample), weights, counted_pairs
