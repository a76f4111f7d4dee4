"""The terms of a table under `balanced`: each one's mean gap, and its learned weight."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.numbers import between_all
from howfar.catalogue.pair import Pair
from howfar.catalogue.places import EARTH_RADIUS, MOST_LONGITUDE, unit_vectors
from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Rows
from howfar.core.messages import HowfarError, Option
from howfar.data.columns import Column, Kind
from howfar.data.records import JointColumns, Records
from howfar.engine.kernels.expr import sqrt

_EXACT_ROWS = 2000
_MOST_QUERIES, _MOST_GAPS = 1000, 60_000_000
_FEWEST_ROWS, _MOST_CLASSES = 10, 10
_RIDGE = 5.0  # over the number of rows, so that a small table earns less trust
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
_START, _LEAST_WEIGHT, _FARTHEST = 4.0, 1e-3, 1000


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
    values: Floats | None = field(default=None, repr=False)
    """The reference's values in rising order, or some of its points. None under `scales=`."""
    origin: float = 0
    """What has been taken off those, so that they keep digits beyond float64's."""

    def points(self, rows: Records, chosen: Rows) -> Floats:
        """These rows of an embedding, or the unit vectors of these places."""
        numbers = rows.select(self.positions).numbers(chosen)
        return unit_vectors(numbers) if self.gap is Gap.PLACE else numbers

    def gaps(self, left: Records, right: Records) -> Floats:
        """The gap between every left row and every right row, or NaN if either lacks the term."""
        if self.gap in (Gap.VECTOR, Gap.PLACE):
            return self._between(self.points(left, slice(None)), self.points(right, slice(None)))
        a, b = (side.column(self.positions[0]) for side in (left, right))
        apart = a.numbers()[:, None] - b.numbers()
        if a.has_residues or b.has_residues:
            apart += a.residues()[:, None] - b.residues()
        return np.abs(np.sign(apart) if self.gap is Gap.CATEGORY else apart)

    def measured_on(self, reference: Records) -> "Term":
        """The term, with its mean over all ordered pairs of the rows that have it."""
        if self.gap in (Gap.VECTOR, Gap.PLACE):
            points = self.points(
                reference, typical_rows(reference.select(self.positions), _EXACT_ROWS)
            )
            mean = float(self._between(points, points).mean()) if len(points) else 0
            return replace(self, values=points).with_mean(mean)
        column = reference.column(self.positions[0])
        values, origin = column.numbers()[~column.missing], 0.0
        if column.has_residues:
            origin = values[0]
            values = (values - origin) + column.residues()[~column.missing]
        values.sort()
        mean = _mean_gap(values) if self.gap is Gap.NUMBER else _mean_mismatch(values)
        return replace(self, values=values, origin=origin).with_mean(mean)

    def expected(self, known: Floats) -> Floats:
        """Each cell's or point's mean gap to those of the reference, or 0 for a blank."""
        values, is_joint = self.values, known.ndim == 2
        is_blank = np.isnan(known).any(axis=1) if is_joint else np.isnan(known)
        if values is None or not len(values):
            return np.where(is_blank, 0, self.mean)
        if is_joint:
            steps = resources.spans(0, len(known), _EXACT_ROWS) or [slice(0)]
            gaps = np.concatenate(
                [self._between(known[rows], values).mean(axis=1) for rows in steps]
            )
        elif self.gap is Gap.CATEGORY:
            gaps = 1 - (values.searchsorted(known, "right") - values.searchsorted(known)) / len(
                values
            )
        else:
            below, middle = values.searchsorted(known), values[len(values) // 2]
            sums = self._sums_from_the_middle
            gaps = (known - middle) * (2 * below / len(values) - 1) + (sums[-1] - 2 * sums[below])
        return np.where(is_blank, 0, gaps)

    @cached_property
    def _sums_from_the_middle(self) -> Floats:
        """For each count of the lowest values, their part in the mean, less the median."""
        assert self.values is not None
        centred = self.values - self.values[len(self.values) // 2]
        return np.append(0, np.cumsum(centred / len(centred), dtype=np.longdouble)).astype(float)

    def _between(self, left: Floats, right: Floats) -> Floats:
        lengths = _lengths(left, right)
        if self.gap is Gap.VECTOR:
            return lengths
        return 2 * EARTH_RADIUS * np.arcsin((lengths / 2).clip(max=1))

    def with_mean(self, mean: float) -> "Term":
        """The term with this mean. One that never differs has no unit: any gap counts as 1."""
        gap = Gap.CATEGORY if self.gap is Gap.NUMBER and mean < 1e-300 else self.gap
        return replace(self, gap=gap, mean=0 if mean < 1e-300 else mean)

    @property
    def scale(self) -> float:
        """What its gap is multiplied by."""
        return self.weight / (self.mean or 1)

    @property
    def usual(self) -> float:
        """What it adds between two rows that are picked at random, and so between two blanks."""
        return self.weight if self.mean else 0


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
    return bool(reaches[0] <= 90 and reaches[1] <= MOST_LONGITUDE)


def _lengths(left: Floats, right: Floats) -> Floats:
    pair = Pair("float64")
    return between_all(sqrt(pair.total(pair.difference**2)), left, right)


def _mean_gap(values: Floats) -> float:
    """The mean absolute difference over all ordered pairs of these sorted values.

    Each step between two sorted values is crossed by every pair with one value on each side.
    """
    below = np.arange(1, len(values)) / max(1, len(values))
    crossing = 2 * below * (1 - below)
    return min(2 * float((np.diff(values / 2) * crossing).sum()), math.nextafter(math.inf, 0))


def _mean_mismatch(codes: Floats) -> float:
    counts = np.bincount(codes.astype(np.int64))
    return (len(codes) ** 2 - int(counts @ counts)) / max(1, len(codes)) ** 2


def typical_rows(rows: Records, most: int) -> Indices:
    """Some of the rows that have no blank, chosen by their values and not by where they stand."""
    weights = np.sqrt(np.arange(2, 2 + rows.shape[1]))
    keys = np.concatenate([[], *rows.survey(lambda block: (block * weights).sum(axis=1))])
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(~np.isnan(keys))]
    return order[
        ((np.arange(min(most, len(order))) + 0.5) * len(order) / min(most, len(order) or 1)).astype(
            int
        )
    ]


def learned_weights(terms: list[Term], rows: Records, outcome: Column) -> Floats:
    """A weight for each term, with a mean of about 1. The same input gives the same weights.

    The aim is that a row's neighbors share its outcome. This is neighborhood components analysis
    with one weight for each term. On a sample, each row's outcome is foretold by the other rows, of
    which the nearer count for more. L-BFGS finds the weights that make the squared error least.
    """
    from scipy.optimize import minimize

    queries, voters = _sample(outcome, len(terms), _order_by_content(terms, rows, outcome))
    gaps = _gaps(terms, rows.take(queries), rows.take(voters))
    truth, votes = np.split(_targets(outcome.take(np.append(queries, voters))), [len(queries)])
    barred = np.where(queries[:, None] == voters, np.float32(np.inf), np.float32(0))
    ridge = _RIDGE / len(queries)

    def loss(weights: Floats) -> tuple[float, Floats]:
        resources.checkpoint()
        distances = (weights.astype(np.float32) @ gaps).reshape(barred.shape) + barred
        say = np.exp((distances.min(axis=1, keepdims=True) - distances).clip(min=-60))
        say /= say.sum(axis=1, keepdims=True)
        foretold = say @ votes
        error = foretold - truth
        # A voter who moves away loses say, which helps if its vote adds to the error.
        harm = error @ votes.T - (error * foretold).sum(axis=1, keepdims=True)
        slope = -2 * (gaps @ (say * harm).ravel()) / len(queries)
        total = float((error**2).sum()) / len(queries) + ridge * float(weights @ weights)
        return total, slope + 2 * ridge * weights

    start, bounds = np.full(len(terms), _START / len(terms)), [(0, None)] * len(terms)
    limits = {"maxiter": 40, "ftol": 1e-6}
    weights = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=limits).x
    if not weights.any():
        return np.ones(len(terms))
    # A term that tells nothing still breaks ties.
    return (weights / weights.mean()).round(3).clip(min=_LEAST_WEIGHT)


