"""Links the rows of one table or two: from their cells, through records, and back to rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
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
from howfar.verbs.linkage.candidates import DistinctRecords, candidates
from howfar.verbs.linkage.entities import entities
from howfar.verbs.linkage.evidence import PairEvidence, as_chances, chances

DOUBTFUL = 0.1
"""Pairs with less chance than this are forgotten, unless they are asked for."""
_SURE = 0.9
_MOST_CONTRADICTED = 0.15  # real repeats gave under 0.01, and look-alikes over 0.3
_MOST_LOOK_ALIKES, _DOUBTING_PAIRS = 1 / 3, 3


@dataclass(frozen=True)
class Linkage:
    """Pairs of records with their chances, and the record of each row."""

    records: DistinctRecords
    first: Indices
    second: Indices
    chances: Floats
    groups: Indices | None = None
    """In one table: each record's entity."""
    chance_of_copies: float = 1
    """That two equal rows of one table are one thing."""
    evidence: PairEvidence | None = None
    """From which that of any other pair follows."""


def linkage(plan: Plan, least: float = 0.5, may_repeat: bool = True) -> Linkage:
    """The links whose chance is over `least`, and between two tables, the doubtful pairs too."""
    with resources.progress("linking", 4) as advance:
        sizes = [len(side.items) for side in plan.operands]
        blocks = np.concatenate(
            (plan.rules or Rules.none((sizes[0], sizes[-1]))).same[: len(sizes)]
        )
        records = DistinctRecords(cast(list[Field], plan.pairing), sizes, blocks)
        advance(1)
        nothing = np.empty(0, np.int64)
        apart = np.arange(len(records)) if records.is_one_table else None
        unlinked = Linkage(records, nothing, nothing, np.empty(0), apart)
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
            return _within(evidence, least, advance)
        pair_chances = chances(evidence, advance, doubts.without_relatives)
        linked = Linkage(records, first, second, pair_chances, evidence=evidence)
        if may_repeat:
            linked = _with_repeats(linked, least, plan.notes, advance)
        kept = linked.chances > min(least, DOUBTFUL)
        return replace(
            linked,
            first=linked.first[kept],
            second=linked.second[kept],
            chances=linked.chances[kept],
        )


def _within(evidence: PairEvidence, least: float, advance: Callable[[float], None]) -> Linkage:
    evidence, (groups, kept, log_odds) = entities(
        evidence, least, advance, doubts.without_relatives
    )
    first, second = evidence.first[kept], evidence.second[kept]
    return Linkage(evidence.records, first, second, as_chances(log_odds), groups, 1, evidence)


def _with_repeats(
    linked: Linkage, least: float, notes: Notes, advance: Callable[[float], None]
) -> Linkage:
    """The links, with any number of rows for one thing if the tables show that there are such.

    The two tables are searched for duplicates as one. Each record of an entity is then linked to
    each of the other table's. Other records keep their one-to-one links.
    """
    stacked, count = linked.records.stacked(), linked.records.sizes[0]
    within = _within(PairEvidence(stacked, *candidates(stacked)), max(least, 0.5), advance)
    groups = cast(Indices, within.groups)
    sides = np.arange(count), np.arange(count, len(groups))
    if not any(_has_repeats(linked, groups, side) for side in sides):
        return linked
    notes.add("some things stand in several rows of one table")
    left, right = (
        sparse.csr_array((np.ones(len(side)), (side, groups[side])), shape=(len(groups),) * 2)
        for side in sides
    )
    first, second = (ends.astype(np.int64) for ends in (left @ right.T).nonzero())
    surest = np.zeros(len(groups))  # a record is in its entity as surely as its surest merge
    np.maximum.at(surest, np.append(within.first, within.second), np.tile(within.chances, 2))
    is_linked = np.isin(np.arange(len(groups)), np.append(first, second))
    is_free = ~is_linked[linked.first] & ~is_linked[linked.second]
    is_inside = groups[linked.first] == groups[linked.second]
    is_kept = ~is_inside & (is_free | (linked.chances <= 0.5))
    # The likeliest one-to-one pairs come first, for a caller who wants only one partner each.
    alone = sparse.csr_array((linked.chances, (linked.first, linked.second)), shape=left.shape)
    order = np.argsort(-alone[first, second], kind="stable") if len(first) else first
    first, second = first[order], second[order]
    return replace(
        linked,
        first=np.append(first, linked.first[is_kept]),
        second=np.append(second, linked.second[is_kept]),
        chances=np.append(np.minimum(surest[first], surest[second]), linked.chances[is_kept]),
    )


def _has_repeats(linked: Linkage, groups: Indices, side: Indices) -> bool:
    """Whether the records of one table that look like duplicates really are.

    If they are only similar, as two models of a product are, then where one has a sure partner in
    the other table, the other often has one of its own.
    """
    is_sure = linked.chances > _SURE
    has_partner = np.isin(side, np.append(linked.first[is_sure], linked.second[is_sure]))
    sizes, partners = np.bincount(groups[side]), np.bincount(groups[side], has_partner)
    repeated_share = sizes[sizes > 1].sum() / len(side)
    # Among texts of many words, a few look-alikes are usual, and are doubted until shown.
    is_doubted = cast(PairEvidence, linked.evidence).is_wordy and repeated_share < _MOST_LOOK_ALIKES
    contradicted = partners @ (partners - 1) + _DOUBTING_PAIRS * is_doubted
    tried = partners @ (sizes - 1) + 2 * _DOUBTING_PAIRS
    return bool(repeated_share > 0 and contradicted < _MOST_CONTRADICTED * tried)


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
