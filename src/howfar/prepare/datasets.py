"""Prepares sides of which at least one is a table, a folder or a `Dataset`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.bits import Bits
from howfar.catalogue.measure import Measure, RowMeasure, Unnamed
from howfar.catalogue.places import Sphere
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.core.messages import HowfarError, Notes, Option, listing
from howfar.data.base import Items, as_labels
from howfar.data.collecting import align, as_record, as_records, is_table
from howfar.data.columns import Kind
from howfar.data.grid import is_dask_array
from howfar.data.records import joined_columns
from howfar.io.conditions import meeting, parse
from howfar.io.dataset import Dataset, GroupedDataset, TextDataset, restored_dataset
from howfar.io.opening import Unread, read_one, read_query, read_together
from howfar.io.options import OUTLINES, TERM_OPTIONS, ReadOptions, Recipe, as_tuple
from howfar.io.sheet import Sheet, column_names
from howfar.prepare import defaults, describing, point_sets
from howfar.prepare.constraints import Groups, PairConstraints
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Draft, Offer, Pairing, goes_to_the_reader
from howfar.prepare.tables import compared_rows
from howfar.text.documents import Documents


def settle(draft: Draft) -> None:
    """Read the sides, name the measure, and turn each dataset into the items that it compares."""
    if draft.uses.get("archive") is not None:
        _add_archive(draft)
    if draft.is_pair and isinstance(draft.measure, SetMeasure):
        read = _read(draft.sides, draft.measure, "ab")
        draft.datasets = [
            dataset if is_table(side) else None
            for dataset, side in zip(read, draft.sides, strict=True)
        ]
        are_rows = draft.measure.is_ordered and all(len(side.sheet) == 1 for side in draft.read)
        (_settle_series if are_rows else point_sets.settle_pair)(draft)
        return
    if draft.is_pair:
        draft.sides = _as_collections(draft.sides[0], draft.sides[1], draft.measure)
        draft.measure = _for_a_bare_pair(draft.sides, draft.measure)
    draft.datasets = _read(draft.sides, draft.measure, "xy")
    measure, notes = draft.measure, draft.notes
    if not draft.read:  # only the reference is a table
        reference = measure.options["reference"]
        draft.measure = compared_rows([reference], measure, Purpose.NEIGHBORS, Notes()).measure
        return
    are_all_read = len(draft.read) == len(draft.sides)
    rules = rule_columns(draft.constraints, draft.read) if are_all_read else {}
    set_aside: list[Hashable] = [
        name for name in map(draft.uses.get, ("capacity", "demand")) if isinstance(name, str)
    ]
    set_aside += [name for names in rules.values() for name in names]
    if isinstance(draft.read[-1], TextDataset) or isinstance(measure, StringMeasure):
        _settle_texts(draft)
    elif isinstance(draft.read[-1], GroupedDataset):
        point_sets.settle_groups(draft, set_aside)
    elif isinstance(measure, SetMeasure) and measure.is_ordered:
        _settle_series(draft, set_aside)
    else:
        _require_rows(draft.read[-1], measure)
        draft.settle(*compared_rows(draft.read, measure, draft.purpose, notes, set_aside))
        if any(OUTLINES in dataset.sheet.columns for dataset in draft.read):
            _settle_shapes(draft)
        if len({len(dataset.features) for dataset in draft.read}) == 1:
            features = zip(*(dataset.features for dataset in draft.read), strict=True)
            draft.pairing = [Pairing(tuple(zip(names))) for names in features]
    describing.of_labels(draft.read, notes)
    draft.constraints = with_columns_read(draft, rules)


def _settle_shapes(draft: Draft) -> None:
    """Have distances between places go to the nearest part of each line and area."""
    from howfar.catalogue.nearby import Gaps, Shapes  # loads Numba

    measure = draft.measure
    is_plane = measure.name == "euclidean" and not measure.options
    is_plane &= all(
        side.features in (("x", "y"), ("y", "x")) and not side.options.normalize
        for side in draft.read
    )
    if draft.purpose is Purpose.GROUPS or not (measure.on_earth or is_plane):
        draft.notes.add("a line or an area stands as a point inside it")
        return

    def shapes_of(side: Any, dataset: Dataset | None) -> Shapes:
        rows = as_records(side, "the places")
        is_y_first = measure.on_earth or (rows.names or draft.read[-1].features)[0] == "y"
        numbers = (Sphere.select(rows) if measure.on_earth else rows).numbers(slice(None))
        x, y = (numbers[:, ::-1] if is_y_first else numbers).T
        x = np.where(measure.on_earth & (abs(x) > 180), (x + 180) % 360 - 180, x)
        has_outlines = dataset is not None and OUTLINES in dataset.sheet.columns
        outlines = cast(Dataset, dataset).reader.typed(OUTLINES).to_list() if has_outlines else None
        return Shapes(np.column_stack([x, y]), outlines)

    shapes = [
        shapes_of(side, None)
        if dataset is None
        else dataset.cache.once(("shapes", id(side)), partial(shapes_of, side, dataset))
        for side, dataset in zip(draft.sides, draft.datasets, strict=True)
    ]
    draft.nearby = Gaps(shapes[0], shapes[-1], measure)
    draft.notes.add("distances go to the nearest part of a line or an area, and are 0 inside")


def _settle_series(draft: Draft, set_aside: Sequence[Hashable] = ()) -> None:
    """Take each row's numbers as a series. Two tables may have different numbers of columns."""
    datasets, tables = [], []
    steps = draft.read[-1].features
    for dataset in draft.read:
        if dataset.features != steps and set(dataset.features) == set(steps):
            dataset = dataset.comparing(steps, set_aside)  # their order is no evidence
        points = cast(SetMeasure, draft.measure).ground
        notes = Notes(is_logged=False)  # they name the measure between points, which would mislead
        rows = compared_rows([dataset], points, Purpose.NEIGHBORS, notes, set_aside)
        for note in filter(notes.is_omission.get, notes):
            draft.notes.omit(note)
        datasets += rows.datasets
        tables += rows.tables
    draft.notes.add(
        f"{draft.measure.name} on rows as series, along {listing(datasets[-1].features, 3)}"
    )
    draft.settle(draft.measure, datasets, tables)


