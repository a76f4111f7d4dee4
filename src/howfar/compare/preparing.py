"""The first step of every verb: reads what the user passed, and settles the measure."""

from typing import Any

from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.sets import SetMeasure
from howfar.compare import defaults, histograms
from howfar.compare.defaults import Purpose
from howfar.compare.prepared import Prepared, goes_to_the_reader
from howfar.compare.rules import NO_RULES, Asked
from howfar.items.runs import Runs
from howfar.reader.arrays import is_named_row, is_table
from howfar.reader.pointsets import Clustering, PointSet
from howfar.runtime.machine import require_polars
from howfar.text.documents import Documents


def prepare(
    sides: list[Any], measure: Measure, purpose: Purpose, asked: Asked = NO_RULES
) -> Prepared:
    """For one collection or two, of which the last is the side searched."""
    if "bins" in measure.options:
        return histograms.prepare(sides, measure, asked)
    if isinstance(measure, SetMeasure):
        histograms.require_samples(sides[-1])
    if any(goes_to_the_reader(side, measure) for side in sides) or _learns_from_a_table(
        measure, sides
    ):
        require_polars()
        from howfar.compare import datasets  # loads Polars, which arrays do without

        return datasets.prepare(sides, measure, purpose, asked)
    if isinstance(measure, Unnamed):
        has_terms = defaults.asks_for_terms(measure.options)
        measure = defaults.named_or(measure, defaults.TABLES if has_terms else _default_for(sides))
    asked, measure, sides = asked.without_columns(measure, sides)
    return Prepared(measure, sides, [None] * len(sides), asked)


def prepare_pair(a: Any, b: Any, measure: Measure) -> Prepared:
    """For two single items."""
    items = [a, b]
    if "bins" in measure.options:
        return histograms.prepare_pair(a, b, measure)
    if isinstance(measure, SetMeasure):
        needs_reader = any(map(is_table, items))
    else:
        is_named = [
            _is_record(one) or (is_table(one) and not isinstance(one, str)) for one in items
        ]
        needs_reader = any(is_named) or _learns_from_a_table(measure, items)
    if needs_reader:
        require_polars()
        from howfar.compare import datasets

        return datasets.prepare_pair(a, b, measure)
    if isinstance(measure, Unnamed):
        sides = [one if isinstance(one, Documents) else [one] for one in items]
        measure = defaults.named_or(measure, _default_for(sides))
    return Prepared(measure, items, [None, None])


def _learns_from_a_table(measure: Measure, sides: list[Any]) -> bool:
    are_texts = any(isinstance(side, Documents) for side in sides)
    return is_table(measure.options.get("reference")) and not are_texts


def _is_record(item: Any) -> bool:
    return is_named_row(item) and any(isinstance(name, str) for name in item.keys())  # noqa: SIM118


def _first(side: Any) -> Any:
    """A collection's first item, if it is a plain list or dict."""
    items = (
        side.values() if isinstance(side, dict) else side if isinstance(side, list | tuple) else ()
    )
    return next(iter(items), None)


def _default_for(sides: list[Any]) -> str:
    for side in reversed(sides):
        if isinstance(side, Documents):
            return defaults.for_documents(side.options)
        if isinstance(_first(side), Clustering) or isinstance(getattr(side, "members", None), Runs):
            return defaults.CLUSTERINGS
        if isinstance(_first(side), PointSet) or isinstance(side, Runs):
            return defaults.SETS
        if isinstance(_first(side), set | frozenset) or getattr(side, "are_sets", False):
            return defaults.MEMBERS
    return defaults.VECTORS
