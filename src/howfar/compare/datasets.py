"""Prepares sides of which at least one is a table, a folder or a `Dataset`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure, Unnamed
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.compare import defaults, describing, groups
from howfar.compare.defaults import Purpose
from howfar.compare.prepared import Prepared, goes_to_the_reader
from howfar.compare.rules import Asked, Groups
from howfar.compare.tables import compared_rows
from howfar.encoding.bits import Bits
from howfar.errors import HowfarError, Option, counted
from howfar.items.align import align
from howfar.items.base import Items
from howfar.items.chunked import is_dask_array
from howfar.items.columns import Kind
from howfar.items.table import joined_columns
from howfar.reader.arrays import as_record, is_table
from howfar.reader.conditions import meeting, parse
from howfar.reader.dataset import Dataset, GroupedDataset, TextDataset
from howfar.reader.naming import column_names
from howfar.reader.opening import read_one, read_query, read_together
from howfar.reader.options import TERM_OPTIONS, ReadOptions, as_tuple
from howfar.reader.pointsets import PointSet
from howfar.reader.sources import Unread
from howfar.runtime.notes import Notes
from howfar.text.documents import Documents


def prepare(sides: list[Any], measure: Measure, purpose: Purpose, asked: Asked) -> Prepared:
    datasets = _read(sides, measure, "xy")
    present, notes = [dataset for dataset in datasets if dataset is not None], Notes()
    rules = _rule_columns(asked, present) if len(present) == len(sides) else {}
    set_aside = [*asked.set_aside, *(name for names in rules.values() for name in names)]
    if not present:  # only the reference is a table
        return _with_plain_reference(sides, measure, asked)
    if isinstance(present[-1], TextDataset) or isinstance(measure, StringMeasure):
        measure, items = _texts(present, sides, measure, purpose, notes)
    elif isinstance(present[-1], GroupedDataset):
        found = groups.as_points(
            present, defaults.named_or(measure, defaults.SETS), notes, set_aside
        )
        if cast(SetMeasure, found.measure).nested:
            raise HowfarError(
                "cdistance compares two labelings; name them in ", Option("clusterings")
            )
        measure, present = found.measure, found.datasets
        items = list(map(groups.runs_by_group, present, found.tables))
        sizes = " and ".join(counted(len(runs), "set") for runs in items)
        notes.add(f"{sizes}, by column {present[-1].options.by!r}")
    else:
        _require_rows(present[-1], measure)
        measure, present, items = compared_rows(present, measure, purpose, notes, set_aside)
    describing.of_labels(present, notes)
    prepared = _assembled(measure, sides, datasets, present, items, notes)
    prepared.asked = _with_columns_read(asked, rules, prepared)
    return prepared


def _assembled(
    measure: Measure,
    sides: list[Any],
    datasets: list[Dataset | None],
    present: list[Dataset],
    items: Sequence[Any],
    notes: Notes,
) -> Prepared:
    """What has been made of the datasets, in their places among the sides that are as they came."""
    sides, datasets = list(sides), list(datasets)
    places = [at for at, dataset in enumerate(datasets) if dataset is not None]
    for at, dataset, made in zip(places, present, items, strict=True):
        datasets[at], sides[at] = dataset, made
    return Prepared(measure, sides, datasets, notes=Notes(*(one.log for one in present), notes))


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
    lead = reference if isinstance(reference, Dataset) and searched is None else searched
    datasets: list[Dataset | None] = []
    for side, title, is_named in zip(sides, titles, is_read, strict=False):
        if searched is not None and side is sides[-1]:
            datasets.append(searched)
        elif lead is not None and (is_named or _needs_the_recipe(side, lead)):
            datasets.append(read_query(side, title, lead))
        else:
            datasets.append(read_one(side, title) if is_named else None)
    return datasets


def _needs_the_recipe(rows: Any, lead: Dataset) -> bool:
    """Whether plain rows are compared with a table that has more than numbers."""
    is_plain_table = not isinstance(lead, TextDataset) and not isinstance(lead, GroupedDataset)
    if not is_plain_table or is_dask_array(rows) or isinstance(rows, Documents):
        return False
    is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
    if is_numeric and not lead.options.normalize:
        kinds = lead.cache.once("has words", lambda: set(map(lead.reader.kind, lead.features)))
        return Kind.TEXT in kinds and rows.shape[1:] == (len(lead.features),)
    return not hasattr(rows, "tocsr") and not isinstance(rows, Items)


def _with_plain_reference(sides: list[Any], measure: Measure, asked: Asked) -> Prepared:
    reference = measure.options["reference"]
    measure = compared_rows([reference], measure, Purpose.NEIGHBORS, Notes()).measure
    asked, measure, sides = asked.without_columns(measure, sides)
    return Prepared(measure, sides, [None] * len(sides), asked)


def _require_rows(dataset: Dataset, measure: Measure) -> None:
    for_sets: list[str | Option] = [*map(Option, dataset.options.given("weight", "normalize_each"))]
    if isinstance(measure, SetMeasure) or "ground" in measure.options:
        for_sets.append(measure.name or Option("ground"))
    if for_sets:
        raise HowfarError(
            for_sets[-1],
            " is for point sets; make them from groups of rows with ",
            Option("by"),
            ", or if each row is a histogram, give its edges in ",
            Option("bins"),
        )


def _texts(
    datasets: list[Dataset], sides: list[Any], measure: Measure, purpose: Purpose, notes: Notes
) -> tuple[Measure, list[Any]]:
    lead = datasets[-1]
    if isinstance(measure, StringMeasure):
        for option in lead.options.given(*TERM_OPTIONS):
            raise HowfarError(f"{measure.name} takes each text whole; leave out ", Option(option))
        datasets[:] = map(_as_one_text, datasets)
        notes.add(f"{measure.name} on whole texts, in their own letter case")
        return measure, [dataset.documents() for dataset in datasets]
    for option in lead.options.given("by", "weight", "normalize", "normalize_each"):
        raise HowfarError(Option(option), " does not apply to documents")
    assert isinstance(lead, TextDataset)
    given = lead.options.given(*TERM_OPTIONS)
    for side in sides:
        given = given | side.options if isinstance(side, Documents) else given
    if lead.texts.token == "code":
        given["token"] = "code"
    are_records = purpose is Purpose.PARTNERS and bool(lead.options.text)
    if isinstance(measure, Unnamed) and given.get("weighting") in ("unit", "tfidf"):
        notes.add(Option("weighting"), " is for measures of weighted terms, so cosine is used")
    measure, terms = defaults.for_texts(given, measure, are_records)
    terms |= {
        name: given[name] for name in ("ngram", "token", "stem", "weighting") if name in given
    }
    are_names = are_records and terms.get("token") == "char" and "model" not in given
    documents = [dataset.documents(are_names, **terms) for dataset in datasets]
    is_weighted = given.get("weighting", "count") != "count"
    if isinstance(measure, RowMeasure) and measure.encoder is Bits and is_weighted:
        why = f" has no effect under {measure.name}, which only asks whether a term is there"
        notes.add(Option("weighting"), why)
    describing.of_documents(documents, measure, notes)
    if isinstance(reference := measure.options.get("reference"), Dataset):
        measure = registry.measure(measure, reference=reference.documents(**terms))
    return measure, documents


def _as_one_text(dataset: Dataset) -> Dataset:
    """A table that has one column to offer, or only one."""
    if isinstance(dataset, TextDataset):
        return dataset
    names = dataset.features or tuple(dataset.sheet.columns)
    if len(names) != 1:
        raise HowfarError("strings are compared one column at a time; name it in ", Option("text"))
    return dataset.cache.once(
        "as text", lambda: read_one(dataset, dataset.title, ReadOptions(text=names))
    )


def _rule_columns(asked: Asked, datasets: list[Dataset]) -> dict[str, list[Hashable]]:
    """For each rule that names columns, those. A list may also be a label for each item."""
    rules = {}
    for rule, given in asked.named().items():
        is_labels = isinstance(getattr(asked, rule), list) and len(given) == len(datasets[0])
        if not is_labels or len(datasets[0].sheet.found(given)) == len(given):
            for dataset in datasets:
                rules[rule] = column_names(given, [dataset.sheet], rule)
    return rules


def _with_columns_read(asked: Asked, rules: dict[str, list[Hashable]], prepared: Prepared) -> Asked:
    """The rules with groups in place of the names of columns, and flags in place of conditions."""
    first, lead = prepared.datasets[0], prepared.datasets[-1]
    if lead is not None and asked.has_conditions:
        conditions = [parse(text, "among", [lead.sheet]) for text in as_tuple(asked.among)]
        meets = meeting(lead.reader, conditions, prepared.notes)
        asked = replace(asked, among=meets[lead.first_rows(np.arange(len(lead)))])
    for rule, names in rules.items():
        assert first is not None
        assert lead is not None
        own = [_group_column(lead, name) for name in lead.sheet.found(names)]
        theirs = own
        if first is not lead:
            pairs = zip(first.sheet.found(names), own, strict=True)
            theirs = [first.reader.like(name, lead.reader, model) for name, model in pairs]
        sides = [
            Groups([column.take(dataset.first_rows(np.arange(len(dataset)))) for column in columns])
            for dataset, columns in ((first, theirs), (lead, own))
        ]
        asked = asked.with_rule(rule, tuple(sides))
        kind = "the same" if rule == "same" else "a different"
        prepared.notes.add(f"only pairs with {kind} {' and '.join(map(str, names))}")
    return asked


def _group_column(dataset: Dataset, name: Hashable) -> Any:
    reader = dataset.reader
    return reader.categories(name) if reader.kind(name) is None else reader.column(name)


def prepare_pair(a: Any, b: Any, measure: Measure) -> Prepared:
    """Two records, documents or tables of points."""
    items, notes = [a, b], Notes()
    if isinstance(measure, SetMeasure):
        datasets = _read(items, measure, "ab")
        datasets = [
            one if is_table(item) else None for one, item in zip(datasets, items, strict=True)
        ]
        found = groups.as_points([one for one in datasets if one is not None], measure, notes)
        sets: list[PointSet] = list(map(groups.whole_set, found.datasets, found.tables))
        return _assembled(found.measure, items, datasets, found.datasets, sets, notes)
    sides = _as_collections(a, b, measure)
    if isinstance(measure, Unnamed) and "reference" not in measure.options:
        is_text = any(isinstance(side, TextDataset) for side in sides)
        measure = measure if is_text else _for_a_bare_pair(sides, measure)
    return prepare(sides, measure, Purpose.NEIGHBORS, Asked())


def _as_collections(a: Any, b: Any, measure: Measure) -> list[Any]:
    """Two records are read as one table, unless a reference has the recipe for them."""
    if isinstance(measure, StringMeasure):
        return [one if is_table(one) and not isinstance(one, str) else [one] for one in (a, b)]
    rows = [one if is_table(one) else as_record(one, title) for one, title in ((a, "a"), (b, "b"))]
    reference = measure.options.get("reference")
    if isinstance(reference, Dataset):
        unread = [one if is_table(one) else Unread(one) for one in rows]
        return [read_query(one, title, reference) for one, title in zip(unread, "ab", strict=True)]
    if any(map(is_table, rows)):
        sides = [one if is_table(one) else Unread(one) for one in rows]
        searched = read_one(sides[1], "b")
        return [read_query(sides[0], "a", searched), searched]
    both = read_one(Unread(replace(joined_columns(align(rows)), title="a and b")), "a and b")
    both.reader.read_ahead(both.features)
    return [both.take(slice(0, 1)), both.take(slice(1, 2))]


def _for_a_bare_pair(sides: list[Any], measure: Measure) -> Measure:
    """Two records are too few to learn scales from."""
    if sides[-1].place(expected=False) is not None or "scales" in measure.options:
        return measure
    kinds = set(map(sides[-1].reader.kind, sides[-1].features))
    if kinds == {Kind.NUMBER}:
        return defaults.named_or(measure, defaults.VECTORS)
    return defaults.named_or(measure, "smc") if kinds <= {Kind.TEXT, Kind.BOOLEAN} else measure