def _add_archive(draft: Draft) -> None:
    """Join the earlier documents to the new ones, under a rule that keeps them from each other."""
    if len(draft.sides) > 1 or draft.constraints.different is not None:
        raise HowfarError(
            f"{Option('archive')} adds to one folder; leave out the second, and rules"
        )
    new = read_one(draft.sides[0], "x")
    if not isinstance(new, TextDataset):
        raise HowfarError(
            f"{Option('archive')} is for documents; give a folder, or name the column in "
            f"{Option('text')}"
        )
    parts: list[Any] = [new]
    labels = _labels(new)
    for source in archives_in(draft.uses["archive"]):
        parts.append(read_query(source, "the archive", new))
        labels += labels_in_archive(source, parts[-1]).tolist()
    sheet = Sheet(new.title, {"file": pl.Series(labels, dtype=pl.String)}, len(labels))
    texts = new.texts.join([part.texts for part in parts[1:]])
    joined = restored_dataset(sheet, Recipe(replace(new.options, text=(), show=()), "file"), texts)
    joined.files = [file for part in parts for file in part.files]
    joined.log = Notes(*(part.log for part in parts))
    draft.sides[0], draft.offers[0] = joined, Offer(joined)
    # Each new document is a group of its own, and the earlier ones are one group.
    groups = np.minimum(np.arange(len(labels)), len(new))
    draft.constraints = replace(draft.constraints, different=groups)


def _read(sides: list[Any], measure: Measure, titles: str) -> list[Dataset | None]:
    """A dataset for each side that is a table. Plain rows become one if they have text to read."""
    is_read = [goes_to_the_reader(side, measure) for side in sides]
    reference = measure.options.get("reference")
    if (
        all(is_read)
        and not any(isinstance(side, Dataset) for side in sides)
        and not is_table(reference)
    ):
        return list(read_together(sides, [ReadOptions()] * len(sides), titles))
    searched = read_one(sides[-1], titles[len(sides) - 1]) if is_read[-1] else None
    model = reference if isinstance(reference, Dataset) and searched is None else searched
    datasets: list[Dataset | None] = []
    for side, title, is_named in zip(sides, titles, is_read, strict=False):
        if searched is not None and side is sides[-1]:
            datasets.append(searched)
        elif model is not None and (is_named or _needs_the_recipe(side, model)):
            datasets.append(read_query(side, title, model))
        else:
            datasets.append(read_one(side, title) if is_named else None)
    return datasets


