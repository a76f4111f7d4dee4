"""The columns that two tables have in common for linking, with each cell in one spelling."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl
from scipy import sparse

from howfar.catalogue import registry
from howfar.core.arrays import Flags, Floats, Indices, inverse_frequencies
from howfar.core.messages import HowfarError, Notes, Option, listing
from howfar.data.columns import Kind
from howfar.io.dataset import Dataset, GroupedDataset, TextDataset
from howfar.io.infer.columns import ColumnReader, as_text
from howfar.io.infer.spellings import text_columns
from howfar.io.names import is_named_like_id, name_words
from howfar.io.sheet import folded
from howfar.prepare import describing
from howfar.prepare.datasets import rule_columns, with_columns_read
from howfar.prepare.plan import Draft, Pairing
from howfar.prepare.reading import datasets_of
from howfar.results.found import connected
from howfar.text.documents import Documents
from howfar.text.letters import without_accents

COSINE = registry.measure("cosine")
_UNKNOWN = ("unknown", "none", "nil", "missing", "not known", "not available", "not applicable")
_LIKE_A_CODE = r"^[^\s@]*\d[^\s@]*$"
_LEAST_PROFILE_LIKENESS = 0.25  # columns whose contents are less alike say different things
_SAMPLED_ROWS, _MOST_FIELDS = 2000, 200  # for speed and memory
# A heading is the only sign of twins, and of firms in one building. Other words may go with it.
_IDENTIFYING = re.compile(
    r"\b((full|first|given|fore|f|vor|legal|trading|company|business|firm|person|contact|customer"
    r"|client|member|donor|patient|student|employee|vendor|supplier) ?(names?|nm)|pr[eé]nom"
    r"|d ?o ?b|birth ?(day|date|dt|year)|date of birth|geburtsdatum|sex|gender)\b"
    r"|^(name|first|given|nombre|company|firm|business|organi[sz]ation|born|birth)$"
)
_ROWS_FOR_EACH_ID = 4  # an id with more rows, such as a shop's, tells no relatives apart
_BEYOND_CHANCE = 3  # two counters of rows share as many ids as their range explains, not thrice
_FEWEST_SHARED = 10  # ids. Fewer may agree elsewhere by luck
TEXT = "text"
"""The name of the one field of texts that came with no table."""

Columns = dict[Hashable, pl.Series]
_Group = tuple[tuple[Hashable, ...], ...]
"""For each table, the columns that make up one field."""


def trigrams(values: pl.Series) -> sparse.csr_array:
    """The runs of three characters that each value has, with those at the edges of its words."""
    padded = "_" + values.str.replace_all(" ", "_", literal=True) + "_"
    counts = Documents(padded.to_list(), ngram=3, token="char").terms.counts[1]
    return counts.astype(np.float32).sign()


def words(values: pl.Series) -> tuple[sparse.csr_array, Flags]:
    """The words that each value has, and which of all the words have a digit."""
    vocabulary, counts = Documents(values.to_list()).terms.counts
    has_digit = pl.Series(vocabulary.words, dtype=pl.String).str.contains(r"\d").to_numpy()
    return counts.astype(np.float32).sign(), has_digit


def by_rarity(terms: sparse.csr_array, copies: Indices | None = None) -> sparse.csr_array:
    """The terms weighted so that rare ones count more. Each row stands for `copies` records."""
    copies = np.ones(terms.shape[0], np.int64) if copies is None else copies
    holders = np.bincount(terms.indices, copies.repeat(np.diff(terms.indptr)), terms.shape[1])
    weights = inverse_frequencies(holders, copies.sum()).astype(np.float32)
    parts = np.sqrt(terms.data) * weights[terms.indices], terms.indices, terms.indptr
    return sparse.csr_array(parts, shape=terms.shape)


class Cosines:
    """The cosines of listed pairs of sparse rows. An empty row has 0 with any other."""

    def __init__(self, rows: sparse.csr_array) -> None:
        records = COSINE.collect(rows, "the terms")
        self._scorer = COSINE.bind(records, None, None, False).distances() if rows.nnz else None

    def __call__(self, first: Indices, second: Indices) -> Floats:
        if self._scorer is None:
            return np.zeros(len(first), np.float32)
        return np.nan_to_num(1 - self._scorer.paired(first, second))


def profile_likeness(left: Sequence[pl.Series], right: Sequence[pl.Series]) -> Floats:
    """How alike each left column is to each right one, by the trigrams and words of its cells."""
    columns = [column.drop_nulls() for column in (*left, *right)]
    owners = np.arange(len(columns)).repeat(list(map(len, columns)))
    shape = len(columns), len(owners)
    cells = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), shape=shape)
    values = pl.concat(columns)
    first, second = np.divmod(np.arange(len(left) * len(right)), len(right))
    alike = [
        Cosines(sparse.csr_array(cells @ terms).sqrt())(first, second + len(left))
        for terms in (trigrams(values), words(values)[0])
    ]
    return np.mean(alike, axis=0).reshape(len(left), len(right))


@dataclass(frozen=True)
class Field(Pairing):
    """One thing that records say, such as a surname. The rows of both tables lie end to end."""

    values: pl.Series
    """Its distinct values."""
    codes: Indices
    """Each row's position in `values`, or -1 where it is unknown."""
    numbers: Floats | None
    """The values as numbers, if that is what they are."""
    identifies: bool
    """Whether it tells relatives apart, as a first name, a birthday or a tax number does."""

    @property
    def name(self) -> str:
        names = (" + ".join(map(str, columns)) for columns in self.columns)
        return " / ".join({folded(name): name for name in names}.values())


