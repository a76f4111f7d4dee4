"""`hf.read`: the reader, for anything that a verb takes, an index included."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option
from howfar.data.base import is_dataset, is_frame
from howfar.data.records import Records
from howfar.data.runs import Strings
from howfar.io.dataset import Dataset, TableDataset, TextDataset, restored_dataset
from howfar.io.formats.registry import are_texts
from howfar.io.opening import read_one, read_query, read_together, records_sheet, typed_places
from howfar.io.options import ReadOptions, Recipe, as_tuple
from howfar.io.texts import as_dataset as texts_as_dataset
from howfar.prepare import defaults
from howfar.prepare.plan import Offer, Storage, load_if_index, offer_of, resolve
from howfar.text.documents import Documents, template_paths
from howfar.text.listing import Origin

Listed = Hashable | Iterable[Hashable] | None


def read(
    source: Any,
    *,
    id: Hashable | None = None,
    columns: Listed = None,
    exclude: Listed = None,
    show: Listed = None,
    where: str | Iterable[str] | None = None,
    nominal: Listed = None,
    numeric: Listed = None,
    cased: Listed = None,
    ordinal: Mapping[Hashable, Sequence[Any]] | str | Iterable[str] | None = None,
    by: Hashable | None = None,
    weight: Hashable | None = None,
    normalize: str | None = None,
    normalize_each: str | None = None,
    text: Listed = None,
    ngram: int | None = None,
    token: Literal["word", "char", "code"] | None = None,
    stem: str | None = None,
    weighting: Literal["count", "binary", "unit", "tfidf"] | None = None,
    language: str | None = None,
    ignore: Any = None,
    by_folder: bool | None = None,
    model: str | PathLike[str] | None = None,
    na: Listed = None,
    not_na: Listed = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    latest_year: int | None = None,
    point_order: Literal["latlon", "lonlat"] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: str | int | Iterable[int] | None = None,
    all_lines: bool | None = None,
    separator: str | None = None,
    count_from: Literal[0, 1] | None = None,
) -> Dataset:
    """A file, a folder or a frame as a `Dataset`, read as the command reads it.

    Every verb does this to a path or a frame, so it is needed only for its options, or to see what
    was decided. Where columns are listed, a pattern such as "Q*" will do.

    Args:
        source: A path; a pandas, Polars or Arrow table; a list of dicts; or an `Index`.
        id: The column of labels. By default, one that is named like an id, or a first column of
            unique text.
        columns: Only these columns are compared.
        exclude: These are not.
        show: These go beside each label in a result, and are not compared.
        where: Conditions that a row must meet, such as "beds>=100".
        nominal: These columns are categories, whatever they hold.
        numeric: These are numbers, even if they look like codes, as 007 does.
        cased: In these, capitals tell categories apart.
        ordinal: For each ordered column, its values from low to high.
        by: The rows with one value in this column are a point set.
        weight: The column with each point's weight.
        normalize: A method of `hf.normalize`, fitted on the side searched.
        normalize_each: The same, fitted on each point set alone.
        text: Each row is a document, made of these columns.
        ngram, token, stem, weighting, language, ignore, model: As for `Documents`. Those that are
            not given are left to each job.
        by_folder: Whether all the files in each subfolder are one document.
        na: More spellings of a missing cell.
        not_na: Spellings that are values after all, as NA is for Namibia.
        decimal: The decimal mark.
        dates: The order of day, month and year.
        latest_year: The last year that two digits may stand for.
        point_order: Which coordinate comes first where one cell has both.
        header: Whether the first row names the columns.
        encoding: Of a text file.
        sheet: Of a workbook, by name or number.
        skip: Lines to leave out, counted from 1, as in "1,3-5".
        all_lines: Whether to take no line for a title, a note or a total.
        separator: Between cells: a character, "tab" or "space".
        count_from: The number of the first row, where rows have no labels.

    >>> cheap = hf.read("examples/customers.csv", where="monthly_fee<20", exclude="left")
    >>> cheap.roles["plan"], cheap.roles["left"]
    ('category', 'carried')
    """
    keywords = dict(locals())
    return read_sides([keywords.pop("source")], [ReadOptions.of(**keywords)])[0]


def read_sides(sources: Sequence[Any], options: Sequence[ReadOptions], **how: Any) -> list[Dataset]:
    """A dataset for each source, as from `read_together`. A source may also be an index."""
    offers = [offer_of(load_if_index(source)) for source in sources]
    offers = [offer.whole or offer if options[0].all_files else offer for offer in offers]
    origins = [
        Origin.of(
            source,
            replace(side, ignore=None, skip=side.skip and as_tuple(side.skip)).given(),
            template_paths(side.ignore),
        )
        for source, side in zip(sources, options, strict=True)
    ]
    readable = [offer.source if offer.size is None else stored_dataset(offer) for offer in offers]
    datasets = read_together(
        readable, options, ("the table", "the other table")[: len(sources)], **how
    )
    for dataset, origin in zip(datasets, origins, strict=True):
        dataset.origins = origin
    return datasets


def read_addition(path: Path, options: ReadOptions, index: Storage) -> Dataset:
    """A file or a folder that is to be added to an index. The options hold for it alone."""
    stored = (index.offer().whole or index.offer()).source
    options = replace(options, all_files=stored.options.all_files if is_dataset(stored) else None)
    return read_sides([path, index], [options, ReadOptions()])[0]


def with_all_files(source: Any) -> Any:
    """A folder, or what was read of one, with both its prose and its programs."""
    if isinstance(source, str | PathLike) and are_texts(source):
        return read_sides([source], [ReadOptions(all_files=True)])[0]
    if not (isinstance(source, TextDataset) and source.origins and source.texts.token == "code"):
        return source
    path, options = source.origins[0].path, source.origins[0].options
    if options is None or {"token", "language", "by_folder", "all_files"} & options.keys():
        return source
    again = ReadOptions(**options, ignore=source.options.ignore, all_files=True)
    return source.cache.once("all files", lambda: read_sides([path], [again])[0])


def datasets_of(offers: Sequence[Offer], titles: str) -> list[Any]:
    """A dataset for each source. The last is read first, and settles how the other is read."""
    datasets: list[Dataset] = []
    for offer, title in reversed(list(zip(offers, titles, strict=False))):
        source = offer.source
        if offer.size is not None:
            dataset = stored_dataset(offer)
        elif _are_plain_texts(source):
            documents = source if isinstance(source, Documents) else Documents(source)
            dataset = texts_as_dataset(documents, title, {})
        elif datasets and isinstance(datasets[0], TableDataset) and not is_dataset(source):
            dataset = read_query(source, title, datasets[0])
        else:
            dataset = read_one(source, title)
        datasets.insert(0, dataset)
    return datasets


def _are_plain_texts(side: Any) -> bool:
    if isinstance(side, Documents) or (is_frame(side) and not hasattr(side, "columns")):
        return True
    items = side.values() if isinstance(side, Mapping) else side
    is_listed = isinstance(side, list | tuple | Mapping | np.ndarray)
    return is_listed and any(isinstance(item, str) for item in items)


def stored_dataset(offer: Offer) -> Dataset:
    """The items that are left in an index, with its measure."""
    items, title = offer.source, str(next(iter(offer.files), "the index"))
    if isinstance(items, Dataset):
        dataset = items.changed()
    elif isinstance(items, Records) and not items.is_sparse:
        sheet = replace(records_sheet(items), title=title, positions=offer.positions)
        dataset = restored_dataset(sheet, Recipe(ReadOptions(), None, tuple(sheet.columns)))
    elif isinstance(items, Documents | Strings):
        texts = items if isinstance(items, Documents) else Documents(items.strings.tolist())
        dataset = texts_as_dataset(
            texts.labelled(items.labels), title, texts.options if texts is items else {}
        )
    else:
        raise HowfarError(
            f"{title} holds sets, point sets or sparse rows, which only the library can search"
        )
    dataset.measure, dataset.files = offer.measure, offer.files
    return dataset


def queries_for(
    x: Any, y: Any, measure: MeasureLike, at: Any, rows: Any
) -> tuple[Any, Any, MeasureLike, Indices | None]:
    """The queries, the side searched and the measure; and where in that side each query is."""
    option = Option("rows" if at is None else "at")
    if y is not None or (at is not None and rows is not None):
        raise HowfarError(f"{option} gives the queries for one table; give no other query")
    searched = load_if_index(x)
    if at is not None:
        chosen = defaults.with_default(resolve(measure, searched), defaults.PLACES)
        if not chosen.on_earth:
            raise HowfarError(f"{option} is a place, which {chosen.name} does not compare")
        return typed_places(at), searched, chosen, None
    (dataset,) = datasets_of([offer_of(searched)], "x")
    known = {str(label) for label in (() if dataset.labels is None else dataset.labels)}
    labels = [
        label.strip() if isinstance(label, str) else label
        for entry in as_tuple(rows)
        for label in (
            entry.split(",") if isinstance(entry, str) and entry not in known else [entry]
        )
    ]
    positions = np.array([dataset.position_of(label) for label in dict.fromkeys(labels)])
    searched = searched if isinstance(searched, Storage) else dataset
    return dataset.take(positions), searched, measure, positions
