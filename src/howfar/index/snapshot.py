"""What an Index holds at one moment. It never changes: a change makes a new one."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.comparison import Fitted
from howfar.catalogue.measure import Measure, RowMeasure, Unnamed
from howfar.core import resources
from howfar.core.arrays import Flags, Indices, sorted_unique
from howfar.core.cache import Cache
from howfar.core.messages import HowfarError, counted, listing, warn
from howfar.data.base import Items, is_dataset
from howfar.data.records import Records
from howfar.data.runs import Runs, Strings
from howfar.prepare.defaults import with_default
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.text.documents import Documents

_MOST_ADDED = 1 / 32  # of the items: beyond this, what searches have built is built afresh


@dataclass(frozen=True, eq=False)
class Contents:
    """The items that are left, in one piece, and what measures have made of them."""

    items: Items
    measure: Measure
    positions: Indices | None = None
    """Where each item stands among all that were ever added, if some have been removed."""
    earlier: Fitted | None = None
    """The fit from before the last additions, if nothing has been removed since."""
    cache: Cache = field(default_factory=Cache)

    @property
    def source(self) -> Any:
        return self.items.as_source()

    @property
    def plan(self) -> Plan:
        return self.cache.once("plan", lambda: prepare([self.source], self.measure))

    @cached_property
    def fitted(self) -> Fitted | None:
        """What the index's own measure has learned."""
        return self.fitted_on(self.plan.measure, self.plan.x)

    @cached_property
    def of_one_kind(self) -> "Contents":
        """Of a folder with prose and programs, the commoner kind. Only a search takes both."""
        texts = getattr(self.source, "texts", None) if is_dataset(self.source) else None
        if texts is None or not (texts.files and self.source.options.all_files):
            return self
        items, rows = cast(Any, self.items).of_commoner_kind()
        positions = rows if self.positions is None else self.positions[rows]
        return Contents(items, self.measure, positions)

    def rows_within(self, spans: Iterable[tuple[int, int]]) -> Indices:
        """Which of the items have their positions in these ranges."""
        positions = np.arange(len(self.items)) if self.positions is None else self.positions
        return np.concatenate(
            [positions[:0], *(np.arange(*positions.searchsorted(span)) for span in spans)]
        )

    def fitted_on(self, measure: Measure, searched: Any) -> Fitted | None:
        """The fit for a search under the index's measure. None if it compares other columns."""
        if isinstance(measure, Unnamed):  # a job with no measure, such as a search
            return None
        # An index of texts with no measure of its own has other terms for each job.
        if not isinstance(self.measure, Unnamed) and searched is not self.plan.x:
            return None
        return self.cache.once(("fitted", id(searched)), lambda: self._fit(measure, searched))

    def _fit(self, measure: Measure, searched: Any) -> Fitted | None:
        encoder, built = measure.bind(searched, None, None, False).encoder, self.earlier
        if encoder is None or not len(searched):
            return None
        keeps_built = (
            built is not None
            and isinstance(searched, Records)
            and type(built.encoder) is type(encoder)
            and not (encoder.has_learned or self.is_normalized)
            and len(searched) - built.size <= _MOST_ADDED * built.size
        )
        return Fitted(encoder, len(searched), built if keeps_built else None)

    @property
    def learns_nothing(self) -> bool:
        """Whether these are rows, each of which is encoded without regard to the others."""
        if not isinstance(self.measure, RowMeasure) or self.is_normalized:
            return False
        is_rows = isinstance(self.plan.x, Records)
        return is_rows and (self.fitted is None or not self.fitted.encoder.has_learned)

    @property
    def is_normalized(self) -> bool:
        return is_dataset(self.source) and self.source.options.normalize is not None

    @property
    def built(self) -> Fitted | None:
        """The fit whose sides searches have built, if there has been a search."""
        plan = self.cache.get("plan")
        fitted = None if plan is None else self.cache.get(("fitted", id(plan.x)))
        return self.earlier if fitted is None else fitted.earlier or fitted


class _Additions(NamedTuple):
    """A chain of the collections added since the items were last joined, the last one first."""

    items: Items
    before: "_Additions | None"


