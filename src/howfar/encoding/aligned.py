"""The inputs of a row measure: checked, and with the same columns in the same order."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.errors import HowfarError, Message, Option, counted
from howfar.items.align import align
from howfar.items.columns import Column
from howfar.items.grid import Grid
from howfar.items.records import JointColumns, Records
from howfar.kernels.expr import Parts


@dataclass(frozen=True)
class Aligned:
    """Both sides and the reference, with the options of the measure that is to compare them."""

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
    joint: Sequence[JointColumns] = ()

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def sides(self) -> tuple[Records, ...]:
        return (self.x,) if self.x is self.y else (self.x, self.y)

    @property
    def everything(self) -> tuple[Records, Records, Records]:
        """The collection that leads, which is the reference if there is one, and then x and y."""
        return self.y if self.reference is None else self.reference, self.x, self.y

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def is_sparse(self) -> bool:
        return self.x.is_sparse or self.y.is_sparse

    def columns_at(self, position: int) -> list[Column]:
        """One column of `everything`."""
        return _each_once(lambda records: records.column(position), self.everything)

    def learn_from(self, what: str) -> Records:
        if self.reference is None:
            raise HowfarError(
                f"{self.name} learns {what} from data, and two items are too few; give it the "
                f"whole collection: hf.measure({self.name!r}, reference=...)"
            )
        return self.reference

    def narrowed(self, positions: Any) -> "Aligned":
        """The same rows as plain tables, with only some columns."""

        def narrow(records: Records) -> Records:
            chosen = records.select(list(map(int, positions)))
            names = [records.column_name(at) for at in positions]
            array = chosen.numbers(
                slice(None), next(iter(chosen.dtypes)) if len(chosen.dtypes) == 1 else float
            )
            return Grid(title=records.title, names=names, array=array)

        reference, x, y = _each_once(narrow, self.everything)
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


def align_sides(
    name: str,
    options: Mapping[str, Any],
    x: Records,
    y: Records,
    reference: Records | None,
    select: Callable[[Records], Records],
    skips_gaps: Callable[[Records], bool],
) -> Aligned:
    # The queries come last, so that they have no say in how y's columns are laid out.
    given = [y if reference is None else reference, y, x]
    skips = options.get("missing") == "skip" or (
        options.get("missing") is None and any(map(skips_gaps, given))
    )
    aligned = align(_each_once(select, given))
    layout, kept, weights = aligned[0], range(aligned[0].shape[1]), None
    if not kept and len(x) and len(y) and not layout.open_ended:
        raise HowfarError(f"{x.title} has no columns to compare")
    kept_columns: Sequence[int] = kept
    if options.get("weights") is not None and kept:
        weights = _spread(layout, "weights", options["weights"], 1)
        if not weights.any():
            raise HowfarError("all the weights are 0; give at least one column some weight")
        kept_columns, weights = np.flatnonzero(weights).tolist(), weights[weights > 0]
        aligned = _each_once(lambda records: records.select(kept_columns), aligned)
    lead, y, x = aligned
    for records in (lead, x, y):
        _check_cells(records, skips, "missing" in options)
    return Aligned(
        name=name,
        x=x,
        y=y,
        reference=None if reference is None else lead,
        options=options,
        weights=weights,
        gaps=x.has_gaps or y.has_gaps,
        dtype=np.promote_types(x.result_dtype, y.result_dtype),
        layout=layout,
        kept=kept_columns,
    )


def _each_once(change: Callable[[Records], Any], given: Sequence[Records]) -> list[Any]:
    """Apply a change so that collections which were one object still are."""
    distinct = {id(records): records for records in given}
    changed = {key: change(records) for key, records in distinct.items()}
    return [changed[id(records)] for records in given]


def _check_cells(records: Records, skips: bool, can_skip: bool) -> None:
    records.require_finite()
    if records.has_gaps and not skips:
        way_out = Message(", or give the measure ", Option("missing", "skip")) if can_skip else ""
        records.refuse(np.isnan, Message("is missing (NaN); fill it in or drop the row", way_out))


def _spread(
    layout: Records,
    option: str,
    given: Mapping[Hashable, float] | Sequence[float] | None,
    default: float,
) -> NDArray[np.float64]:
    values = np.full(layout.shape[1], default, np.float64)
    if isinstance(given, Mapping) and layout.open_ended:
        values[:] = [given.get(name, default) for name in layout.names or ()]
    elif isinstance(given, Mapping):
        for name, value in given.items():
            values[layout.position(name, Option(option))] = value
    elif given is not None and layout.open_ended:
        raise HowfarError(
            "sets have no column order; give ", Option(option), " as a dict, by member"
        )
    elif given is not None:
        if len(given) != len(values):
            raise HowfarError(
                Option(option),
                f" has {counted(len(given), 'value')}, but {layout.title} has "
                f"{counted(len(values), 'column')}; give one for each column",
            )
        values[:] = given
    return values
