"""The notes that say what is compared, and how. They decide nothing."""

from collections.abc import Hashable, Sequence

import numpy as np

from howfar.catalogue.codes import Rarities
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.core.messages import Notes, Option, counted, listing
from howfar.data.columns import Kind
from howfar.data.records import Records, Table
from howfar.io.dataset import Dataset, GroupedDataset
from howfar.io.infer.columns import note_unknown_codes
from howfar.io.infer.roles import reserved_columns
from howfar.io.names import may_be_id
from howfar.text.documents import TOKEN_UNITS, Documents

_BLANK_MARKS = ("-", "--", "?", "\N{EN DASH}", "\N{EM DASH}")
_RULING_SHARE, _FEWEST_TO_TELL, _SAMPLED_ROWS = 0.99, 10, 2000


def of_rows(
    datasets: Sequence[Dataset],
    tables: Sequence[Records],
    measure: Measure,
    is_chosen: bool,
    notes: Notes,
) -> None:
    searched, table = datasets[-1], tables[-1]
    if measure.on_earth:
        columns = "; ".join(dict.fromkeys(listing(dataset.features) for dataset in datasets))
        what = f"{measure.name} in {measure.unit}, from {columns}"
    else:
        what = f"{measure.name} on {searched.cache.once('kinds', lambda: _kinds(searched))}"
    notes.add(what if is_chosen else f"{what}; {Option('measure')} picks another")
    for dataset in datasets:
        note_unknown_codes(dataset.reader, dataset.features, notes)
    distinct = {id(table): table for table in tables if isinstance(table, Table)}.values()
    gaps = sum(int(column.missing.sum()) for table in distinct for column in table.columns)
    if gaps and not measure.on_earth and measure.options.get("missing") != "error":
        cells = counted(gaps, "missing cell")
        notes.add(f"counting a usual gap for {cells}" if measure.by_terms else f"skipping {cells}")
    if not measure.on_earth:
        notes.add_all(searched.cache.once("hints", lambda: _hints(table)))
    options = searched.options
    has_one_scale = options.normalize or options.normalize_each or "weights" in measure.options
    if isinstance(measure, RowMeasure) and measure.needs_one_scale and not has_one_scale:
        notes.add_all(searched.cache.once("scales", lambda: _on_scales(table)))
    if isinstance(measure, RowMeasure) and measure.encoder is Rarities:
        notes.add("for copied exams, howfar exam is far more reliable, and says how sure it is")


def of_the_rest(datasets: Sequence[Dataset], set_aside: Sequence[Hashable], notes: Notes) -> None:
    """Name the columns that no option has a part for, and that no other note has named."""
    for dataset in datasets:
        options = dataset.options
        if options.columns:
            continue
        named = [*options.exclude, *options.show, *reserved_columns(dataset.reader), *set_aside]
        used = {*dataset.features, dataset.label, *dataset.sheet.found(named), *notes.columns}
        if rest := [name for name in dataset.sheet.columns if name not in used]:
            notes.omit(f"not compared: {listing(rest)}; {Option('columns')} chooses what is")


def _kinds(dataset: Dataset) -> str:
    by_kind: dict[str, list[Hashable]] = {}
    for name in dataset.features:
        kind = dataset.reader.kind(name) or Kind.TEXT
        by_kind.setdefault(kind.value, []).append(name)
    kinds = "; ".join(f"{kind}: {listing(names, 5)}" for kind, names in by_kind.items())
    return f"{counted(len(dataset.features), 'column')} ({kinds})"


def _hints(table: Records) -> list[str]:
    hints, columns = [], table.columns if isinstance(table, Table) else ()
    # In a short table, any text may happen not to repeat.
    is_long = len(table) >= _FEWEST_TO_TELL
    telling = [column for column in columns if is_long or column.kind is not Kind.TEXT]
    if naming := list(filter(may_be_id, telling)):
        has_text = any(column.kind is Kind.TEXT for column in naming)
        by_wording = f", or {Option('text')} to compare it by its wording" if has_text else ""
        hints.append(
            f"{listing([repr(column.name) for column in naming], 3)} may only name the rows, yet "
            f"is compared; see {Option('id')} and {Option('exclude')}{by_wording}"
        )
    for mark in _BLANK_MARKS:
        if any(mark in column.categories for column in columns):
            hints.append(
                f"{mark!r} is compared as a value; if it means no answer, give {Option('na', mark)}"
            )
    return hints


def _on_scales(table: Records) -> list[str]:
    if table.shape[1] < 2 or len(table) < _FEWEST_TO_TELL or not table.is_numeric:
        return []
    rows = np.arange(0, len(table), 1 + len(table) // _SAMPLED_ROWS)
    with np.errstate(all="ignore"):
        variances = np.ma.masked_invalid(table.numbers(rows)).var(axis=0).filled(0)
    if not variances.max() > _RULING_SHARE * variances.sum():
        return []
    return [
        f"{table.column_name(int(variances.argmax()))!r} has far larger numbers than the other "
        f"columns, and all but decides the result; {Option('normalize', 'standard')} evens them out"
    ]


def of_labels(datasets: Sequence[Dataset], notes: Notes) -> None:
    labelled = [
        dataset
        for dataset in datasets
        if dataset.label is not None
        and not isinstance(dataset, GroupedDataset)
        and len(dataset.sheet.columns) > 1
    ]
    if labelled:
        labels = (
            "row numbers" if side not in labelled else f"column {side.label!r}" for side in datasets
        )
        notes.add(f"labels are {' and '.join(dict.fromkeys(labels))}")
    for dataset in labelled:
        if repeated := dataset.cache.once("repeated labels", dataset.repeated_labels):
            notes.add(
                f"{counted(len(repeated), 'label')} in column {dataset.label!r} of {dataset.title} "
                f"stand for several rows ({listing(repeated, 2)}); {Option('show')} tells them "
                "apart"
            )


def of_documents(sides: Sequence[Documents], measure: Measure, notes: Notes) -> None:
    model, unit = sides[-1], TOKEN_UNITS[sides[-1].token]
    details = [f"{unit}s" if model.ngram == 1 else f"shingles of {model.ngram} {unit}s"]
    if model.token == "code":
        languages = {file.language for side in sides for files in side.stretches for file in files}
        names = listing(sorted(map(str, languages)))
        details[0] += f" of {names} code, without names, comments and layout"
    if model.stem:
        details.append(f"stemmed as {model.stem}")
    if measure.family != "records":
        details.append(f"weighted by {model.weighting}")
    if model.templates is not None:
        details.append(f"less {counted(len(model.templates), 'template')}")
    if model.model is not None:
        details = [f"their meaning under {model.model}"]
    sizes = " and ".join(counted(len(side), "document") for side in sides)
    notes.add(f"{measure.name} on {', '.join(details)}, in {sizes}")