@dataclass(eq=False)
class Snapshot:
    """An index's measure, items and pending changes.

    Changes are carried out, and a file is read, only when a search first needs the items.
    """

    measure: Measure
    size: int
    """The number of positions, with those of removed items."""
    removed: Indices
    """The positions that are vacant."""
    base: Callable[[], Contents]
    additions: _Additions | None = None
    cache: Cache = field(default_factory=Cache, init=False)

    @classmethod
    def of(cls, measure: Measure, y: Any) -> "Snapshot":
        """A checked copy that the caller cannot change. A large read-only file is not copied."""
        plan = _plan_here(y, measure, "the index")
        if (dataset := plan.operands[0].dataset) is None:
            items, resolved = _own_items(plan), plan.measure
        else:
            from howfar.index.tables import StoredDataset
            from howfar.io.dataset import Dataset, TextDataset

            outcome = measure.options.get("outcome")
            needed = dataset.sheet.found([outcome] if np.isscalar(outcome) else [])
            items = StoredDataset.of(dataset, isinstance(y, Dataset), needed)
            resolved = plan.measure if not isinstance(dataset, TextDataset) else measure
            if outcome is not None or "weights" in measure.options:  # as the table names them
                resolved = with_default(measure, resolved.name or resolved)
        if "reference" in measure.options:  # as it was given, with its recipe
            resolved = registry.measure(resolved, reference=measure.options["reference"])
        contents = Contents(items, resolved)
        if not isinstance(resolved, Unnamed):
            _ = contents.fitted  # which checks the items
        return cls(resolved, len(items), np.zeros(0, np.int64), lambda: contents)

    @classmethod
    def on_demand(
        cls, measure: Measure, size: int, removed: Indices, read: Callable[[], Items]
    ) -> "Snapshot":
        """A snapshot that calls `read` for the items that are left, when it first needs them."""

        def contents() -> Contents:
            positions = np.delete(np.arange(size), removed) if len(removed) else None
            return Contents(read(), measure, positions)

        return cls(measure, size, removed, partial(Cache().once, "contents", contents))

    def __reduce__(self) -> Any:
        """Pickle the items alone. What searches have built is built again when it is needed."""
        return _of_items, (self.measure, self.size, self.removed, self.contents.items)

    def __len__(self) -> int:
        return self.size - len(self.removed)

    @property
    def contents(self) -> Contents:
        return self.cache.once("changed", self._changed)

    def for_nearest(self) -> tuple[Contents, Flags | None]:
        """Contents in which some removed items may remain, and which of them may be found.

        Passing over a few rows is quicker than copying the rest, if the measure learns nothing.
        """
        if len(self.removed) and self.cache.get("changed") is None:
            joined = self._joined()
            is_left = self._is_left(joined)
            has_few_removed = 0 < (~is_left).sum() <= _MOST_ADDED * len(is_left)
            if has_few_removed and joined.learns_nothing:
                return joined, is_left
        return self.contents, None

    def _is_left(self, joined: Contents) -> Flags:
        is_left = np.ones(self.size, bool)
        is_left[self.removed] = False
        return is_left if joined.positions is None else is_left[joined.positions]

    def _changed(self) -> Contents:
        joined = self._joined()
        if not len(self.removed) or (is_left := self._is_left(joined)).all():
            return joined
        kept = np.flatnonzero(is_left)
        positions = kept if joined.positions is None else joined.positions[kept]
        return Contents(joined.items.without_the_rest(kept), self.measure, positions)

    def _joined(self) -> Contents:
        """The contents with the additions, and still with the items that were removed since."""
        return self.base() if self.additions is None else self.cache.once("joined", self._join)

    def _join(self) -> Contents:
        base, link = self.base(), self.additions
        added: list[Items] = []
        while link is not None:
            added.append(link.items)
            link = link.before
        items, positions = base.items, base.positions
        if positions is not None:
            if items.labels is None and any(part.labels is not None for part in added):
                items = items.labelled(positions)
            positions = np.append(positions, np.arange(self.size - sum(map(len, added)), self.size))
        return Contents(items.join(added[::-1]), self.measure, positions, base.built)

    def settled(self) -> "Snapshot":
        """An equal snapshot that starts from whatever of the changes has been carried out."""
        done = self.cache.get("changed") or self.cache.get("joined")
        return self if done is None else replace(self, base=lambda: done, additions=None)

    def conformed(self, items: Any) -> Items:
        """New items, laid out and labelled as those that are there."""
        now = self.settled()
        stored = now.base().items
        if isinstance(stored, Records | Strings | Runs):
            items = _own_items(_plan_here(items, self.measure, "the new items"))
        added = stored.conformed(items)
        if added is None:
            raise HowfarError("the new items must be of the same kind as the index has")
        return added.numbered_from(
            self.size, stored if now.additions is None else now.additions.items
        )

    def with_added(self, added: Items) -> "Snapshot":
        """Return a snapshot with the items added. Raises first if they are invalid."""
        if not len(added):
            return self
        now = self.settled()
        additions = _Additions(added, now.additions)
        grown = replace(now, size=self.size + len(added), additions=additions)
        if isinstance(self.measure, Unnamed):
            return grown
        if now.base().learns_nothing or isinstance(added, Documents | Strings):
            _ = Contents(added, self.measure).fitted
        else:
            _ = grown.contents.fitted
        return grown.settled()

    def without(self, positions: Indices) -> "Snapshot":
        return replace(self.settled(), removed=np.append(self.removed, sorted_unique(positions)))


