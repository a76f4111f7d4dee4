"""`hf.read`: the reader, for anything that a verb takes, an index included."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from howfar.errors import HowfarError
from howfar.index.loading import opened
from howfar.index.store import Index
from howfar.items.records import Records
from howfar.items.strings import Strings
from howfar.reader.dataset import Dataset, restored_dataset
from howfar.reader.opening import read_together
from howfar.reader.options import ReadOptions
from howfar.reader.recipe import Recipe
from howfar.reader.sources import records_sheet
from howfar.reader.texts import as_dataset as texts_as_dataset
from howfar.text.documents import Documents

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
    """As `read_together`, where a source may also be an index."""
    indexes = list(map(opened, sources))
    readable = [as_dataset(one) if isinstance(one, Index) else one for one in indexes]
    return read_together(readable, options, ("the table", "the other table")[: len(sources)], **how)


def as_dataset(index: Index) -> Dataset:
    """The items that are left in an index, with its measure."""
    contents = index.snapshot.contents
    items, title = contents.source, str(index.file or "the index")
    if isinstance(items, Dataset):
        dataset = items.changed()
    elif isinstance(items, Records) and not items.is_sparse:
        sheet = replace(records_sheet(items), title=title, positions=contents.positions)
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
    dataset.measure, dataset.file = index.measure, index.file
    return dataset