def _needs_the_recipe(rows: Any, model: Dataset) -> bool:
    """Whether plain rows are compared with a table that has more than numbers."""
    is_plain_table = not isinstance(model, TextDataset | GroupedDataset)
    if not is_plain_table or is_dask_array(rows) or isinstance(rows, Documents):
        return False
    is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
    if is_numeric and not model.options.normalize:
        kinds = model.cache.once("has words", lambda: set(map(model.reader.kind, model.features)))
        return Kind.TEXT in kinds and rows.shape[1:] == (len(model.features),)
    return not hasattr(rows, "tocsr") and not isinstance(rows, Items)


def _require_rows(dataset: Dataset, measure: Measure) -> None:
    for_sets: list[str] = [*map(Option, dataset.options.given("weight", "normalize_each"))]
    if isinstance(measure, SetMeasure) or "ground" in measure.options:
        for_sets.append(measure.name or Option("ground"))
    if for_sets:
        raise HowfarError(
            f"{for_sets[-1]} is for point sets; make them from groups of rows with {Option('by')}, "
            f"or if each row is a histogram, give its edges in {Option('bins')}"
        )


def _settle_texts(draft: Draft) -> None:
    datasets, measure, notes = draft.read, draft.measure, draft.notes
    searched = datasets[-1]
    if isinstance(measure, StringMeasure):
        for option in searched.options.given(*TERM_OPTIONS):
            raise HowfarError(f"{measure.name} takes each text whole; leave out {Option(option)}")
        datasets = list(map(_as_one_text, datasets))
        notes.add(f"{measure.name} on whole texts, in their own letter case")
        draft.settle(measure, datasets, [dataset.documents() for dataset in datasets])
        return
    for option in searched.options.given("by", "weight", "normalize", "normalize_each"):
        raise HowfarError(f"{Option(option)} does not apply to documents")
    options = searched.options.given(*TERM_OPTIONS)
    for side in draft.sides:
        options = options | side.options if isinstance(side, Documents) else options
    if searched.texts.token == "code":
        options["token"] = "code"
    are_records = draft.purpose is Purpose.PARTNERS and bool(searched.options.text)
    if isinstance(measure, Unnamed) and options.get("weighting") in ("unit", "tfidf"):
        notes.add(f"{Option('weighting')} is for measures of weighted terms, so cosine is used")
    measure, terms = defaults.for_texts(options, measure, are_records)
    terms |= {
        name: options[name] for name in ("ngram", "token", "stem", "weighting") if name in options
    }
    are_names = are_records and terms.get("token") == "char" and "model" not in options
    documents = [dataset.documents(are_names, **terms) for dataset in datasets]
    is_weighted = options.get("weighting", "count") != "count"
    if isinstance(measure, RowMeasure) and measure.encoder is Bits and is_weighted:
        notes.add(
            f"{Option('weighting')} has no effect under {measure.name}, which only asks whether a "
            "term is there"
        )
    describing.of_documents(documents, measure, notes)
    if isinstance(reference := measure.options.get("reference"), TextDataset):
        measure = registry.measure(measure, reference=reference.documents(**terms))
    draft.settle(measure, datasets, documents)


def _as_one_text(dataset: Dataset) -> Any:
    """The dataset as texts. A table must have one column to offer, or only one at all."""
    if isinstance(dataset, TextDataset):
        return dataset
    names = dataset.features or tuple(dataset.sheet.columns)
    if len(names) != 1:
        raise HowfarError(f"strings are compared one column at a time; name it in {Option('text')}")
    return dataset.cache.once(
        "as text", lambda: read_one(dataset, dataset.title, ReadOptions(text=names))
    )


def rule_columns(
    constraints: PairConstraints, datasets: list[Dataset]
) -> dict[str, list[Hashable]]:
    """The columns of each rule that names some. A list may also be a label for each item."""
    rules = {}
    for rule, names in constraints.named().items():
        is_labels = isinstance(getattr(constraints, rule), list) and len(names) == len(datasets[0])
        if not is_labels or len(datasets[0].sheet.found(names)) == len(names):
            for dataset in datasets:
                rules[rule] = column_names(names, [dataset.sheet], rule)
    return rules


