"""The files and folders that an index follows, and reading them again."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast

from howfar.core.messages import HowfarError, counted, listing, warn
from howfar.core.writing import as_path
from howfar.data.base import Items, as_labels, is_dataset
from howfar.index.snapshot import Contents, has_ids
from howfar.text.documents import Documents
from howfar.text.listing import Origin, listed_files

_PAUSE = 20  # times as long as a look at the sources took, which then costs a twentieth at most


class Changes(NamedTuple):
    """How many documents or rows an update added, changed, renamed and removed."""

    added: int = 0
    changed: int = 0
    renamed: int = 0
    removed: int = 0

    def __repr__(self) -> str:
        done = [f"{name} {count:,}" for name, count in self._asdict().items() if count]
        return ", ".join(done) or "nothing has changed"

    @classmethod
    def between(cls, before: Items, after: Items) -> "Changes":
        old, new = _labelled_contents(before), _labelled_contents(after)
        gone, come = list((old - new).elements()), list((new - old).elements())
        changed = {label for label, _ in gone} & {label for label, _ in come} - {None}
        lost, gained = (
            Counter(content for label, content in side if label not in changed)
            for side in (gone, come)
        )
        renamed = lost & gained
        return cls((gained - lost).total(), len(changed), renamed.total(), (lost - gained).total())


def _labelled_contents(items: Any) -> Counter[tuple[Any, Any]]:
    texts = texts_in(items.as_source())
    contents = items.row_digests() if texts is None or not are_files(items) else texts.texts
    is_named = has_ids(items) and len(items) == len(contents)
    labels = map(str, items.labels[:]) if is_named else [None] * len(contents)
    return Counter(zip(labels, contents, strict=True))


def texts_in(source: Any) -> Documents | None:
    return source if isinstance(source, Documents) else getattr(source, "texts", None)


def are_files(items: Any) -> bool:
    """Whether these are whole documents, and not the texts in a table's column."""
    source = items.as_source()
    return texts_in(source) is not None and not (is_dataset(source) and source.options.text)


