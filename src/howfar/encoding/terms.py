"""The terms of a table under `balanced`, and how far apart two rows are in each on average."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from howfar.encoding.earth import EARTH_RADIUS, unit_vectors
from howfar.encoding.pair import Pair
from howfar.engine.scorers.base import all_scores
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide
from howfar.items.base import Rows
from howfar.items.columns import Column
from howfar.items.records import JointColumns, Records
from howfar.kernels.expr import sqrt
from howfar.runtime.arrays import Floats

_EXACT_ROWS, _LONGEST_TRACK = 2000, 720


class Gap(Enum):
    """How two rows differ in a term."""

    NUMBER = auto()
    CATEGORY = auto()
    VECTOR = auto()
    PLACE = auto()


@dataclass(frozen=True)
class Term:
    """One column, or the several columns of an embedding or a place."""

    name: Hashable
    gap: Gap
    positions: list[int]
    mean: float = 1
    """Its gap between two rows that are picked at random. For a place, in km."""
    weight: float = 1

    def points(self, rows: Records, chosen: Rows) -> Floats:
        """These rows of an embedding, or the unit vectors of these places."""
        numbers = rows.select(self.positions).numbers(chosen)
        return unit_vectors(numbers) if self.gap is Gap.PLACE else numbers

    def gaps(self, left: Records, right: Records) -> Floats:
        """Between every left row and every right row, with NaN where either lacks the term."""
        if self.gap in (Gap.VECTOR, Gap.PLACE):
            lengths = _lengths(self.points(left, slice(None)), self.points(right, slice(None)))
            if self.gap is Gap.VECTOR:
                return lengths
            return 2 * EARTH_RADIUS * np.arcsin((lengths / 2).clip(max=1))
        a, b = (side.column(self.positions[0]) for side in (left, right))
        apart = a.numbers()[:, None] - b.numbers()
        if a.has_residues or b.has_residues:
            apart += a.residues()[:, None] - b.residues()
        return np.abs(np.sign(apart) if self.gap is Gap.CATEGORY else apart)

    def measured_on(self, reference: Records) -> "Term":
        """The term, with its mean over all ordered pairs of the rows that have it."""
        if self.gap in (Gap.NUMBER, Gap.CATEGORY):
            mean_of = _mean_gap if self.gap is Gap.NUMBER else _mean_mismatch
            return self.with_mean(mean_of(reference.column(self.positions[0])))
        columns = reference.select(self.positions)
        rows = np.flatnonzero(np.concatenate(columns.survey(lambda block: ~np.isnan(block).any(1))))
        if len(rows) > _EXACT_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _EXACT_ROWS, replace=False))
        sample = reference.take(rows)
        return self.with_mean(float(self.gaps(sample, sample).mean()) if len(rows) else 0)

    def with_mean(self, mean: float) -> "Term":
        """A column that never differs has no unit, so any difference in it counts as 1."""
        gap = Gap.CATEGORY if self.gap is Gap.NUMBER and mean < 1e-300 else self.gap
        return replace(self, gap=gap, mean=0 if mean < 1e-300 else mean)

    @property
    def scale(self) -> float:
        """What its gap is multiplied by."""
        return self.weight / (self.mean or 1)


def terms_of(rows: Records, is_category: list[bool], joint: Sequence[JointColumns]) -> list[Term]:
    """The terms in the order of their first columns. `rows` has codes for its categories."""
    names = [rows.column_name(at) for at in range(rows.shape[1])]
    numbers = {name: at for at, name in enumerate(names) if not is_category[at]}
    terms = []
    for name, is_place, members in joint:
        positions = [numbers[member] for member in members if member in numbers]
        term = Term(name, Gap.PLACE if is_place else Gap.VECTOR, positions)
        if len(positions) > 1 and (not is_place or _are_degrees(rows, term)):
            terms.append(term)
    joined = {at for term in terms for at in term.positions}
    terms += [
        Term(name, Gap.CATEGORY if is_category[at] else Gap.NUMBER, [at])
        for at, name in enumerate(names)
        if at not in joined
    ]
    return sorted(terms, key=lambda term: min(term.positions))


def _are_degrees(rows: Records, term: Term) -> bool:
    reaches = [np.nanmax(np.abs(rows.column(at).numbers()), initial=0) for at in term.positions]
    return bool(reaches[0] <= 90 and reaches[1] <= _LONGEST_TRACK)


def _lengths(left: Floats, right: Floats) -> Floats:
    pair = Pair("float64")
    sides = DenseSide.of({"values": left}), DenseSide.of({"values": right})
    return all_scores(FoldScorer(sqrt(pair.total(pair.difference**2)), *sides, {}))


def _mean_gap(column: Column) -> float:
    """Each step between two sorted values is crossed by every pair with one value on each side."""
    values = column.numbers()[~column.missing]
    if column.has_residues:
        values = (values - values[0]) + column.residues()[~column.missing]
    values.sort()
    below = np.arange(1, len(values)) / max(1, len(values))
    crossing = 2 * below * (1 - below)
    return min(2 * float((np.diff(values / 2) * crossing).sum()), math.nextafter(math.inf, 0))


def _mean_mismatch(column: Column) -> float:
    counts = np.bincount(column.values[~column.missing].astype(np.int64))
    total = int(counts.sum())
    return (total**2 - int(counts @ counts)) / max(1, total) ** 2
