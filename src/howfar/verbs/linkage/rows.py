"""Links the rows of one table or two: from their cells, through records, and back to rows."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.prepare.fields import Field
from howfar.prepare.plan import Plan
from howfar.verbs.linkage import entities
from howfar.verbs.linkage import evidence as partners
from howfar.verbs.linkage.candidates import DistinctRecords, candidates
from howfar.verbs.linkage.evidence import PairEvidence, as_odds

DOUBTFUL = 0.1
"""Pairs with less chance than this are forgotten."""


@dataclass(frozen=True)
class Linkage:
    """Pairs of records with their chances, and the record of each row."""

    fields: list[Field]
    record_of: Indices
    """For the rows of both tables, end to end."""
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
            groups, kept, log_odds = entities.entities(evidence, advance)
            chances = 1 - 1 / (1 + as_odds(log_odds))
        else:
            chances = partners.chances(evidence, advance)
            kept = np.flatnonzero(chances > DOUBTFUL)
            chances = chances[kept]
    likeness = np.where(evidence.is_known[:, kept], evidence.likeness[:, kept], np.nan)
    by_field = likeness.T, evidence.weights[:, kept].T
    return Linkage(fields, records.of_row, first[kept], second[kept], chances, *by_field, groups)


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


def link_of_rows(found: Linkage, count: int) -> tuple[Indices, Indices]:
    """For each row of two tables, of which the first has `count`: its link, or -1."""
    link_of = np.full(found.record_of.max(initial=0) + 1, -1)
    links = np.flatnonzero(found.chances > 0.5)
    link_of[found.first[links]] = link_of[found.second[links]] = links
    return link_of[found.record_of[:count]], link_of[found.record_of[count:]]
