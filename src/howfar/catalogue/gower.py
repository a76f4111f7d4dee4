"""Gower's distance, for tables whose columns are of different kinds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.pair import Pair
from howfar.catalogue.rows import RowMeasure
from howfar.catalogue.setting import WEIGHTED, Encoding, Preparation, Setting
from howfar.data.columns import Column, Kind, joint_codes
from howfar.data.features import MISSING, features
from howfar.data.items import Rows
from howfar.data.records import Records, table_like, warn_of_numbers_as_text
from howfar.errors import HowfarError
from howfar.kernels.expr import Expr, Parts, column_constant, minimum, where


@dataclass(frozen=True, kw_only=True)
class _MixedPair(Pair):
    """Nominal columns hold whole-number codes with a range of 1, so one term serves all kinds."""

    asymmetric: bool

    @property
    def gap(self) -> Expr:
        return minimum(abs(self.difference) * column_constant("scales", self.dtype), 1)

    @property
    def counted(self) -> Expr:
        if not self.asymmetric:
            return self.shared_weight
        return self.count((self.a + self.b > 0) | (column_constant("symmetric", self.dtype) > 0))


def _distance(pair: _MixedPair) -> Expr:
    return where(pair.counted > 0, minimum(pair.total(pair.gap) / pair.counted, 1), 0)


def _similarity(pair: _MixedPair) -> Expr:
    alike = pair.counted - minimum(pair.total(pair.gap), pair.counted)
    return where(pair.counted > 0, alike / pair.counted, 1)


def _kind(setting: Setting, sides: Sequence[Records], position: int) -> Kind:
    columns = [(side, side.column(position)) for side in sides]
    found = {column.kind: side.title for side, column in columns if not column.missing.all()}
    if found.keys() == {Kind.ORDERED, Kind.TEXT}:
        return next(iter(found))  # the reference's
    if found.keys() == {Kind.NUMBER, Kind.BOOLEAN}:
        return Kind.NUMBER
    if len(found) > 1:
        kinds = " and ".join(f"a {kind.value} column in {title}" for kind, title in found.items())
        name = setting.x.column_name(position)
        raise HowfarError(f"{name!r} is {kinds}; give it one kind, or list it in nominal=")
    return next(iter(found), Kind.TEXT)


def _coded(columns: list[Column], ordered: bool) -> list[Column]:
    values, codes = joint_codes(columns)
    if ordered and len(values) > len(columns[0].categories) > 0:
        raise HowfarError(
            f"column {columns[0].name!r} holds {values[len(columns[0].categories)]!r}, which has "
            "no place in the order of its categories; give both sides the same categories"
        )
    return [Column.from_array(columns[0].name, own, own < 0) for own in codes]


def _presence(setting: Setting, position: int, columns: list[Column]) -> list[Column]:
    name, present = setting.x.column_name(position), setting.options["present"]
    found = features(name, columns, present, setting.reference is not None)
    if len(found.names) > 1:
        raise HowfarError(
            f"column {name!r} is in asymmetric= but has more than two values; "
            "say with present= which one counts"
        )
    return [Column.from_array(name, cells >= 0, cells == MISSING) for cells in found.cells]


def _range(setting: Setting, column: Column) -> float:
    setting.learn_from("the range of each column")
    values, residues = column.numbers()[~column.missing], column.residues()[~column.missing]
    origin = values[:1] if residues.any() else 0
    halves = (values / 2 - origin / 2) + residues / 2  # halved, so that nothing overflows
    return 2 * float(np.ptp(halves)) if len(values) else 0.0


def _has_plain_numbers(records: Records) -> bool:
    return records.is_numeric and np.dtype(bool) not in records.dtypes and not records.has_residues


def _ends(block: NDArray[Any]) -> NDArray[np.float64]:
    return np.array([np.fmin.reduce(block), np.fmax.reduce(block)], np.float64)


def _number_ranges(setting: Setting) -> NDArray[np.float64]:
    """As `_range`, block by block, so that rows on disk or on a cluster stay there."""
    ranges = setting.per_column("ranges")
    if not np.isnan(ranges).any():
        return ranges
    ends = setting.learn_from("the range of each column").survey(_ends)
    least, greatest = _ends(np.vstack([np.full(setting.width, np.nan), *ends])) / 2
    with np.errstate(over="ignore"):
        return np.where(np.isnan(ranges), 2 * np.nan_to_num(greatest - least), ranges)


def _recoded(
    setting: Setting,
    sides: Sequence[Records],
    nominal: NDArray[np.bool_],
    asymmetric: NDArray[np.bool_],
) -> tuple[Records, Records, NDArray[np.float64]]:
    ranges, recoded = setting.per_column("ranges"), []
    for position in range(setting.width):
        columns = [side.column(position) for side in sides]
        plain = not (nominal[position] or asymmetric[position])
        kind = _kind(setting, sides, position) if plain else Kind.TEXT
        if plain and kind is Kind.TEXT:
            warn_of_numbers_as_text(sides[0], position, "they are compared as categories")
        if asymmetric[position]:
            columns = _presence(setting, position, columns)
        elif kind in (Kind.TEXT, Kind.ORDERED):
            columns = _coded(columns, kind is Kind.ORDERED)
        if kind in (Kind.TEXT, Kind.BOOLEAN):
            ranges[position] = 1
        elif np.isnan(ranges[position]):
            ranges[position] = _range(setting, columns[0])
        recoded.append(columns)
    x, y = (table_like(sides[at], [columns[at] for columns in recoded]) for at in (1, 2))
    return x, y, ranges


def _mixed(setting: Setting) -> Encoding:
    sides = (setting.reference or setting.y, setting.x, setting.y)
    nominal, asymmetric = setting.flagged("nominal"), setting.flagged("asymmetric")
    if (nominal | asymmetric).any() or not all(map(_has_plain_numbers, sides)):
        x, y, ranges = _recoded(setting, sides, nominal, asymmetric)
    else:
        x, y, ranges = setting.x, setting.y, _number_ranges(setting)
    split = x.has_residues or y.has_residues

    def encode(records: Records, rows: Rows) -> Parts:
        parts = {"values": records.numbers(rows)}
        return parts | {"residues": records.residues(rows)} if split else parts

    scales = np.divide(1, ranges, out=np.zeros_like(ranges), where=ranges > 0)
    # Rounded up where needed, so that a whole range gives exactly 1.
    scales = np.where((scales * ranges < 1) & (ranges > 0), np.nextafter(scales, np.inf), scales)
    constants = setting.constants() | {"scales": scales, "symmetric": 1.0 - asymmetric}
    pair = _MixedPair("float64", setting.weights is not None, setting.gaps, split, asymmetric=False)
    return Encoding(replace(pair, asymmetric=bool(asymmetric.any())), x, y, encode, constants)


_OPTIONS = dict.fromkeys(("nominal", "asymmetric", "present", "ranges", "reference"))

MEASURES = (
    RowMeasure(
        name="gower",
        family="records",
        formula="the mean over columns of abs(x - y) / range, or of 0 or 1 for categories",
        suits="tables that mix numbers, dates and categories",
        rows=Preparation(_mixed, {**_OPTIONS, **WEIGHTED}, skips=lambda records: True),
        distance=_distance,
        similarity=_similarity,
        term=lambda pair: pair.term(pair.gap),
        range=(0, 1),
        triangle=True,
    ),
)