@dataclass(frozen=True)
class Sources:
    """Where an index's items came from. It never changes: a change makes a new one."""

    origins: tuple[Origin, ...] = ()
    by_hand: tuple[tuple[int, int], ...] = ()
    """The ranges of positions whose items came from no file, or from one that is not known."""
    is_edited: bool = False
    """Whether items were added or removed since the origins were all read."""
    has_default_measure: bool = False
    """Whether the measure was picked to suit the items, so that an update picks it again."""

    @classmethod
    def of(cls, origins: Sequence[Origin], size: int, has_default_measure: bool) -> "Sources":
        return cls(tuple(origins), () if origins else ((0, size),), False, has_default_measure)

    def with_added(
        self, origins: Sequence[Origin], start: int, stop: int, is_all: bool
    ) -> "Sources":
        """Record an addition. A file that a known origin holds gets a new stamp there.

        Unless the addition `is_all` that the index has, a table may have lost rows that the index
        keeps. Its stamp then stays, and it is read again last, since it is the latest word.
        """
        known, by_hand = list(self.origins), list(self.by_hand)
        for origin in origins:
            holders = [at for at, one in enumerate(known) if origin.path.is_relative_to(one.path)]
            for at in holders if is_all else ():
                known[at] = known[at].with_stamps_of(origin.path)
            if not holders:
                known.append(origin)
            elif not is_all and known[-1].path != origin.path:
                known[1:] = [*(one for one in known[1:] if one.path != origin.path), origin]
        if not origins:
            continues = by_hand and by_hand[-1][1] == start
            by_hand.append((by_hand.pop()[0] if continues else start, stop))
        return replace(self, origins=tuple(known), by_hand=tuple(by_hand), is_edited=True)

    def without(self, labels: Sequence[Any]) -> "Sources":
        """Record a removal. A document that was given by its own path is followed no longer."""
        names = set(map(str, labels))
        origins = tuple(origin for origin in self.origins if origin.prefix not in names)
        return replace(self, origins=origins, is_edited=True)

    def label_of(self, path: Path) -> str | None:
        """The label that a document at this path has, if one of the origins holds it."""
        for origin in self.origins:
            if path.is_relative_to(origin.path):
                return origin.prefix + "/".join(path.relative_to(origin.path).parts)
        return None

    def named(
        self, documents: Documents, origins: Sequence[Origin], is_taken: Callable[[Any], bool]
    ) -> tuple[Documents, list[Origin]]:
        """Label new documents by their files. Where a label is taken, their folder's name leads."""
        assert documents.labels is not None
        labels, named = documents.labels.tolist(), list[Origin]()
        for origin in origins:
            paths = {
                at: origin.path / label.removeprefix(origin.prefix)
                for at, label in enumerate(documents.labels)
                if label.startswith(origin.prefix)
            }
            new = [path for path in paths.values() if self.label_of(path) is None]
            slash = "/" if origin.prefix[-1:] in ("", "/") else ""
            parts = origin.path.parts
            longer = (
                PurePath(*parts[-depth:]).as_posix() + slash for depth in range(1, len(parts) + 1)
            )
            for prefix in (origin.prefix, *longer):
                trial = Sources((*self.origins, replace(origin, prefix=prefix)))
                if not any(is_taken(trial.label_of(path)) for path in new):
                    break
            named.append(trial.origins[-1])
            for at, path in paths.items():
                labels[at] = trial.label_of(path)
        return documents.labelled(as_labels(labels)), named

    def moved_to(self, paths: Sequence[str | os.PathLike[str]], recipe: Any) -> "Sources":
        """Other origins in the place of these. They also stand for first items of no known file."""
        recorded, origins = {} if recipe is None else recipe.options.given(), []
        for path in map(as_path, paths):
            if not (new := Origin.of(path, recorded)):
                raise HowfarError(f"cannot read {path}: there is no such file or folder")
            same = [origin for origin in self.origins if origin.path == new[0].path]
            moved = [replace(new[0], options=one.options, apart=one.apart) for one in self.origins]
            origins.append([*same, *moved, *new][0])
        by_hand = tuple(span for span in self.by_hand if span[0])
        return replace(self, origins=tuple(origins), by_hand=by_hand, is_edited=True)

    def restamped(self) -> list[Origin]:
        """The origins as they are now. Raises if one is gone, or cannot be listed."""
        try:
            return [origin.restamped() for origin in self.origins]
        except OSError as error:
            raise HowfarError(
                f"cannot read {error.filename}: {error.strerror}. The index is as it was; if its "
                "sources have moved, give their new paths to the update"
            ) from None

    def to_fields(self, index: Path) -> dict[str, Any]:
        """The fields that a file keeps. Each origin also has its path from the index's folder."""
        origins = []
        for origin in self.origins:
            nearby = origin.path
            with suppress(ValueError):  # it is on another drive
                nearby = Path(os.path.relpath(origin.path, index.resolve().parent))
            origins.append(vars(origin) | {"nearby": nearby.as_posix()})
        return {"origins": origins, "by_hand": self.by_hand, "is_edited": self.is_edited}

    @classmethod
    def from_fields(cls, index: Path, origins: list[dict[str, Any]], **fields: Any) -> "Sources":
        """The saved sources. One that has moved along with the index is found there."""
        for origin in origins:
            nearby = index.resolve().parent / origin.pop("nearby")
            origin["path"] = nearby.resolve() if os.path.exists(nearby) else origin["path"]
        return cls(tuple(Origin(**origin) for origin in origins), **fields)


