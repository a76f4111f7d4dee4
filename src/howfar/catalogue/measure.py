"""The record that every measure is: its formulas, its options and its traits."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from howfar.catalogue.comparison import (
    Comparison,
    DocumentComparison,
    Fitted,
    RowComparison,
    aligned_for,
)
from howfar.catalogue.compressed import Compressed, why_dense
from howfar.catalogue.encoders import Aligned, Encoder
from howfar.catalogue.pair import Formula
from howfar.core import resources
from howfar.core.cache import Cached
from howfar.core.messages import HowfarError, suggestion
from howfar.data.base import Items
from howfar.data.collecting import as_record, as_records, has_named_columns, own_copy
from howfar.data.grid import Chunked, holds_plain_numbers, is_dask_array
from howfar.data.records import JointColumns, Records
from howfar.engine.shortcuts import Geometry, Likeness
from howfar.text.documents import Documents

KILOMETRES = {"km": 1.0, "m": 0.001, "mi": 1.609344, "nmi": 1.852}
_MOST_DENSE_CELLS = 2_000_000_000


def _one_of(*choices: str) -> Callable[[str, Any], str]:
    def check(option: str, value: Any) -> str:
        if str(value).casefold() not in choices:
            raise HowfarError(f"{option} cannot be {value!r}; {suggestion(value, choices)}")
        return str(value).casefold()

    return check


def _number(wanted: str, fits: Callable[[float], bool]) -> Callable[[str, Any], float]:
    def check(option: str, value: Any) -> float:
        if not isinstance(value, Real) or not fits(float(value)):
            raise HowfarError(f"{option} must be {wanted}, not {value!r}")
        return float(value)

    return check


_not_negative = _number("a finite number, 0 or more", lambda value: 0 <= value < math.inf)
_positive = _number("a finite number above 0", lambda value: 0 < value < math.inf)


def _by_column(check_one: Callable[[str, Any], float]) -> Callable[[str, Any], Any]:
    """A check of a number for each column: as a list, or by name in a dict or a Series."""

    def check(option: str, values: Any) -> dict[Hashable, float] | list[float]:
        values = values.to_dict() if hasattr(values, "to_dict") else values
        if isinstance(values, Mapping):
            return {name: check_one(f"{option}[{name!r}]", value) for name, value in values.items()}
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise HowfarError(f"{option} must be a list or a dict, with a number for each column")
        values = values.tolist() if isinstance(values, np.ndarray) else values
        return [check_one(f"{option}[{at}]", value) for at, value in enumerate(values)]

    return check


def _range(option: str, value: Any) -> float:
    if isinstance(value, tuple | list) and len(value) == 2:
        value = value[1] - value[0]
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return _not_negative(option, value)


def _edges(option: str, value: Any) -> list[float]:
    edges = np.asarray(value)
    is_list = edges.ndim == 1 and len(edges) > 1 and edges.dtype.kind in "iuf"
    if not (is_list and np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all()):
        raise HowfarError(f"{option} takes the edges of the bins: finite numbers, in rising order")
    return edges.astype(np.float64).tolist()


def _flag(option: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise HowfarError(f"{option} must be True or False, not {value!r}")
    return bool(value)


def _names(_: str, names: Any) -> list[Hashable]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _reference(_: str, source: Any) -> Any:
    """Copy the reference. A table is read at once, and then gives its recipe to both sides."""
    if isinstance(source, Items) or not has_named_columns(source):
        return own_copy(source)
    from howfar.io.opening import read_one  # loads Polars, which arrays do without

    return read_one(own_copy(source), "the reference")


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "weights": _by_column(_not_negative),
    "missing": _one_of("error", "skip"),
    "min_shared": _number("a share from 0 to 1", lambda value: 0 <= value <= 1),
    "p": _number("a number above 0", lambda value: value > 0),
    "unit": _one_of(*KILOMETRES, "rad"),
    "radius": _positive,
    "V": _by_column(_positive),
    "ranges": _by_column(_range),
    "scales": _by_column(_range),
    "bins": _edges,
    "window": _number(
        "a whole number of steps, 0 or more", lambda value: value >= 0 and not value % 1
    ),
    "packed": _flag,
    "reference": _reference,
    "nominal": _names,
    "ground": lambda _, measure: measure,
    "asymmetric": _names,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measure(Cached):
    """A way to compare items, with its options set. `hf.measure` makes one.

    >>> hf.measure("cosine").range
    (0, 2)
    """

    name: str
    family: str
    formula: str
    suits: str
    aliases: tuple[str, ...] = ()
    range: tuple[float, float] = (0, math.inf)
    """The bounds of the distance."""
    symmetric: bool = True
    identity: bool = True
    """Whether equal items are at exactly 0."""
    triangle: bool = False
    """Whether the triangle inequality holds, with default options and no missing values."""
    one_order: bool = True
    """Whether the similarity, if there is one, falls as the distance rises."""
    same_as: str | None = None
    """Another measure that gives the same values, with default options."""
    undefined: str = ""
    """What makes an item undefined, if anything does."""
    by_terms: bool = False
    """Whether a place or an embedding counts as one column, and no column's unit matters."""
    joint: tuple[JointColumns, ...] = ()
    """For such a measure: the places and embeddings that `prepare` has found."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_similarity(self) -> bool:
        return False

    def collect(self, source: Any, title: str) -> Items:
        """Convert a collection to the kind of items that this measure compares."""
        raise NotImplementedError

    def collect_one(self, item: Any, title: str) -> Items:
        """Convert a single item to a collection of one."""
        return self.collect(item if isinstance(item, Items) else [item], title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        """Learn from the side searched, and encode both sides. y is None for a self-join.

        `fitted` is what an index has learned before. A bare pair is too few to learn from.
        """
        raise NotImplementedError

    @property
    def on_earth(self) -> bool:
        return self.family == "places"

    def accepted_options(self) -> Mapping[str, Any]:
        return self.defaults

    @property
    def all_options(self) -> dict[str, Any]:
        return {**self.accepted_options(), **self.options}

    def configured(self, options: Mapping[str, Any]) -> Self:
        checked = dict(self.options)
        for option, value in options.items():
            if value is not None:
                check = _CHECKS.get(option)
                checked[option] = own_copy(value) if check is None else check(option, value)
        return replace(self, options=checked)

    @cached_property
    def reference_rows(self) -> Records:
        """The reference as rows, read and checked once, however many pairs are compared."""
        return as_records(self.options["reference"], "the reference")

    @property
    def unit(self) -> str | None:
        return self.all_options.get("unit")

    def __repr__(self) -> str:
        shown = [repr(self.name or None)]
        for option, value in self.options.items():
            short = isinstance(value, str | float | int | list) and len(repr(value)) < 60
            text = repr(value) if short or isinstance(value, Measure) else "..."
            shown.append(f"{option}={text}")
        return f"measure({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowMeasure(Measure):
    """A measure between rows: an encoder of the rows, and formulas over a pair of them."""

    encoder: type[Encoder]
    distance: Formula
    similarity: Formula | None = None
    term: Formula | None = None
    """Each column's part in the score, in any unit, for `explain`."""
    term_of: Literal["distance", "similarity"] = "distance"
    geometry: Geometry | None = None
    """The norm of the encoded rows that the distance rises with. Searches then skip pairs."""
    likeness: Likeness | None = None
    """What the inverted index can search sparse rows by, if anything."""
    ignores_zeros: bool = False
    """Whether a column where both rows are 0 can be passed over, so that sparse rows stay so."""
    is_norm: bool = False
    """Whether the distance is a norm of the rows' difference, which transport makes use of."""
    is_squared_length: bool = False
    """Whether the distance is the square of the 2-norm of the rows' difference."""
    needs_one_scale: bool = False
    """Whether a column with larger numbers outweighs the others."""
    shows_nan: bool = False
    """Whether NaN or infinity in a row always reaches the distance, so that no check need run."""

    @property
    def has_similarity(self) -> bool:
        return self.similarity is not None

    def accepted_options(self) -> Mapping[str, Any]:
        return {**self.encoder.options, **self.defaults}

    def collect(self, source: Any, title: str) -> Items:
        client = resources.current().client
        if client is not None and is_dask_array(source) and holds_plain_numbers(source):
            return Chunked.of(source, title, client)
        return as_records(source, title)

    def collect_one(self, item: Any, title: str) -> Items:
        return as_record(item, title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        if isinstance(x, Documents):
            return DocumentComparison(self, x, y, is_pair, fitted)
        searched = x if y is None else y
        aligned = aligned_for(self, x, searched, None if is_pair else searched)
        return RowComparison(self, aligned, fitted)

    def fit(self, aligned: Aligned) -> Encoder:
        """Learn from the reference. Measures between sets have their ground do it."""
        if not aligned.is_sparse:
            return self.encoder.fit(aligned)
        cause = why_dense(self.encoder, aligned) if self.ignores_zeros else self.name
        if cause is None:
            return Compressed.instead_of(self.encoder, aligned)
        cells = sum(len(side) * aligned.width for side in aligned.sides)
        if cells > _MOST_DENSE_CELLS or aligned.x.empty_is_undefined:
            raise HowfarError(
                f"with {cause}, every zero of these sparse rows would have to be read; choose a "
                "measure such as cosine, jaccard or euclidean"
            )
        return self.encoder.fit(aligned)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Unnamed(Measure):
    """A stand-in for whichever measure suits the data, with the options that it is to get."""


UNNAMED = Unnamed(name="", family="", formula="", suits="")