def settle_linking(draft: Draft) -> None:
    """Read each side as a table, and pair the columns that say the same thing."""
    draft.sides = draft.datasets = datasets_of(draft.offers, "ab")
    for table in draft.datasets:
        if isinstance(table, GroupedDataset) or not len(table):
            raise HowfarError(f"{table.title} has no single rows to link")
    draft.pairing = _fields_of(draft.datasets, draft.notes)
    draft.constraints = with_columns_read(draft, rule_columns(draft.constraints, draft.datasets))
    describing.of_labels(draft.datasets, draft.notes)


def _fields_of(tables: Sequence[Dataset], notes: Notes) -> list[Field]:
    """The fields of one table, or those that two have in common."""
    sides = list(map(_columns_of, tables))
    _add_shared_ids(tables, sides, notes)
    for table, columns in zip(tables, sides, strict=True):
        if not columns:
            raise HowfarError(
                f"{table.title} has no column to link by; name some in {Option('columns')}"
            )
    groups = [((name,),) for name in sides[0]] if len(sides) == 1 else _paired(tables, *sides)
    if not groups:
        raise HowfarError(
            f"no column of {tables[0].title} has the name or the contents of one in "
            f"{tables[1].title}; give the same names to those that belong together"
        )
    if len(groups) > _MOST_FIELDS:
        raise HowfarError(
            f"linking takes at most {_MOST_FIELDS} columns, and there are {len(groups):,}; name "
            f"those that tell one thing from another in {Option('columns')}"
        )
    fields = [_field(tables, sides, group) for group in groups]
    notes.add(f"linked by {listing([field.name for field in fields], 20)}")
    for at, (table, columns) in enumerate(zip(tables, sides, strict=True)):
        used = {name for group in groups for name in group[at]}
        if unused := [name for name in columns if name not in used]:
            notes.add(f"only {table.title} has {listing(unused)}")
    return fields


def _field(tables: Sequence[Dataset], sides: list[Columns], group: _Group) -> Field:
    by_table = [
        pl.select(pl.concat_str([side[name] for name in names], separator=" ", ignore_nulls=True))
        for side, names in zip(sides, group, strict=True)
    ]
    cells = pl.concat([frame.to_series() for frame in by_table]).replace("", None)
    values = cells.drop_nulls().unique(maintain_order=True)
    codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    are_numbers = all(
        len(names) == 1 and _is_number(table, names[0])
        for table, names in zip(tables, group, strict=True)
    )
    names = [name for side in group for name in side]
    is_id = any(map(is_named_like_id, names))
    numbers = values.cast(pl.Float64).to_numpy() if are_numbers and not is_id else None
    identifies = any(_IDENTIFYING.search(" ".join(name_words(name))) for name in names)
    identifies |= is_id and len(codes) < _ROWS_FOR_EACH_ID * len(values)
    return Field(group, values, codes, numbers, identifies)