class Watch:
    """Warns, once, when a source has changed.

    Indexes travel, so only a single document is missed, and only while other sources are there.
    """

    def __init__(self) -> None:
        self.next_look = 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Whoever is changing an index needs no warning that it is stale."""
        before, self.next_look = self.next_look, math.inf
        try:
            yield
        finally:
            self.next_look = before

    def look(self, sources: Sources, items: Items) -> None:
        if (started := time.perf_counter()) < self.next_look:
            return
        stale = [origin.path for origin in sources.origins if origin.has_changed()]
        gone = [origin for origin in sources.origins if not os.path.exists(origin.path)]
        are_missed = 0 < len(gone) < len(sources.origins) and are_files(items)
        lost = [one.prefix for one in gone if are_missed and one.prefix[-1:] not in ("", "/")]
        pause = _PAUSE * (time.perf_counter() - started)
        self.next_look = math.inf if stale or lost else started + pause
        if lost:
            warn(
                f"the file of {listing(lost)} is gone; `howfar index NAME.npz --remove ID` or "
                "Index.remove() takes it out of the index"
            )
        if stale:
            warn(
                f"{listing(stale)} has changed since the index was made; `howfar index NAME.npz "
                "--update` or Index.update() takes that in"
            )


def rebuilt(new_index: Any, contents: Contents, then: Sources, now: Sources) -> Any:
    """A new index, of what is at the origins `now`, and of the items that came from no file."""
    stored, rows = contents.source, contents.rows_within(now.by_hand)
    kept = [contents.items.take(rows).as_source()] if len(rows) else []
    began_by_hand = any(start == 0 for start, _ in now.by_hand)
    old_texts, index = texts_in(stored) or Documents([]), None
    vectors = old_texts.embeddings.by_text(old_texts.texts)
    for entry in [*kept, *now.origins] if began_by_hand else [*now.origins, *kept]:
        part = _read_again(entry, then, stored, index) if isinstance(entry, Origin) else entry
        if (texts := texts_in(part)) is not None:
            texts.embeddings.spare = vectors
        if index is None:
            index = new_index(part, None if now.has_default_measure else contents.measure)
            continue
        vacant = index.snapshot.size - len(index)
        index.add(part, replace=True)
        if replaced := index.snapshot.size - len(index) - vacant:
            later = getattr(entry, "path", "what came from no file")
            warn(f"{later} has the ids of {counted(replaced, 'earlier item')}, and replaces them")
    if (texts := texts_in(cast(Any, index).snapshot.contents.source)) is not None:
        texts.embeddings.take_over(old_texts.embeddings, vectors, texts.texts)
    return index


def _read_again(origin: Origin, then: Sources, stored: Any, grown: Any) -> Any:
    """What is at an origin now. It is to be added to the index `grown`, if there is one."""
    if are_files(stored) and not (origin.options or {}).get("text"):
        source = _documents_anew(origin, then, stored)
    elif origin.options is None:
        return origin.path
    else:
        from howfar.io.options import ReadOptions  # loads Polars
        from howfar.prepare.reading import read_addition, read_sides

        templates = getattr(texts_in(stored), "templates", None)
        options = replace(ReadOptions.of(**origin.options), ignore=templates)
        if grown is None:
            (source,) = read_sides([origin.path], [options])
        else:
            source = read_addition(origin.path, options, grown)
    source.origins = (origin,)
    return source


def _documents_anew(origin: Origin, sources: Sources, stored: Any) -> Any:
    """The documents that are at an origin now, in the form of the `stored` ones.

    Files that are as `sources` has them are not read again.
    """
    old, options = texts_in(stored), origin.options or {}
    assert old is not None
    labels = range(len(old)) if stored.labels is None else stored.labels[:]
    known = {
        file.name if len(stretches) > 1 or options.get("by_folder") else label: (
            text[file.start : file.end],
            file.language,
        )
        for label, text, stretches in zip(labels, old.texts, old.stretches, strict=True)
        for file in stretches
    }
    earlier = next((one for one in sources.origins if one.path == origin.path), None)
    files, apart = {}, [origin.path / template for template in origin.apart]
    for file in listed_files([origin.path], apart).values():
        inside = file.inside or PurePath()
        if earlier is not None and origin.has_as_before(inside, earlier):
            file = file._replace(known=known.get(sources.label_of(origin.path / inside)))
        files[origin.prefix + "/".join(inside.parts)] = file
    how = options.get("encoding"), bool(options.get("by_folder"))
    all_files = is_dataset(stored) and bool(stored.options.all_files)
    terms: dict[str, Any] = old.options | {"language": options.get("language")}
    documents = Documents.from_files(files, str(origin.path), *how, all_files, **terms)
    if not is_dataset(stored):
        return documents
    from howfar.io.texts import sheet_of_names  # loads Polars

    return stored.with_cells(sheet_of_names(documents, str(origin.path)), documents, label="file")
