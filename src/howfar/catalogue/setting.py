"""The checked, aligned inputs of a row measure, and what a preparation makes of them."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.catalogue.pair import Pair
from howfar.data.align import align
from howfar.data.items import Rows
from howfar.data.records import Grid, Records, Table
from howfar.engine.scorers.bounded import PartsFunction
from howfar.errors import HowfarError, counted
from howfar.kernels.expr import Parts


@dataclass(frozen=True)
class Setting:
    name: str
    x: Records
    y: Records
    """The same object as x when x is compared with itself."""
    reference: Records | None
    """None for a bare pair that was given none."""
    options: Mapping[str, Any]
    weights: NDArray[np.float64] | None
    gaps: bool
    dtype: np.dtype[Any]
    """Of the results."""
    layout: Records
    """The columns as options name them, before those of weight 0 were dropped."""
    kept: Sequence[int]

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def sides(self) -> tuple[Records, ...]:
        return (self.x,) if self.x is self.y else (self.x, self.y)

    def learn_from(self, what: str) -> Records:
        if self.reference is None:
            raise HowfarError(
                f"{self.name} learns {what} from data, and two items are too few; "
                f"give it the whole collection: hf.measure({self.name!r}, reference=...)"
            )
        return self.reference

    def narrowed(self, positions: Any) -> "Setting":
        """The same rows as plain tables, with only some columns."""

        def narrow(records: Records) -> Records:
            chosen = records.select(list(map(int, positions)))
            names = [records.column_name(at) for at in positions]
            array = chosen.numbers(
                slice(None), next(iter(chosen.dtypes)) if len(chosen.dtypes) == 1 else float
            )
            return Grid(title=records.title, names=names, array=array)

        x, y, reference = _each_once(narrow, [self.x, self.y, self.reference or self.y])
        weights = None if self.weights is None else self.weights[positions]
        kept = [self.kept[at] for at in positions]
        return replace(
            self, x=x, y=y, reference=self.reference and reference, weights=weights, kept=kept
        )

    def per_column(self, option: str) -> NDArray[np.float64]:
        """An option's number for each column in use, or NaN where it gives none."""
        return _spread(self.layout, option, self.options[option], math.nan)[list(self.kept)]

    def flagged(self, option: str) -> NDArray[np.bool_]:
        """Which columns in use an option lists."""
        listed = dict.fromkeys(self.options[option] or (), 1.0)
        return np.asarray(_spread(self.layout, option, listed, 0)[list(self.kept)] > 0)

    def constants(self, dtype: DTypeLike = np.float64, fewest_shared: int = 1) -> Parts:
        """What `Pair` reads."""
        needed = math.ceil(self.options.get("min_shared", 1) * self.width - 1e-9)
        total = self.width if self.weights is None else self.weights.sum()
        scalars = {"columns": self.width, "total_weight": total}
        constants = scalar_constants(np.float64, **scalars, needed=max(needed, fewest_shared))
        if self.weights is not None:
            constants["weights"] = self.weights.astype(dtype)
        return constants


def scalar_constants(dtype: DTypeLike = np.float64, **values: float) -> Parts:
    return {name: np.array([value], dtype) for name, value in values.items()}


@dataclass(frozen=True)
class Encoding:
    """How the rows of both sides become the parts that a `Pair` reads."""

    pair: Pair
    x: Records
    y: Records
    encode: Callable[[Records, Rows], Parts]
    constants: Parts
    cells: int = 0
    """The room that a row takes while it is encoded, in float64s, if not one for each column."""
    key: Hashable = None
    """If set, it names an encoding of y that no x can change, which an Index may keep."""
    exact: PartsFunction | None = None
    """If set, the measure's formula is only a lower bound of this function."""
    shares: Callable[[], NDArray[np.float64]] | None = None
    """Each column's part in the first pair's distance, for measures with no term by column."""


@dataclass(frozen=True)
class Preparation:
    """A kind of encoding, and the options that it takes."""

    encode: Callable[[Setting], Encoding]
    options: Mapping[str, Any] = field(default_factory=dict)
    select: Callable[[Records], Records] = lambda records: records
    """Picks the columns to compare from each side, before the sides are aligned."""
    skips: Callable[[Records], bool] = lambda records: False
    """Whether missing cells in this collection are skipped by default."""


SKIPPING: Mapping[str, Any] = {"missing": None, "min_shared": 0.5, "reference": None}
WEIGHTED: Mapping[str, Any] = {"weights": None, **SKIPPING}


def is_table(records: Records) -> bool:
    if isinstance(records, Grid):
        return records.from_table
    return isinstance(records, Table) and (records.names is not None or not records.is_numeric)


def make_setting(
    name: str,
    preparation: Preparation,
    options: Mapping[str, Any],
    x: Records,
    y: Records,
    reference: Records | None,
) -> Setting:
    given = [y if reference is None else reference, x, y]
    skips = options.get("missing") == "skip" or (
        options.get("missing") is None and any(map(preparation.skips, given))
    )
    aligned = align(_each_once(preparation.select, given))
    layout, kept, weights = aligned[0], range(aligned[0].shape[1]), None
    if not kept and len(x) and len(y) and not getattr(layout, "open_ended", False):
        raise HowfarError(f"{x.title} has no columns to compare")
    kept_columns: Sequence[int] = kept
    if options.get("weights") is not None and kept:
        weights = _spread(layout, "weights", options["weights"], 1)
        if not weights.any():
            raise HowfarError("all the weights are 0; give at least one column some weight")
        kept_columns, weights = np.flatnonzero(weights).tolist(), weights[weights > 0]
        aligned = _each_once(lambda records: records.select(kept_columns), aligned)
    for records in aligned:
        _check_cells(name, records, skips, "missing" in options)
    lead, x, y = aligned
    return Setting(
        name=name,
        x=x,
        y=y,
        reference=None if reference is None else lead,
        options=options,
        weights=weights,
        gaps=x.extent[2] or y.extent[2],
        dtype=np.promote_types(x.result_dtype, y.result_dtype),
        layout=layout,
        kept=kept_columns,
    )


def _each_once(change: Callable[[Records], Records], given: Sequence[Records]) -> list[Records]:
    """Apply a change so that collections which were one object still are."""
    distinct = {id(records): records for records in given}
    changed = {key: change(records) for key, records in distinct.items()}
    return [changed[id(records)] for records in given]


def _check_cells(name: str, records: Records, skips: bool, can_skip: bool) -> None:
    records.require_finite()
    if records.extent[2] and not skips:
        way_out = f", or use hf.measure({name!r}, missing='skip')" if can_skip else ""
        records.refuse(np.isnan, f"is missing (NaN); fill it in or drop the row{way_out}")


def _spread(
    layout: Records,
    option: str,
    given: Mapping[Hashable, float] | Sequence[float] | None,
    default: float,
) -> NDArray[np.float64]:
    values = np.full(layout.shape[1], default, np.float64)
    if isinstance(given, Mapping) and getattr(layout, "open_ended", False):
        values[:] = [given.get(name, default) for name in layout.names or ()]
    elif isinstance(given, Mapping):
        for name, value in given.items():
            values[layout.position(name, f"{option}=")] = value
    elif given is not None and getattr(layout, "open_ended", False):
        raise HowfarError(f"sets have no column order; give {option}= as a dict, by member")
    elif given is not None:
        if len(given) != len(values):
            raise HowfarError(
                f"{option}= has {counted(len(given), 'value')}, but {layout.title} has "
                f"{counted(len(values), 'column')}; give one for each column"
            )
        values[:] = given
    return values
