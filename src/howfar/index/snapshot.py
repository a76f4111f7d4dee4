"""What an Index holds at one moment. It never changes: a change makes a new one."""

from collections.abc import Callable, Iterator
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.compare.bind import bind
from howfar.compare.comparison import Fitted
from howfar.encoding.base import is_table
from howfar.errors import HowfarError, counted
from howfar.items.align import align
from howfar.items.base import Items
from howfar.items.columns import Column, Kind
from howfar.items.growing import GrownGrid, joined_labels, joined_records, joined_runs, with_array
from howfar.items.mapped import is_read_only
from howfar.items.records import Grid, Records, Table
from howfar.reader.arrays import as_records
from howfar.reader.pointsets import Runs, as_runs
from howfar.runtime.arrays import Flags
from howfar.runtime.cache import Cache
from howfar.text.documents import Documents

_MOST_ADDED = 1 / 32  # of the items: beyond this, what searches have built is built afresh


def _own_items(y: Any, measure: Measure, title: str) -> Items:
    """A checked copy that the caller cannot change. A large read-only file is not copied."""
    if isinstance(y, Documents):
        return y
    if isinstance(measure, StringMeasure):
        from howfar.compare.strings import as_strings

        return as_strings(y, title)
    if not isinstance(measure, RowMeasure):
        return as_runs(y, title, cast(SetMeasure, measure).nested)
    records = measure.encoder.select(as_records(y, title))
    if (
        isinstance(records, Table)
        and len(records.dtypes) == 1
        and (dtype := min(records.dtypes)) in (np.float32, np.float64)
    ):
        array = records.numbers(slice(None), dtype)  # rows are faster to read, and can be mapped
        return Grid(
            title=records.title,
            labels=records.labels,
            names=records.names,
            array=array,
            from_table=is_table(records),
        )
    if isinstance(records, Table):
        return records.take(np.arange(len(records)))
    if isinstance(records, Grid) and (
        records.mapping is None or not is_read_only(records.array) or isinstance(records, GrownGrid)
    ):
        return with_array(records, np.array(records.block(slice(None)), order="C"))
    return records


def _joined(parts: list[Any]) -> Items:
    if isinstance(parts[0], Records):
        return joined_records(parts)
    if isinstance(parts[0], Runs):
        return joined_runs(parts)
    if isinstance(parts[0], Documents):
        joined = Documents._joined(parts)
        joined.labels, joined._embedded = joined_labels(parts), dict(parts[0]._embedded)
        return joined
    return replace(
        parts[0],
        strings=np.concatenate([part.strings for part in parts]),
        labels=joined_labels(parts),
    )


class _Prepared(NamedTuple):
    """The items in one piece, and what the measure has made of them."""

    items: Items
    fitted: Fitted | None


class _Additions(NamedTuple):
    """A chain of the collections added since a snapshot was prepared, the last one first."""

    items: Items
    before: "_Additions | None"


