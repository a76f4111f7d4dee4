"""Links the rows of one table or two: from their cells, through records, and back to rows."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.prepare.fields import Field
from howfar.prepare.plan import Plan
from howfar.verbs.linkage.candidates import DistinctRecords, candidates
from howfar.verbs.linkage.entities import entities
from howfar.verbs.linkage.evidence import PairEvidence, as_odds, chances

DOUBTFUL = 0.1
"""Pairs with less chance than this are forgotten."""


@dataclass(frozen=True)
class Linkage:
    """Pairs of records with their chances, and the record of each row."""

    fields: list[Field]
    record_of: Indices
    """The record of each row of both tables, end to end."""
    first: Indices
    second: Indices
    chances: Floats
    likeness: Floats
    """By pair and field. It is NaN where a value is unknown."""
    weights: Floats
    groups: Indices | None = None
    """In one table: each record's entity."""


def linkage(plan: Plan) -> Linkage:
    with resources.progress("linking", 3) as advance:
        fields = cast(list[Field], plan.pairing)
        records = DistinctRecords(fields, [len(side.items) for side in plan.operands])
        advance(0.5)
        first, second = candidates(records)
        advance(1)
        if not len(first):
            nothing = np.empty((0, len(fields)))
            apart = np.arange(len(records)) if records.is_one_table else None
            return Linkage(
                fields, records.of_row, first, second, np.empty(0), nothing, nothing, apart
            )
        evidence, groups = PairEvidence(records, first, second), None
        advance(0.5)
        if records.is_one_table:
            groups, kept, log_odds = entities(evidence, advance)
            pair_chances = 1 - 1 / (1 + as_odds(log_odds))
        else:
            pair_chances = chances(evidence, advance)
            kept = np.flatnonzero(pair_chances > DOUBTFUL)
            pair_chances = pair_chances[kept]
    likeness = np.where(evidence.is_known[:, kept], evidence.likeness[:, kept], np.nan)
    by_field = likeness.T, evidence.weights[:, kept].T
    return Linkage(
        fields, records.of_row, first[kept], second[kept], pair_chances, *by_field, groups
    )


def in_turn(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """Pairs the first rows that have one key, then the second ones, and so on. -1 is no key."""
    step, numbered = max(len(left), len(right)), []
    for keys in (left, right):
        order = np.argsort(keys, kind="stable")
        turns = np.empty(len(keys), np.int64)
        turns[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
        numbered.append(keys * step + turns)
    _, rows, others = np.intersect1d(numbered[0], numbered[1], True, return_indices=True)
    return rows[left[rows] >= 0], others[left[rows] >= 0]


def link_of_rows(linked: Linkage, count: int) -> tuple[Indices, Indices]:
    """The link of each row of two tables, or -1. The first table has `count` rows."""
    link_of = np.full(linked.record_of.max(initial=0) + 1, -1)
    links = np.flatnonzero(linked.chances > 0.5)
    link_of[linked.first[links]] = link_of[linked.second[links]] = links
    return link_of[linked.record_of[:count]], link_of[linked.record_of[count:]]