def _is_number(table: Dataset, name: Hashable) -> bool:
    return name in table.sheet.columns and table.reader.kind(name) is Kind.NUMBER


def _columns_of(table: Dataset) -> Columns:
    """Each column that says something of its rows, with null for an unknown cell."""
    reader, names = table.reader, table.sheet.found(table.options.text)
    if isinstance(table, TextDataset) and not names:
        return {TEXT: _in_one_spelling(pl.Series(table.texts.texts, dtype=pl.String), reader)}
    if not names:
        shown = [] if table.options.columns else table.sheet.found(table.options.show)
        barred = {*table.options.exclude, *([table.label] if table.label_is_id else [])}
        shown = [name for name in shown if not (name in barred or is_named_like_id(name))]
        used = {*table.features, *shown, *([table.label] if _is_labelled_by_names(table) else [])}
        names = [name for name in table.sheet.columns if name in used]
    reader.read_ahead(names)
    return {name: _cells(reader, name) for name in names}


def _add_shared_ids(tables: Sequence[Dataset], sides: list[Columns], notes: Notes) -> None:
    """Add the columns of ids that draw on one set of values. Two counters of rows do not."""
    offered = []
    for table, columns in zip(tables, sides, strict=True):
        options = table.options
        is_open = not (options.columns or isinstance(table, TextDataset))
        barred = {*columns, *table.sheet.found([options.id, *options.exclude])}
        spare = [name for name in table.sheet.columns if is_open and name not in barred]
        offered.append({folded(name): name for name in spare})
    for key in [key for key in offered[0] if key in offered[-1]]:
        ids = [_cells(table.reader, own[key]) for table, own in zip(tables, offered, strict=True)]
        if _are_one_set(ids, sides):
            for columns, own, cells in zip(sides, offered, ids, strict=True):
                columns[own.pop(key)] = cells
    for table, own in zip(tables, offered, strict=True):
        if unused := [name for name in own.values() if name != table.label]:
            notes.add(f"the ids in {listing(unused)} of {table.title} say nothing of links")


def _are_one_set(ids: list[pl.Series], sides: list[Columns]) -> bool:
    """Whether more ids recur than their range explains, or rows with one id mostly agree."""
    rows = [cells.to_frame("id").with_row_index().drop_nulls() for cells in ids]
    shared = rows[0].join(rows[-1].unique("id", keep="first"), on="id")
    if len(ids) == 1:
        shared = shared.filter(pl.col("index") != pl.col("index_right"))
    if shared.is_empty():
        return False
    distinct = pl.concat(ids).drop_nulls().unique()
    counters = distinct.str.extract(r"^\D*(\d+)$").cast(pl.Float64).to_numpy()
    room = np.ptp(counters) + 1 if np.isfinite(counters).all() else np.inf
    if len(shared) > _BEYOND_CHANCE * len(rows[0]) * len(rows[-1]) / room:
        return True
    agreeing = [
        (cells.gather(shared["index"]) == sides[-1][name].gather(shared["index_right"])).mean()
        for name, cells in sides[0].items()
        if name in sides[-1] and cells.n_unique() ** 2 > len(cells)
    ]
    return len(shared) >= _FEWEST_SHARED and any(
        cast(float, share or 0) > 0.5 for share in agreeing
    )


def _is_labelled_by_names(table: Dataset) -> bool:
    """Whether the labels, from a first column of unique text, are names, and so evidence too."""
    label, options = table.label, table.options
    if label is None or options.columns or is_named_like_id(label) or label in table.sheet.index:
        return False
    if label in table.sheet.found([options.id, *options.exclude]):
        return False
    are_codes = table.reader.typed(label).head(_SAMPLED_ROWS).str.contains(_LIKE_A_CODE)
    return bool(2 * are_codes.sum() < len(are_codes))


