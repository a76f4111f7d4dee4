"""What a user may say about how a source is read, and the record of what was decided."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from howfar.core.messages import HowfarError, Option, one_of, suggestion
from howfar.data.columns import Kind

Names = tuple[Hashable, ...]

COLUMN_LISTS = ("columns", "exclude", "show", "nominal", "numeric", "cased", "text")
TERM_OPTIONS = ("ngram", "token", "stem", "weighting", "language", "ignore", "model")
OUTLINES = "geometry.wkt"
"""The column in which a map's lines and areas are kept."""
UNKNOWN_CODES = (-99, -999, -9999, -99_999, -999_999, -666_666_666, -888_888_888, -999_999_999)
_TEXT_LISTS = ("na", "not_na", "where")
_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "point_order": ("latlon", "lonlat"),
    "count_from": (0, 1),
}


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `hf.read`. One that is not given is None, or empty."""

    # Where the table is in its file.
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: Any = None
    all_lines: bool | None = None
    separator: str | None = None
    # How its cells are spelled.
    na: tuple[str, ...] = ()
    not_na: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    latest_year: int | None = None
    point_order: str | None = None
    # What each column is for.
    id: Hashable | None = None
    columns: Names = ()
    exclude: Names = ()
    show: Names = ()
    nominal: Names = ()
    numeric: Names = ()
    cased: Names = ()
    ordinal: Mapping[Hashable, Sequence[Any]] = field(default_factory=dict)
    by: Hashable | None = None
    weight: Hashable | None = None
    # Which rows count, and on what scale.
    where: tuple[str, ...] = ()
    count_from: int | None = None
    normalize: str | None = None
    normalize_each: str | None = None
    # How texts become terms or vectors.
    text: Names = ()
    ngram: int | None = None
    token: str | None = None
    stem: str | None = None
    weighting: str | None = None
    language: str | None = None
    ignore: Any = None
    by_folder: bool | None = None
    all_files: bool | None = None
    """Whether a folder's prose and programs are all read, as for a search."""
    model: Any = None

    @classmethod
    def of(cls, **keywords: Any) -> "ReadOptions":
        """The checked options. A single name stands for a list of one, and None for no option."""
        values = {name: value for name, value in keywords.items() if value is not None}
        for name, value in values.items():
            if name not in NAMES:
                raise HowfarError(f"there is no option {name!r}; {suggestion(name, NAMES)}")
            if name in _CHOICES:
                one_of(name, value, *_CHOICES[name])
            elif name in COLUMN_LISTS:
                values[name] = as_tuple(value)
            elif name in _TEXT_LISTS:
                values[name] = tuple(map(str, as_tuple(value)))
            elif name == "ordinal":
                values[name] = _orders(value)
        return cls(**values)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named options that were given. With no names, all that were."""
        values = {name: getattr(self, name) for name in names or NAMES}
        return {name: value for name, value in values.items() if _is_given(value)}

    def filled_from(self, other: "ReadOptions", names: Sequence[str]) -> "ReadOptions":
        """These options, with those of `other` where the named ones were not given."""
        taken = other.given(*names) | self.given(*names)
        return replace(self, **taken) if taken else self


NAMES = tuple(option.name for option in fields(ReadOptions))


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, tuple | dict) and not value)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _orders(ordinal: Any) -> dict[Hashable, list[Any]]:
    """Each column's values from low to high, from a dict or from texts such as size=S,M,L."""
    if isinstance(ordinal, Mapping):
        orders = {name: list(as_tuple(values)) for name, values in ordinal.items()}
    else:
        split = (str(text).partition("=") for text in as_tuple(ordinal))
        orders = {
            name.strip(): [value.strip() for value in values.split(",")]
            for name, _, values in split
        }
    for name, values in orders.items():
        if len(set(values)) < max(2, len(values)):
            raise HowfarError(
                f"{Option('ordinal')} takes a column and two or more different values, as in "
                f"'size=S,M,L', but {name!r} has {values}"
            )
    return orders


@dataclass(frozen=True)
class ColumnFormat:
    """What a column turned out to hold. It settles what a few new cells would leave in doubt."""

    kind: Kind
    decimal: str | None = None
    dates: str | None = None
    """The order of day, month and year; or "ms", if a time of two numbers has minutes first."""
    order: Sequence[Any] = ()
    """Of ordered categories, from low to high."""
    floor: float | None = field(default=None, compare=False)
    """For a query: the least number of the side searched, or 0 if that is less. It is not saved."""


@dataclass(frozen=True)
class Recipe:
    """How a source was read. An Index keeps it, and reads its queries and additions by it."""

    options: ReadOptions
    """As they were given, with the columns spelled as the source spells them."""
    label: Hashable | None = None
    features: Names = ()
    """The columns that are compared."""
    formats: Mapping[Hashable, ColumnFormat] = field(default_factory=dict)
    label_is_id: bool = True
    """If not, the label is only a name to show, which several rows may have."""
    revision: str | None = None
    """Of the model in the options, once the texts have their vectors."""