@dataclass(eq=False)
class Snapshot:
    """Items are joined, and a file is read, only when a search first needs them."""

    measure: Measure
    size: int
    _removed: Flags | None
    """It may be shorter than the items, since adding leaves it as it is."""
    _base: Callable[[], _Prepared]
    _additions: _Additions | None = None
    _cache: Cache = field(default_factory=Cache)

    @classmethod
    def of(cls, measure: Measure, y: Any) -> "Snapshot":
        prepared = _prepare(measure, _own_items(y, measure, "the index"), None)
        return cls(measure, len(prepared.items), None, lambda: prepared)

    @classmethod
    def on_demand(
        cls, measure: Measure, size: int, removed: Flags | None, read: Callable[[], Items]
    ) -> "Snapshot":
        cache = Cache()

        def prepared() -> _Prepared:
            return cache.once("items", lambda: _prepare(measure, read(), None))

        return cls(measure, size, removed, prepared)

    @property
    def _prepared(self) -> _Prepared:
        return self._base() if self._additions is None else self._cache.once("joined", self._join)

    def _join(self) -> _Prepared:
        parts, link, base = [], self._additions, self._base()
        while link is not None:
            parts.append(link.items)
            link = link.before
        return _prepare(self.measure, _joined([base.items, *parts[::-1]]), base)

    @property
    def items(self) -> Items:
        return self._prepared.items

    @property
    def fitted(self) -> Fitted | None:
        return self._prepared.fitted

    @cached_property
    def removed(self) -> Flags | None:
        return (
            None
            if self._removed is None
            else np.pad(self._removed, (0, self.size - len(self._removed)))
        )

    def _settled(self) -> "Snapshot":
        """The same, with the items as its base if they have been joined."""
        if (joined := self._cache.get("joined")) is None:
            return self
        return Snapshot(self.measure, self.size, self._removed, lambda: joined)

    def with_added(self, given: Any) -> "Snapshot":
        if not self.size:
            return Snapshot.of(self.measure, given)
        now = self._settled()
        base = now._base()
        if isinstance(base.items, Documents):
            added: Items = base.items._alike(given, "items")
        else:
            added = _own_items(given, self.measure, "items")
        if not len(added):
            return self
        learns = base.fitted is not None and base.fitted.encoder.has_learned
        if isinstance(base.items, Records):
            added = _as_rows_of(base.items, added)
        if type(added) is not type(base.items) and not isinstance(base.items, Records):
            raise HowfarError("the new items must be of the same kind as the index has")
        if not learns:  # what is wrong with the items must show now, while the index is as it was
            bind(self.measure, added, None)
        grown = Snapshot(
            self.measure,
            self.size + len(added),
            self._removed,
            now._base,
            _Additions(added, now._additions),
        )
        if learns or isinstance(added, Runs):
            grown._cache.once("joined", grown._join)  # now, since joining and learning may fail too
        return grown._settled()

    def without(self, positions: Any) -> "Snapshot":
        try:
            chosen = np.array(
                list(positions) if isinstance(positions, AbstractSet | Iterator) else positions,
                ndmin=1,
            )
        except ValueError:
            raise HowfarError("remove takes a flat sequence of positions") from None
        if not chosen.size:
            return self
        if chosen.ndim != 1 or chosen.dtype.kind not in "iu":
            raise HowfarError(
                "remove takes positions, as whole numbers; numpy.flatnonzero gives those of a mask"
            )
        if len(outside := chosen[(chosen < 0) | (chosen >= self.size)]):
            raise HowfarError(
                f"the index has {counted(self.size, 'item')}, and so no position {outside[0]}"
            )
        removed = np.zeros(self.size, bool) if self.removed is None else self.removed.copy()
        removed[chosen] = True
        return replace(self, _removed=removed)


def _as_rows_of(records: Records, added: Items) -> Records:
    """The added rows, with the columns of the others."""
    if not isinstance(added, Records) or added.open_ended != records.open_ended:
        raise HowfarError("the new items must be of the same kind as the index has")
    if records.open_ended:
        return added
    first = records.take(slice(0, 1))
    added = align([first, added])[1]
    if isinstance(records, Table) or isinstance(added, Table):
        for at in range(records.shape[1]):
            _require_same_kind(
                (records if isinstance(records, Table) else first).column(at), added.column(at)
            )
    stays_a_grid = isinstance(records, Grid) and added.is_numeric and not added.has_residues
    if not isinstance(added, Grid) and stays_a_grid:
        array = added.numbers(slice(None), added.result_dtype)
        return Grid(title=added.title, labels=added.labels, array=array)
    return added


def _require_same_kind(column: Column, added: Column) -> None:
    kinds = {column.kind, added.kind}
    is_fine = len(kinds) == 1 or kinds in ({Kind.NUMBER, Kind.BOOLEAN}, {Kind.TEXT, Kind.ORDERED})
    if not is_fine and not added.missing.all() and not column.missing.all():
        raise HowfarError(
            f"{column.name!r} is a {column.kind.value} column in the index, and a "
            f"{added.kind.value} column in the new items"
        )


def _prepare(measure: Measure, items: Items, before: _Prepared | None) -> _Prepared:
    encoder = bind(measure, items, None).encoder
    if encoder is None or not len(items):
        return _Prepared(items, None)
    earlier = None
    if (
        before is not None
        and before.fitted is not None
        and isinstance(items, Records)
        and not encoder.has_learned
    ):
        built = before.fitted.earlier or before.fitted
        is_alike = type(built.encoder) is type(encoder) and not built.encoder.has_learned
        if is_alike and len(items) - built.size <= _MOST_ADDED * built.size:
            earlier = built
    return _Prepared(items, Fitted(encoder, len(items), earlier))
