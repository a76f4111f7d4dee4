"""Reads what the user passed as the kind of item that the measure compares."""

from typing import Any, cast

from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.compare.comparison import Comparison, Fitted
from howfar.compare.documents import DocumentComparison
from howfar.compare.rows import RowComparison, aligned_for
from howfar.items.base import Items
from howfar.items.chunked import Chunked, holds_plain_numbers, is_dask_array
from howfar.items.records import Records
from howfar.reader.arrays import as_record, as_records
from howfar.reader.pointsets import as_runs
from howfar.runtime import settings
from howfar.text.documents import Documents


def bind(measure: Measure, x: Any, y: Any | None, fitted: Fitted | None = None) -> Comparison:
    """Two collections, or one and itself. `fitted` is what an Index of the side searched keeps."""
    if isinstance(measure, StringMeasure):
        return _bind_strings(measure, {"x": x} if y is None else {"x": x, "y": y})
    if not isinstance(measure, RowMeasure):
        from howfar.compare.sets import bind_sets  # loads Numba, which rows do without

        return bind_sets(
            cast(SetMeasure, measure), {"x": x} if y is None else {"x": x, "y": y}, fitted
        )
    if isinstance(x, Documents) or isinstance(y, Documents):
        return DocumentComparison(measure, x, y, False, fitted)
    left = _as_side(x, "x")
    right = left if y is None else _as_side(y, "y")
    return RowComparison(measure, aligned_for(measure, left, right, right), fitted)


def bind_items(measure: Measure, a: Any, b: Any) -> Comparison:
    """Two single items, which are too few to learn from."""
    if isinstance(measure, StringMeasure):
        sides = {"a": a, "b": b}
        return _bind_strings(
            measure,
            {title: one if isinstance(one, Items) else [one] for title, one in sides.items()},
        )
    if not isinstance(measure, RowMeasure):
        from howfar.compare.sets import bind_sets

        return bind_sets(cast(SetMeasure, measure), {"a": [a], "b": [b]})
    if isinstance(a, Documents) or isinstance(b, Documents):
        return DocumentComparison(measure, a, b, True)
    return RowComparison(measure, aligned_for(measure, as_record(a, "a"), as_record(b, "b"), None))


def as_items(given: Any, measure: Measure, title: str) -> Items:
    """A collection of what the measure compares."""
    if isinstance(given, Documents):
        return given
    if isinstance(measure, StringMeasure):
        from howfar.compare.strings import as_strings

        return as_strings(given, title)
    if isinstance(measure, SetMeasure):
        return as_runs(given, title, measure.nested)
    return as_records(given, title)


def _bind_strings(measure: StringMeasure, sides: dict[str, Any]) -> Comparison:
    from howfar.compare.strings import StringComparison, as_strings

    strings = [as_strings(given, title) for title, given in sides.items()]
    return StringComparison(measure, strings[0], strings[-1])


def _as_side(given: Any, title: str) -> Records:
    client = settings.current().client
    if client is not None and is_dask_array(given) and holds_plain_numbers(given):
        return Chunked.of(given, title, client)
    return as_records(given, title)
