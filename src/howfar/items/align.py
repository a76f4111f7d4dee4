"""Gives the collections in a comparison the same columns, in the same order."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from howfar.errors import HowfarError, counted, listing
from howfar.items.records import Grid, Records


def align(collections: Sequence[Records]) -> list[Records]:
    """Match columns by name where both have names, and else by position. The first leads."""
    distinct = list({id(records): records for records in collections}.values())
    # An empty list says nothing about columns, so it fits anything.
    filled = [records for records in distinct if records.shape != (0, 0)] or distinct
    if len(filled) == 1 or all(r.names is not None and r.names is filled[0].names for r in filled):
        aligned = filled
    elif any(records.open_ended for records in filled):
        aligned = _over_all_members(filled)
    else:
        lead = next((records for records in filled if records.names is not None), filled[0])
        aligned = [_follow(records, lead) for records in filled]
    by_id = dict(zip(map(id, filled), aligned, strict=True))
    empty = aligned[0].take(np.empty(0, np.int64)) if len(filled) < len(distinct) else aligned[0]
    return [
        by_id[id(records)] if id(records) in by_id else replace(empty, title=records.title)
        for records in collections
    ]


def _follow(records: Records, lead: Records) -> Records:
    if records.names is None or lead.names is None:
        if records.shape[1] != lead.shape[1]:
            raise HowfarError(
                f"{records.title} has {counted(records.shape[1], 'column')} and {lead.title} has "
                f"{lead.shape[1]}; compare the same columns on both sides"
            )
        return records if lead.names is None else replace(records, names=lead.names)
    for one, other in ((records, lead), (lead, records)):
        theirs = set(other.names or ())
        if lone := [repr(name) for name in one.names or () if name not in theirs]:
            raise HowfarError(
                f"{one.title} has columns that {other.title} lacks: {listing(lone)}; "
                "columns are matched by name, so rename them or leave them out"
            )
    positions = {name: position for position, name in enumerate(records.names)}
    return records.select([positions[name] for name in lead.names])


def _over_all_members(collections: list[Records]) -> list[Records]:
    from howfar.items.sparse import SparseRows

    positions: dict[Hashable, int] = {}
    sets = []
    for records in collections:
        if not (isinstance(records, SparseRows) and records.open_ended):
            kind = "an array" if isinstance(records, Grid) else "a table"
            raise HowfarError(f"sets compare only with sets, but {records.title} is {kind}")
        sets.append(records)
        for name in records.names or ():
            positions.setdefault(name, len(positions))
    return [records.over(positions) for records in sets] if len(sets) > 1 else list(sets)
