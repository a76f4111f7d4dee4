"""Links the rows of one table or two: from their cells, through records, and back to rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import polars as pl
from scipy import sparse

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, sorted_unique
from howfar.core.messages import Notes
from howfar.engine.rules import Rules
from howfar.prepare.fields import Field
from howfar.prepare.plan import Plan
from howfar.verbs.linkage import doubts
from howfar.verbs.linkage.candidates import DistinctRecords, candidates, components, within_groups
from howfar.verbs.linkage.entities import entities, rough_groups
from howfar.verbs.linkage.evidence import PairEvidence, one_to_one_chances

DOUBTFUL = 0.1
"""Pairs with less chance than this are forgotten, unless they are asked for."""
SURE = 0.9
"""A link with less chance than this is worth a person's look."""
_FEW_REPEATED = 0.01  # of the records. For speed: fewer are not worth a search of all
_ROWS_FOR_A_LINK = 3  # a group with more may be one thing: all links of a customer with ten rows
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
        no_pairs = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        if doubts.has_only_categories_and_amounts(records):
            of_copies = doubts.chance_of_copies(records)
            if of_copies <= 0.5 or (records.is_one_table and math.isnan(of_copies)):
                plan.notes.add("these columns identify nobody: rows agree no more than by chance")
                return Linkage(records, *no_pairs, chance_of_copies=0)
            if records.is_one_table:
                plan.notes.add("no column names anything, so only equal rows are linked")
                return Linkage(records, *no_pairs, chance_of_copies=of_copies)
        first, second = candidates(records)
        advance(1)
        if not len(first):
            return Linkage(records, *no_pairs)
        evidence = PairEvidence(records, first, second)
        if records.is_one_table:
            evidence, first, second, chances = entities(evidence, least, advance)
            return Linkage(records, first, second, chances, evidence=evidence)
        chances = one_to_one_chances(evidence, partial(doubts.without_relatives, evidence), advance)
        if may_repeat:
            first, second, chances = _with_repeats(evidence, chances, least, plan.notes, advance)
        kept = chances > min(least, DOUBTFUL)
        return Linkage(records, first[kept], second[kept], chances[kept], evidence=evidence)


def _with_repeats(
    pairs: PairEvidence, alone: Floats, least: float, notes: Notes, advance: Callable[[float], None]
) -> tuple[Indices, Indices, Floats]:
    """The pairs and chances with any number of rows for one thing. `alone` has those with one.

    The two tables are searched for duplicates as one. Each record of an entity is then linked to
    each of the other table's. Other records keep their one-to-one links.
    """
    around = _pairs_around_repeats(pairs, alone)
    if not len(around[0]):
        return pairs.first, pairs.second, alone
    stacked, count = pairs.records.stacked(), pairs.records.sizes[0]
    evidence = PairEvidence(stacked, *around)
    _, earlier, later, chances = entities(evidence, max(least, 0.5), advance)
    groups = components(len(stacked), earlier, later)
    members = sparse.eye_array(len(groups), format="csr")[groups]  # by record and entity
    first, second = np.array((members[:count] @ members[count:].T).nonzero(), np.int64)
    second += count
    partners = np.bincount(np.append(first, second), minlength=len(groups))
    if partners.max() <= 1:
        return pairs.first, pairs.second, alone
    notes.add("some things stand in several rows of one table")
    surest = np.zeros(len(groups))  # a record is in its entity as surely as its surest merge
    np.maximum.at(surest, np.append(earlier, later), np.tile(chances, 2))
    is_free = partners[pairs.first] + partners[pairs.second] == 0
    is_kept = (groups[pairs.first] != groups[pairs.second]) & (is_free | (alone <= 0.5))
    # The likeliest one-to-one pairs come first, for a caller who wants only one partner each.
    by_ends = sparse.csr_array((alone, (pairs.first, pairs.second)), shape=members.shape)
    order = np.argsort(-by_ends[first, second], kind="stable")
    first, second = first[order], second[order]
    return (
        np.append(first, pairs.first[is_kept]),
        np.append(second, pairs.second[is_kept]),
        np.append(np.minimum(surest[first], surest[second]), alone[is_kept]),
    )


def _pairs_around_repeats(pairs: PairEvidence, chances: Floats) -> tuple[Indices, Indices]:
    """The pairs to weigh for rows that may stand for one thing."""
    groups = rough_groups(pairs)
    sizes = np.bincount(groups)
    if _are_repeats_usual(pairs, groups, chances > 0.5):
        is_suspect = sizes[groups] > 2
        if is_suspect.mean() > _FEW_REPEATED:
            return candidates(pairs.records.stacked())
    else:  # the many rows of one thing share a partner, so that few or none of them get it
        links = np.bincount(groups[pairs.first[chances > 0.5]], minlength=len(sizes))
        is_suspect = (sizes >= _ROWS_FOR_A_LINK * (links + 1))[groups]
    ends = np.hstack([(pairs.first, pairs.second), within_groups(groups)])
    first, second = ends[:, is_suspect[ends].any(axis=0)]
    return np.divmod(sorted_unique(first * len(groups) + second), len(groups))


def _are_repeats_usual(evidence: PairEvidence, groups: Indices, is_link: Flags) -> bool:
    """Whether records of one table that resemble the same record of the other are duplicates.

    If they are only similar, as two models of a product are, then where one has a partner in
    the other table, the other often has one of its own.
    """
    count = evidence.records.sizes[0]
    for side, ends in ((groups[:count], evidence.first), (groups[count:], evidence.second)):
        sizes = np.bincount(side)
        partners = np.bincount(groups[ends[is_link]], minlength=len(sizes))
        contradicted, tried = partners @ (partners - 1), partners @ (sizes - 1)
        if sizes.max() > 1 and contradicted <= _MOST_CONTRADICTED * tried:
            return True
    return False


def paired_rows(linked: Linkage, groups: tuple[Indices, Indices]) -> tuple[Indices, Indices]:
    """The rows of one-to-one links. Equal rows pair off in turn, within `groups` other than -1."""
    link_of, links = np.full(len(linked.records), -1), np.flatnonzero(linked.chances > 0.5)
    link_of[linked.first[links]] = link_of[linked.second[links]] = links
    by_table = np.split(link_of[linked.records.of_row], [len(groups[0])])
    left, right = (
        pl.DataFrame({"link": own_links, "group": own_groups.astype(np.int64)})
        .with_row_index("row")
        .filter(pl.col("link") >= 0, pl.col("group") >= 0)
        .with_columns(turn=pl.col("row").cum_count().over("link", "group"))
        for own_links, own_groups in zip(by_table, groups, strict=True)
    )
    pairs = left.join(right, on=["link", "group", "turn"]).cast(pl.Int64)
    return pairs["row"].to_numpy(), pairs["row_right"].to_numpy()