def _cells(reader: ColumnReader, name: Hashable) -> pl.Series:
    kind = reader.kind(name)
    if kind is Kind.NUMBER:
        return as_text(reader.column(name)).str.replace(r"\.0$", "").replace("", None)
    if kind is Kind.DATE:
        return _in_one_spelling(as_text(reader.column(name)), reader)
    return _in_one_spelling(reader.typed(name) if kind else _mostly_dates(reader, name), reader)


def _mostly_dates(reader: ColumnReader, name: Hashable) -> pl.Series:
    """The cells of a column with slips of typing: dates are read, and others stay as typed."""
    typed, options = reader.typed(name), reader.options
    (text,) = text_columns([typed], reader.marks)
    if not text.is_mostly(text.spellings.is_like_date):
        return typed
    orders = [options.dates] if options.dates else ["dmy", "mdy"]
    readings = [text.spellings.dates(order, options.latest_year) for order in orders]
    best = max(readings, key=lambda dates: text.count(dates.fits))
    dates = as_text(text.read_as(name, best))
    return dates.zip_with(dates != "", typed)


def _in_one_spelling(cells: pl.Series, reader: ColumnReader) -> pl.Series:
    """The cells without marks: PS-LX350 is pslx350, and marks outside a word part words."""
    marks = pl.Series([*reader.marks, *_UNKNOWN], dtype=pl.String)
    kept = pl.Series(reader.options.not_na, dtype=pl.String)
    # In one call, since compiling the patterns takes longer than a short column does.
    texts = without_accents(pl.concat([cells, marks, kept])).str.replace_all("['\u2019./-]", "")
    texts = texts.str.replace_all(r"[^\p{L}\p{M}\p{N}]+", " ").str.strip_chars()
    texts = texts.str.replace_all(r"(?-u:\b([0-9]+)([a-z]+)\b)", "$1 $2")  # 8GB is 8 GB
    unknown = set(texts.slice(len(cells), len(marks))) - set(texts.tail(len(kept))) | {""}
    plain = texts.head(len(cells))
    return plain.scatter(plain.is_in(list(unknown)).arg_true(), None)


def _paired(tables: Sequence[Dataset], left: Columns, right: Columns) -> list[_Group]:
    """Pair columns by name, and the rest by what they hold: a full name with its parts."""
    by_name = {folded(name): name for name in right}
    named = {name: by_name[folded(name)] for name in left if folded(name) in by_name}
    groups: list[_Group] = [((a,), (b,)) for a, b in named.items()]
    lefts = [name for name in left if name not in named]
    rights = [name for name in right if name not in named.values()]
    if not (lefts and rights):
        return groups
    are_listed = all(table.options.given("columns", "text") for table in tables)
    if len(left) == len(right) and (are_listed or len(left) == 1):
        return groups + [((a,), (b,)) for a, b in zip(lefts, rights, strict=True)]
    if not groups and (are_listed or TEXT in (*left, *right)):
        return [(tuple(lefts), tuple(rights))]
    samples = [
        [side[name].gather_every(1 + len(side[name]) // _SAMPLED_ROWS) for name in names]
        for side, names in ((left, lefts), (right, rights))
    ]
    alike = profile_likeness(*samples)
    is_best = (alike == alike.max(axis=0)) | (alike == alike.max(axis=1, keepdims=True))
    # Any two columns of names are somewhat alike, so a further part must come near the best.
    best = np.maximum(alike.max(axis=0), alike.max(axis=1, keepdims=True))
    rows, columns = np.nonzero(is_best & (alike >= np.maximum(_LEAST_PROFILE_LIKENESS, best / 2)))
    for members in connected(rows, columns + len(lefts)):
        left_names = tuple(lefts[at] for at in members if at < len(lefts))
        right_names = tuple(rights[at - len(lefts)] for at in members[len(left_names) :])
        groups.append((left_names, right_names))
    return groups
