"""The record that every measure is: its formulas, its options and its traits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.document_comparison import DocumentComparison
from howfar.catalogue.options import check_option
from howfar.catalogue.row_comparison import RowComparison, aligned_for
from howfar.encoding.aligned import Aligned
from howfar.encoding.base import Encoder
from howfar.encoding.compressed import Compressed, why_dense
from howfar.encoding.pair import Formula
from howfar.engine.shortcuts import Geometry, Likeness
from howfar.errors import HowfarError
from howfar.items.base import Items
from howfar.items.chunked import Chunked, holds_plain_numbers, is_dask_array
from howfar.items.records import JointColumns, Records
from howfar.reader.arrays import as_record, as_records
from howfar.runtime import settings
from howfar.runtime.cache import Cached
from howfar.text.documents import Documents

_MOST_DENSE_CELLS = 2_000_000_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measure(Cached, ABC):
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
    by_terms: bool = False
    """Whether a place or an embedding counts as one column, and no column's unit matters."""
    joint: tuple[JointColumns, ...] = ()
    """For such a measure: the places and embeddings that `prepare` has found."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    @abstractmethod
    def has_similarity(self) -> bool: ...

    def collect(self, given: Any, title: str) -> Items:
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
                checked[option] = check_option(option, value)
        configured = replace(self, options=checked)
        configured.validate()
        return configured

    @cached_property
    def reference_rows(self) -> Records:
        """Read and checked once, however many pairs the measure is used for."""
        return as_records(self.options["reference"], "the reference")

    @property
    def unit(self) -> str | None:
        return self.all_options.get("unit")

    def validate(self) -> None:
        """Raise if the options do not suit this measure."""

    def __repr__(self) -> str:
        shown = [repr(self.name or None)]
        for option, value in self.options.items():
            short = isinstance(value, str | float | int | list) and len(repr(value)) < 60
            shown.append(
                f"{option}={repr(value) if short or isinstance(value, Measure) else '...'}"
            )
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
    undefined: str = ""
    """What makes a row undefined, if anything does."""
    geometry: Geometry | None = None
    """Set if the distance rises with a norm between the encoded rows. Searches then skip pairs."""
    likeness: Likeness | None = None
    """Set if the inverted index can search sparse rows by it."""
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

    def collect(self, given: Any, title: str) -> Items:
        client = settings.current().client
        if client is not None and is_dask_array(given) and holds_plain_numbers(given):
            return Chunked.of(given, title, client)
        return as_records(given, title)

    def collect_one(self, item: Any, title: str) -> Items:
        return as_record(item, title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        if isinstance(x, Documents):
            return DocumentComparison(self, x, y, is_pair, fitted)
        searched = x if y is None else y
        aligned = aligned_for(self, x, searched, None if is_pair else searched)
        return RowComparison(self, aligned, fitted)

    def fit(self, given: Aligned) -> Encoder:
        """Learn from the reference. Measures between sets have their ground do it."""
        if not given.is_sparse:
            return self.encoder.fit(given)
        cause = why_dense(self.encoder, given) if self.ignores_zeros else self.name
        if cause is None:
            return Compressed.instead_of(self.encoder, given)
        cells = sum(len(side) * given.width for side in given.sides)
        if cells > _MOST_DENSE_CELLS or given.x.empty_is_undefined:
            raise HowfarError(
                f"with {cause}, every zero of these sparse rows would have to be read; choose a "
                "measure such as cosine, jaccard or euclidean"
            )
        return self.encoder.fit(given)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Unnamed(Measure):
    """Stands for whichever measure suits the data, and holds the options that it is to get."""

    @property
    def has_similarity(self) -> bool:
        return False


UNNAMED = Unnamed(name="", family="", formula="", suits="")
