"""Queries that need no table of their own: typed places, or some rows of the side searched."""

from typing import Any

import numpy as np

from howfar.catalogue.names import MeasureLike
from howfar.compare import defaults
from howfar.errors import HowfarError, Option
from howfar.index.loading import opened
from howfar.index.reading import as_dataset
from howfar.index.store import Index
from howfar.reader.opening import read_one, typed_places
from howfar.reader.options import as_tuple
from howfar.runtime.arrays import Indices
from howfar.verbs.steps import resolve


def queries_for(
    x: Any, y: Any, measure: MeasureLike, at: Any, rows: Any
) -> tuple[Any, Any, MeasureLike, Indices | None]:
    """The queries, the side searched and the measure; and where in that side each query is."""
    option = Option("rows" if at is None else "at")
    if y is not None or (at is not None and rows is not None):
        raise HowfarError(option, " gives the queries for one table; give no other query")
    searched = opened(x)
    if at is not None:
        chosen = defaults.named_or(resolve(measure, searched), defaults.PLACES)
        if not chosen.on_earth:
            raise HowfarError(option, f" is a place, which {chosen.name} does not compare")
        return typed_places(at), searched, chosen, None
    dataset = as_dataset(searched) if isinstance(searched, Index) else read_one(searched, "x")
    known = {str(label) for label in (() if dataset.labels is None else dataset.labels)}
    labels = [
        label.strip() if isinstance(label, str) else label
        for entry in as_tuple(rows)
        for label in (
            entry.split(",") if isinstance(entry, str) and entry not in known else [entry]
        )
    ]
    positions = np.array([dataset.position_of(label) for label in dict.fromkeys(labels)])
    return (
        dataset.take(positions),
        searched if isinstance(searched, Index) else dataset,
        measure,
        positions,
    )
