"""Links the rows of one table or two: from their cells, through records, and back to rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import Notes
from howfar.engine.rules import Rules
from howfar.prepare.fields import Field
from howfar.prepare.plan import Plan
from howfar.verbs.linkage import doubts
from howfar.verbs.linkage.candidates import DistinctRecords, candidates, components
from howfar.verbs.linkage.entities import entities, rough_groups
from howfar.verbs.linkage.evidence import PairEvidence, one_to_one_chances

DOUBTFUL = 0.1
"""Pairs with less chance than this are forgotten, unless they are asked for."""
SURE = 0.9
"""A link with less chance than this is worth a person's look."""
_MOST_CONTRADICTED = 0.5  # of the apparent repeats: 0.03 on products, and twice the time


@dataclass(frozen=True)
class Linkage:
    """Pairs of records with their chances, and the record of each row."""

    records: DistinctRecords
    first: Indices
    second: Indices
    chances: Floats
    chance_of_copies: float = 1
    """That two equal rows of one table are one thing."""
    evidence: PairEvidence | None = None
    """From which that of any other pair follows."""


def linkage(plan: Plan, least: float = 0.5, may_repeat: bool = True) -> Linkage:
    """The links whose chance is over `least`, and between two tables, the doubtful pairs too."""
    with resources.progress("linking", 4) as advance, resources.one_blas_thread:
        sizes = [len(side.items) for side in plan.operands]
        blocks = np.concatenate(
            (plan.rules or Rules.none((sizes[0], sizes[-1]))).same[: len(sizes)]
        )
        records = DistinctRecords(cast(list[Field], plan.pairing), sizes, blocks)
        advance(1)
        nothing = np.empty(0, np.int64)
        unlinked = Linkage(records, nothing, nothing, np.empty(0))
        if doubts.has_only_categories_and_amounts(records):
            of_copies = doubts.chance_of_copies(records)
            if of_copies <= 0.5 or (records.is_one_table and math.isnan(of_copies)):
                plan.notes.add("these columns identify nobody: rows agree no more than by chance")
                return replace(unlinked, chance_of_copies=0)
            if records.is_one_table:
                plan.notes.add("no column names anything, so only equal rows are linked")
                return replace(unlinked, chance_of_copies=of_copies)
        first, second = candidates(records)
        advance(1)
        if not len(first):
            return unlinked
        evidence = PairEvidence(records, first, second)
        if records.is_one_table:
            evidence, first, second, chances = entities(evidence, least, advance)
            return Linkage(records, first, second, chances, evidence=evidence)
        chances = one_to_one_chances(evidence, partial(doubts.without_relatives, evidence), advance)
        linked = Linkage(records, first, second, chances, evidence=evidence)
        if may_repeat and _has_repeats(evidence, chances):
            linked = _with_repeats(linked, least, plan.notes, advance)
        kept = linked.chances > min(least, DOUBTFUL)
        return replace(
            linked,
            first=linked.first[kept],
            second=linked.second[kept],
            chances=linked.chances[kept],
        )


def _with_repeats(
    linked: Linkage, least: float, notes: Notes, advance: Callable[[float], None]
) -> Linkage:
    """The links, with any number of rows for one thing.

    The two tables are searched for duplicates as one. Each record of an entity is then linked to
    each of the other table's. Other records keep their one-to-one links.
    """
    stacked, count = linked.records.stacked(), linked.records.sizes[0]
    evidence = PairEvidence(stacked, *candidates(stacked))
    _, earlier, later, chances = entities(evidence, max(least, 0.5), advance)
    groups = components(len(stacked), earlier, later)
    sides = np.arange(count), np.arange(count, len(groups))
    left, right = (
        sparse.csr_array((np.ones(len(side)), (side, groups[side])), shape=(len(groups),) * 2)
        for side in sides
    )
    first, second = (ends.astype(np.int64) for ends in (left @ right.T).nonzero())
    if len(np.unique([first, second])) == 2 * len(first):
        return linked
    notes.add("some things stand in several rows of one table")
    surest = np.zeros(len(groups))  # a record is in its entity as surely as its surest merge
    np.maximum.at(surest, np.append(earlier, later), np.tile(chances, 2))
    is_linked = np.isin(np.arange(len(groups)), np.append(first, second))
    is_free = ~is_linked[linked.first] & ~is_linked[linked.second]
    is_inside = groups[linked.first] == groups[linked.second]
    is_kept = ~is_inside & (is_free | (linked.chances <= 0.5))
    # The likeliest one-to-one pairs come first, for a caller who wants only one partner each.
    alone = sparse.csr_array((linked.chances, (linked.first, linked.second)), shape=left.shape)
    order = np.argsort(-alone[first, second], kind="stable")
    first, second = first[order], second[order]
    return replace(
        linked,
        first=np.append(first, linked.first[is_kept]),
        second=np.append(second, linked.second[is_kept]),
        chances=np.append(np.minimum(surest[first], surest[second]), linked.chances[is_kept]),
    )


def _has_repeats(evidence: PairEvidence, chances: Floats) -> bool:
    """Whether records of one table that resemble the same record of the other are duplicates.

    If they are only similar, as two models of a product are, then where one has a partner in
    the other table, the other often has one of its own.
    """
    groups, is_link = rough_groups(evidence), chances > 0.5
    count = evidence.records.sizes[0]
    for side, ends in ((groups[:count], evidence.first), (groups[count:], evidence.second)):
        sizes = np.bincount(side)
        partners = np.bincount(groups[ends[is_link]], minlength=len(sizes))
        contradicted, tried = partners @ (partners - 1), partners @ (sizes - 1)
        if sizes.max() > 1 and contradicted <= _MOST_CONTRADICTED * tried:
            return True
    return False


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
    """The one-to-one link of each row of two tables, or -1. The first table has `count` rows."""
    link_of, links = np.full(len(linked.records), -1), np.flatnonzero(linked.chances > 0.5)
    link_of[linked.first[links]] = link_of[linked.second[links]] = links
    return link_of[linked.records.of_row[:count]], link_of[linked.records.of_row[count:]]
