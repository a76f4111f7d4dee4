"""Says in words what each segment is like."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from howfar.items.base import Items
from howfar.items.columns import Column, Kind
from howfar.items.records import Records
from howfar.jobs.groups.tally import hellinger, tally_of
from howfar.jobs.groups.words import difference
from howfar.runtime.arrays import Indices

_TELLING, _MOST_DESCRIBED = 3, 200


def sets_apart(items: Items, labels: Indices, k: int) -> list[str]:
    """For each segment, the few columns in which it differs most from the rest, in words."""
    members = [np.flatnonzero(labels == segment) for segment in range(k)]
    if not isinstance(items, Records):
        return [""] * k
    found: list[list[tuple[float, str]]] = [[] for _ in members]
    for position in _worth_describing(items, members):
        column = items.column(position)
        if items.is_sparse:
            column = Column.from_codes(
                column.name, (column.values != 0).astype(np.int64), ["absent", "present"]
            )
        tally = tally_of(column, members, bins=10)
        for segment, own in enumerate(found):
            counts = tally.against_the_rest(segment)
            if counts[0].any() and counts[1].any() and (distance := float(hellinger(*counts))):
                words = difference(tally, segment, ("here", "in the rest"), only_more=True)
                own.append((-distance, f"{column.name} {words}"))
    return ["; ".join(words for _, words in sorted(own)[:_TELLING]) for own in found]


def _worth_describing(items: Records, members: list[Indices]) -> Sequence[int]:
    """Of sparse rows, such as documents: the columns that most stand out in some segment."""
    if not items.is_sparse:
        return range(items.shape[1] if items.shape[1] <= _MOST_DESCRIBED else 0)
    present = cast(Any, items).matrix != 0
    leads = (present[rows].mean(axis=0) - present.mean(axis=0) for rows in members if len(rows))
    return np.unique([np.argsort(-own)[:_TELLING] for own in leads]).tolist()


def outcomes(dataset: Any, labels: Indices, k: int) -> dict[Hashable, list[str]]:
    """By shown column and segment: the median, or the shares of the commonest values."""
    members = [labels == segment for segment in range(k)]
    rows, found = dataset.first_rows(np.arange(len(labels))), {}
    for name in dataset.sheet.found(dataset.options.show):
        keys = dataset.reader.categories(name).take(rows)
        if dataset.reader.kind(name) is Kind.NUMBER and len(keys.categories) > 2:
            numbers = dataset.reader.column(name).take(rows)
            present = [numbers.values[within & ~numbers.missing] for within in members]
            found[name] = [f"median {np.median(one):,.6g}" if len(one) else "" for one in present]
        else:
            found[name] = [_shares(keys, within) for within in members]
    return found


def _shares(keys: Column, within: Any) -> str:
    commonest = np.argsort(-np.bincount(keys.values[~keys.missing]), kind="stable")[:_TELLING]
    shares = [(keys.values[within] == code).sum() / max(1, within.sum()) for code in commonest]
    return ", ".join(
        f"{keys.categories[code]} {share:.0%}"
        for code, share in zip(commonest, shares, strict=True)
    )