def _order_by_content(terms: list[Term], rows: Records, outcome: Column) -> Indices:
    """The rows in an order that does not depend on where they stand, on units, or on codes.

    A number goes by its rank, and a category by how many rows have it.
    """
    keys = np.zeros(len(outcome), np.uint64)
    columns = [(rows.column(term.positions[0]), term.gap is Gap.CATEGORY) for term in terms]
    for column, is_category in [*columns, (outcome, outcome.kind is Kind.TEXT)]:
        codes = column.factorized()[1] + 1
        counts = np.bincount(codes)
        traits = (counts if is_category else counts.cumsum())[codes] * (codes > 0)
        mixed = (traits * 1_000_003 + np.count_nonzero(counts)).astype(np.uint64) * _SCRAMBLER
        keys += (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLER
    return np.argsort(keys, kind="stable")


def _is_quantity(outcome: Column) -> bool:
    if outcome.kind in (Kind.NUMBER, Kind.DATE):
        return len(outcome.factorized()[0]) > _MOST_CLASSES
    return outcome.kind is Kind.ORDERED


def _sample(outcome: Column, terms: int, order: Indices) -> tuple[Indices, Indices]:
    """The rows whose outcome is to be foretold, and those that vote on it."""
    known = order[~outcome.missing[order]]
    codes = outcome.factorized()[1][known]
    counts = np.bincount(codes)
    has_nothing_shared = counts.max(initial=0) < 2 and not _is_quantity(outcome)
    if len(known) < _FEWEST_ROWS or np.count_nonzero(counts) < 2 or has_nothing_shared:
        raise HowfarError(
            Option("outcome"),
            f" needs at least {_FEWEST_ROWS} rows to learn from, with outcomes that differ and "
            "that some rows share",
        )
    room = min(_MOST_GAPS, resources.current().memory // 8)
    most = min(_MOST_QUERIES, max(_FEWEST_ROWS, math.isqrt(2 * room // terms)))
    # A rare outcome is drawn more often, or the sample could miss it.
    reluctance = 1 if _is_quantity(outcome) else np.sqrt(counts[codes])
    draws = np.random.default_rng(0).exponential(size=(2, len(known))) * reluctance
    queries, voters = known[draws.argsort(axis=1)]
    return queries[:most], voters[: most // 2]


def _gaps(terms: list[Term], queries: Records, voters: Records) -> NDArray[np.float32]:
    """The scaled gaps by term and pair. A missing cell is as far as a row picked at random."""
    gaps = np.empty((len(terms), len(queries) * len(voters)), np.float32)
    for row, term in zip(gaps, terms, strict=True):
        scaled = term.gaps(queries, voters).ravel() / (term.mean or 1)
        row[:] = np.where(np.isnan(scaled), 1, scaled.clip(max=_FARTHEST))
    return gaps


def _targets(outcome: Column) -> NDArray[Any]:
    """A column for each class; or for a quantity, its ranks with the variance of two classes."""
    _, firsts, codes, counts = np.unique(outcome.values, True, True, True)
    if not _is_quantity(outcome):
        return (codes[:, None] == codes[np.sort(firsts)]).astype(np.float32)
    ranks = (counts.cumsum() - counts / 2)[codes] / len(codes)
    return (ranks * math.sqrt(6)).astype(np.float32)[:, None]
