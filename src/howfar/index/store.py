"""A side that is prepared once, and searched many times."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Flags, Indices
from howfar.core.messages import HowfarError, Option, counted, listing
from howfar.core.reading import before_reading
from howfar.core.writing import as_path, one_writer
from howfar.data.base import Items, is_dataset
from howfar.data.collecting import is_table
from howfar.index.saving import open_index, write_index
from howfar.index.snapshot import Contents, Directory, Snapshot, checked_positions, listed_ids
from howfar.index.sources import Changes, Sources, Watch, are_files, rebuilt, texts_in
from howfar.io.formats.archive import file_state, is_archive_with
from howfar.normalizers import methods
from howfar.prepare.plan import Offer, Storage, load_if_index, offer_of
from howfar.text.listing import Origin


class Index(Storage):
    """A collection that is checked and copied once. It goes wherever x or y goes.

    It brings its measure along, and a table's recipe, by which its queries are read. It keeps what
    the measure has learned, and the packed rows, tree or inverted index that the first search
    builds. Results are the same as with the collection itself. Several threads may search it at
    once, and each sees it as it was before a change, or after. A large file is not copied, and
    must not change while the index is in use.

    Args:
        y: The collection to search. Of a frame or a file, it keeps the labels and the columns that
            are compared; of what `hf.read` gives, all columns.
        measure: A name, or the result of `hf.measure`. By default, the one that suits y.

    >>> index = hf.Index([[9], [2]], "manhattan")
    >>> hf.nearest([[0]], index, k=1).distances
    array([[2.]])
    """

    def __init__(self, y: Any, measure: MeasureLike = None) -> None:
        chosen = (
            y.measure if isinstance(y, Index) and measure is None else registry.measure(measure)
        )
        origins = Origin.of(y, None)
        is_default = isinstance(chosen, Unnamed) and not chosen.options
        if is_default and is_table(y):
            from howfar.prepare.reading import with_all_files  # loads Polars

            is_default = getattr(load_if_index(y), "measure", None) is None  # or it brings one
            y = with_all_files(y)
        offer = offer_of(y)
        snapshot = Snapshot.of(chosen, (offer.whole or offer).source)
        sources = Sources.of(getattr(y, "origins", origins), snapshot.size, is_default)
        self.__setstate__((snapshot, sources))
        self.files: Sequence[Path] = offer.files

    def __setstate__(self, state: tuple[Snapshot, Sources]) -> None:
        self.snapshot, self._sources = state
        self._lock, self.watch = threading.RLock(), Watch()
        self.files = ()
        self._directory: Directory | None = None
        self.file_states: dict[Path, Any] = {}
        """How each file was when this index was last loaded from it, or saved to it."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """The saved index. Only its header is read until more is asked for."""
        snapshot, sources, state = open_index(path)
        index = cls.__new__(cls)
        index.__setstate__((snapshot, sources))
        index.files = [path, *(origin.path for origin in sources.origins)]
        index.file_states = {path.resolve(): state}
        for file in index.files:  # its sources are read again by an update
            before_reading(file)
        return index

    @classmethod
    @contextmanager
    def editing(cls, path: str | PathLike[str]) -> Iterator[Self]:
        """The saved index, for a `with` block at whose end it is saved. Other writers wait.

        Args:
            path: The file.

        >>> hf.Index([[9], [2]]).save("index.npz")
        >>> with hf.Index.editing("index.npz") as index:
        ...     index.add([[5]])
        >>> len(hf.load("index.npz"))
        3
        """
        with one_writer(as_path(path)):
            index = cls.open(Path(path))
            before = index.__getstate__()
            with index.watch.paused():
                yield index
            if index.__getstate__() != before:
                index.save(path)

    @property
    def measure(self) -> Measure:
        """What it is searched by, unless a verb is given another."""
        return self.snapshot.measure

    @property
    def recipe(self) -> Any:
        """How its table was read, and how queries are. None if it holds no table."""
        return getattr(self.snapshot.contents.source, "recipe", None)

    def offer(self, may_mask_removed: bool = False) -> Offer:
        snapshot = self.snapshot
        contents, allowed = (
            snapshot.for_nearest() if may_mask_removed else (snapshot.contents, None)
        )
        if self._sources.origins:
            self.watch.look(self._sources, contents.items)

        def offered(part: Contents, whole: Offer | None = None) -> Offer:
            about = snapshot.measure, self.files, snapshot.size
            return Offer(part.source, *about, part.positions, allowed, part.fitted_on, whole)

        if contents.of_one_kind is contents:
            return offered(contents)
        return offered(contents.of_one_kind, offered(contents))

    def _labels(self) -> Directory:
        if self._directory is None:
            self._directory = Directory(self.snapshot)
        return self._directory

    def add(self, items: Any, replace: bool = False) -> None:
        """Append items, which take the next positions. It then answers as a new index would.

        An item whose id is there already is passed over if it is unchanged, and else is an error.
        A document's id is its file. In a table without ids, a row that is there is passed over.

        Args:
            items: A collection of the same kind, with the same columns.
            replace: Whether an item with a known id takes the place of the old one.

        >>> index = hf.Index({"a": [9], "b": [2]})
        >>> index.add({"a": [1]}, replace=True)
        >>> hf.nearest([[0]], index, k=1).distances
        array([[1.]])
        """
        with self._lock:
            if not self.snapshot.size:
                self.snapshot, self._sources = Index(items, self.measure).__getstate__()
                self._directory = None
                return
            files, start = offer_of(items).files if is_table(items) else (), self.snapshot.size
            with self.watch.paused():
                items, origins = self._traced(items)
            offered = self._add(items, replace)
            has_only_those = len(self) == offered and len(self._sources.origins) == 1
            is_all = not origins or are_files(items) or has_only_those
            self._sources = self._sources.with_added(origins, start, self.snapshot.size, is_all)
            self.files = list(dict.fromkeys([*self.files, *files]))

    def _traced(self, items: Any) -> tuple[Any, Sequence[Origin]]:
        """The items and their origins. A document is known by its file, however that was named."""
        stored = self.snapshot.base().source
        is_path = isinstance(items, PathLike) or (
            isinstance(items, str) and is_table(items) and is_dataset(stored)
        )
        if is_path and (is_dataset(stored) or texts_in(stored) is not None):
            from howfar.io.options import ReadOptions  # loads Polars
            from howfar.prepare.reading import read_addition

            items = read_addition(Path(items), ReadOptions(), self)
        origins = getattr(items, "origins", ())
        if not (origins and are_files(items) and texts_in(stored) is not None):
            return items, origins
        documents: Any = texts_in(items)
        if is_dataset(items):
            documents = documents.relabelled(
                documents.title, documents.labels, **cast(Any, texts_in(stored)).options
            )
        if not self._sources.origins:  # then labels alone can tell whether these files are new
            return documents, ()
        return self._sources.named(documents, origins, self._labels().is_label)

    def _add(self, items: Any, replace: bool) -> int:
        """Returns how many of the items meet the index's conditions, new or not."""
        stored: Any = self.snapshot.base().items
        items, refused = stored.qualifying(items) if is_dataset(stored.as_source()) else (items, [])
        directory = self._labels()
        added = directory.without_repeats(offered := self.snapshot.conformed(items))
        new, old = directory.known(added)
        is_unchanged = self._are_unchanged(added, new, old)
        changed_ids = [] if added.labels is None else added.labels[new[~is_unchanged]].tolist()
        changed_ids += [
            label for label in refused if directory.has_ids and directory.is_label(label)
        ]
        if changed_ids and not replace:
            raise HowfarError(
                f"the index has other values under the id {listing(list(map(repr, changed_ids)))}; "
                f"{Option('replace', True)} puts the new ones in their place"
            )
        if is_unchanged.any():
            added = added.take(np.delete(np.arange(len(added)), new[is_unchanged]))
        now = self.snapshot
        if changed_ids:
            now = now.without(directory.positions_of(changed_ids))
        self.snapshot = now.with_added(added)
        directory.strike(changed_ids)
        directory.enter(added, range(now.size, self.snapshot.size))
        if added.labels is not None and not directory.has_labels:
            self._directory = None
        return len(offered)

    def _are_unchanged(self, added: Items, new: Indices, old: Indices) -> Flags:
        if not len(new):
            return np.zeros(0, bool)
        contents = self.snapshot.contents
        rows = old if contents.positions is None else contents.positions.searchsorted(old)
        return contents.items.take(rows).equals(added.take(new))

    def remove(self, positions: Any) -> None:
        """Take items out. They are never found again, and are in no file that is saved afterwards.

        The others keep their positions. If an id is unknown, nothing changes.

        Args:
            positions: An id, or several. Only an index without labels goes by positions.

        >>> index = hf.Index({"a": [9], "b": [2], "c": [5]})
        >>> index.remove("b")
        >>> hf.nearest([[0]], index, k=1).indices
        array([[2]])
        """
        with self._lock:
            directory = self._labels()
            ids = listed_ids(positions, directory)
            if not ids:
                return
            if directory.has_labels:
                removed = directory.positions_of(ids)
            else:
                removed = checked_positions(ids, self.snapshot)
            self.snapshot = self.snapshot.without(removed)
            self._sources = self._sources.without(ids)
            directory.strike(ids)
            self._directory = None if directory.rows else directory

    def update(self, *sources: str | PathLike[str]) -> Changes:
        """Read its files and folders again. It then answers as a new index would.

        Only documents that have changed are read and embedded. Items that came from no file stay.
        If a source is gone, that is an error, and nothing changes. Returns the numbers of items
        `added`, `changed`, `renamed` and `removed`.

        Args:
            sources: The paths to follow from now on, if they have moved or are not recorded.

        >>> hf.Index("examples/essays").update()
        nothing has changed
        """
        with self._lock:
            known = self._sources.moved_to(sources, self.recipe) if sources else self._sources
            if not (origins := known.restamped()):
                raise HowfarError(
                    "this index does not know where its items came from; give the update their "
                    "folder or file, once"
                )
            if not known.is_edited and origins == list(known.origins):
                return Changes()
            before = self.snapshot.contents
            fresh = rebuilt(Index, before, self._sources, replace(known, origins=tuple(origins)))
            changes = Changes.between(before.items, fresh.snapshot.contents.items)
            self.snapshot, sources_now = fresh.__getstate__()
            self._sources = replace(sources_now, is_edited=False)
            self._directory, self.watch = None, Watch()
            self.files = list(dict.fromkeys([*self.files, *(origin.path for origin in origins)]))
            return changes

    def save(self, path: str | PathLike[str]) -> None:
        """Write it for `hf.load`. An earlier file stays whole until the new one is complete.

        If another writer has saved the file since this index was loaded from it, that is an error.

        Args:
            path: The file, by custom with the suffix .npz.

        >>> hf.Index([[9], [2]]).save("index.npz")
        >>> hf.load("index.npz")
        Index(2 items, measure('euclidean'))
        """
        file = as_path(path)
        with one_writer(file):
            seen = self.file_states.get(file.resolve())
            if seen is not None and file.is_file() and file_state(file.stat()) != seen:
                raise HowfarError(
                    f"{file} has been saved by another writer since this index was loaded, and "
                    "that work would be lost; make the change inside Index.editing(path), or save "
                    "under another name"
                )
            write_index(file, *self.__getstate__())
            self.file_states[file.resolve()] = file_state(file.stat())

    def __getstate__(self) -> tuple[Snapshot, Sources]:
        return self.snapshot, self._sources

    def __len__(self) -> int:
        """The number of items that are left."""
        return len(self.snapshot)

    def __repr__(self) -> str:
        return f"Index({counted(len(self), 'item')}, {self.measure!r})"


def load(path: str | PathLike[str]) -> Any:
    """The `Index` or the normalizer that `.save(path)` wrote. Nothing in the file is run as code.

    A large index is mapped from the file, and checked for damage when it is first searched.

    Args:
        path: The file.

    >>> hf.Rank().fit([1, 2]).save("rank.npz")
    >>> hf.load("rank.npz").transform([1])
    array([0.5])
    """
    if is_archive_with(as_path(path), "items"):
        return Index.open(Path(path))
    return methods.restored(path)