def _of_items(measure: Measure, size: int, removed: Indices, items: Items) -> Snapshot:
    return Snapshot.on_demand(measure, size, removed, lambda: items)


def _plan_here(source: Any, measure: Measure, title: str) -> Plan:
    """Prepare a source whose rows are to be held on this machine, and not on a cluster."""
    with resources.config(client=False):
        return prepare([source], measure, title=title)


def _own_items(plan: Plan) -> Items:
    items: Items = plan.x
    if isinstance(items, Records) and isinstance(plan.measure, RowMeasure):
        items = plan.measure.encoder.select(items)
    return items.own_copy()


class Directory:
    """The positions of the items that are left, by label. An id may be given as text, too."""

    def __init__(self, snapshot: Snapshot) -> None:
        items, positions = snapshot.contents.items, snapshot.contents.positions
        self._positions: dict[str, list[int]] = {}
        self.rows: Counter[int] | None = None
        """Of a table without ids: how often it has each row, by the row's digest."""
        self.has_labels, self.has_ids = items.labels is not None, has_ids(items)
        if self.has_labels:
            self.enter(items, range(len(items)) if positions is None else positions.tolist())
            self.has_ids &= len(self._positions) == len(items)
        is_table = is_dataset(source := items.as_source()) and source.options.by is None
        if is_table and not self.has_ids and len(source.sheet.columns):
            self.rows = Counter(cast(Any, items).row_digests())

    def without_repeats(self, added: Any) -> Items:
        """Of a table without ids: the rows that it does not have yet, or has fewer times."""
        if self.rows is None:
            return added
        digests, seen, new = added.row_digests(), Counter[int](), []
        for row, digest in enumerate(digests):
            seen[digest] += 1
            if seen[digest] > self.rows[digest]:
                new.append(row)
        if repeats := len(digests) - len(new):
            warn(f"passed over {counted(repeats, 'row')} that the index has already, cell for cell")
        return added.take(np.array(new, np.int64)) if repeats else added

    def enter(self, items: Any, positions: Iterable[int]) -> None:
        if self.rows is not None:
            self.rows.update(items.row_digests())
        if items.labels is not None:
            for label, position in zip(items.labels[:].tolist(), positions, strict=True):
                self._positions.setdefault(str(label), []).append(position)

    def strike(self, ids: Iterable[Hashable]) -> None:
        for label in ids:
            self._positions.pop(str(label), None)

    def known(self, items: Items) -> tuple[Indices, Indices]:
        """Which of the items have an id that is there already, and where those are."""
        labels = items.labels[:].tolist() if self.has_ids and items.labels is not None else []
        matches = [(at, self._positions.get(str(label))) for at, label in enumerate(labels)]
        pairs = [(at, positions[0]) for at, positions in matches if positions]
        new, old = np.array(pairs, np.int64).reshape(-1, 2).T
        return new, old

    def positions_of(self, ids: list[Any]) -> Indices:
        if unknown := [repr(label) for label in ids if str(label) not in self._positions]:
            raise HowfarError(f"the index has no item with the id {listing(unknown)}")
        return np.array([at for label in ids for at in self._positions[str(label)]], np.int64)

    def is_label(self, value: Any) -> bool:
        return str(value) in self._positions


def has_ids(items: Items) -> bool:
    """Whether the labels are ids. A name that stands in is none, as items may share it."""
    source = items.as_source()
    return items.labels is not None and (not is_dataset(source) or source.label_is_id)


def listed_ids(ids: Any, directory: Directory) -> list[Any]:
    """One id or several, as a list. A tuple may be either."""
    is_one = isinstance(ids, str | bytes) or not isinstance(ids, Iterable)
    is_label = isinstance(ids, tuple) and directory.is_label(ids)
    if is_one or is_label or getattr(ids, "ndim", 1) == 0:
        return [ids]
    return ids.tolist() if isinstance(ids, np.ndarray) else list(ids)


def checked_positions(ids: list[Any], snapshot: Snapshot) -> Indices:
    """The positions to remove from an index without labels. Raises if one has no item."""
    if not all(
        isinstance(entry, int | np.integer) and not isinstance(entry, bool) for entry in ids
    ):
        raise HowfarError(
            "this index has no labels, so remove takes positions, as whole numbers; "
            "numpy.flatnonzero gives those of a mask"
        )
    removed = set(snapshot.removed[np.isin(snapshot.removed, ids)].tolist())
    if vacant := [at for at in ids if not 0 <= at < snapshot.size or at in removed]:
        raise HowfarError(f"the index has no item at position {listing(vacant)}")
    return np.array(ids, np.int64)