def with_columns_read(draft: Draft, rules: dict[str, list[Hashable]]) -> PairConstraints:
    """The rules with groups in place of the names of columns, and flags in place of conditions."""
    constraints, x, y = draft.constraints, draft.datasets[0], draft.datasets[-1]
    if y is not None and constraints.has_conditions:
        conditions = [parse(text, "among", [y.sheet]) for text in as_tuple(constraints.among)]
        meets = meeting(y.reader, conditions, draft.notes)
        constraints = replace(constraints, among=meets[y.first_rows(np.arange(len(y)))])
    for rule, names in rules.items():
        x_columns = y_columns = [_group_column(y, name) for name in y.sheet.found(names)]
        if x is not y:
            pairs = zip(x.sheet.found(names), y_columns, strict=True)
            x_columns = [x.reader.like(name, y.reader, model) for name, model in pairs]
        sides = [
            Groups([column.take(dataset.first_rows(np.arange(len(dataset)))) for column in columns])
            for dataset, columns in ((x, x_columns), (y, y_columns))
        ]
        groups: dict[str, Any] = {rule: tuple(sides)}
        constraints = replace(constraints, **groups)
        kind = "the same" if rule == "same" else "a different"
        draft.notes.add(f"only pairs with {kind} {' and '.join(map(str, names))}")
    return constraints


def _group_column(dataset: Dataset, name: Hashable) -> Any:
    reader = dataset.reader
    return reader.categories(name) if reader.kind(name) is None else reader.column(name)


def _as_collections(a: Any, b: Any, measure: Measure) -> list[Any]:
    """Two single items as sides.

    Two records are read as one table, unless a reference has the recipe for them.
    """
    if isinstance(measure, StringMeasure):
        return [
            item
            if is_table(item) and not isinstance(item, str)
            else measure.collect_one(item, title)
            for item, title in ((a, "a"), (b, "b"))
        ]
    rows = [
        item if is_table(item) else as_record(item, title) for item, title in ((a, "a"), (b, "b"))
    ]
    sources = [row if is_table(row) else Unread(row) for row in rows]
    reference = measure.options.get("reference")
    if isinstance(reference, Dataset):
        return [read_query(sources[0], "a", reference), read_query(sources[1], "b", reference)]
    if any(map(is_table, rows)):
        searched = read_one(sources[1], "b")
        return [read_query(sources[0], "a", searched), searched]
    both = read_one(Unread(replace(joined_columns(align(rows)), title="a and b")), "a and b")
    both.reader.read_ahead(both.features)
    return [both.take(slice(0, 1)), both.take(slice(1, 2))]


def _for_a_bare_pair(sides: list[Any], measure: Measure) -> Measure:
    """The measure for two records alone, which are too few to learn scales from."""
    if not isinstance(measure, Unnamed) or measure.options.keys() & {"reference", "scales"}:
        return measure
    if any(isinstance(side, TextDataset) for side in sides) or sides[-1].place(expected=False):
        return measure
    kinds = set(map(sides[-1].reader.kind, sides[-1].features))
    if kinds == {Kind.NUMBER}:
        return defaults.with_default(measure, defaults.VECTORS)
    return defaults.with_default(measure, "smc") if kinds <= {Kind.TEXT, Kind.BOOLEAN} else measure


def archives_in(archive: Any) -> list[Any]:
    """`archive=` as a list of sources."""
    if archive is None:
        return []
    return list(archive) if isinstance(archive, list | tuple) else [archive]


def labels_in_archive(source: Any, items: Items) -> NDArray[Any]:
    """The labels with their folder's name in front, which tells them from the new work."""
    is_folder = isinstance(source, str | PathLike) and Path(source).is_dir()
    return as_labels(
        f"{Path(source).as_posix()}/{label}" if is_folder else label for label in _labels(items)
    )


def _labels(dataset: Items) -> list[str]:
    return list(map(str, range(len(dataset)) if dataset.labels is None else dataset.labels))
