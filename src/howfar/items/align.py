"""Gives the collections in a comparison the same columns, in the same order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howfar.errors import HowfarError
from howfar.items.records import Records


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
        aligned = [records.with_columns_of(lead) for records in filled]
    by_id = dict(zip(map(id, filled), aligned, strict=True))
    empty = aligned[0].take(np.empty(0, np.int64)) if len(filled) < len(distinct) else aligned[0]
    return [
        by_id[id(records)] if id(records) in by_id else replace(empty, title=records.title)
        for records in collections
    ]


def _over_all_members(collections: list[Records]) -> list[Records]:
    from howfar.items.sparse import over_all_members

    for records in collections:
        if not records.open_ended:
            kind = "a table" if records.is_table else "an array"
            raise HowfarError(f"sets compare only with sets, but {records.title} is {kind}")
    return list(over_all_members(collections))
