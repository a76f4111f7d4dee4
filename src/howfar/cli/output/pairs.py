"""Delivers a list of pairs: as a table, with names for people, or as a map."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.cli.options import Output
from howfar.cli.output.delivery import deliver, is_map, is_on_screen, pictures, write_all
from howfar.cli.output.evidence import ends_of, evidence_page
from howfar.errors import HowfarError
from howfar.files.geojson import lines_between
from howfar.items.base import LazyLabels
from howfar.reader.dataset import Dataset, GroupedDataset
from howfar.reader.roles import name_column
from howfar.results.found import Neighbors, Pairs


def deliver_pairs(found: Neighbors | Pairs, output: Output, paragraphs: Sequence[str] = ()) -> None:
    if not (is_on_screen(output) or output.report or output.plot or is_map(output)):
        deliver(found.to_polars(), output)
        return
    backdrop: Any = found.question.source
    datasets = [backdrop.plan.operands[side].dataset for side in (0, -1)]
    shown, labels = zip(*map(with_names, datasets), strict=True)
    named = replace(found, question=replace(found.question, shown=shown)).to_polars()
    drawn = replace(found, question=replace(found.question, labels=labels))
    files = pictures(named, output, drawn, partial(evidence_page, found, paragraphs))
    if output.output is not None and is_map(output):
        if (places := backdrop.places()) is None:
            raise HowfarError(
                f"GeoJSON is for places, and {found.question.measure} does not compare those"
            )
        left, right, _ = ends_of(found)
        unserved = found.unserved if isinstance(found, Neighbors) else left[:0]
        ends = np.vstack([places[1][right], np.full((len(unserved), 2), np.nan)])
        starts = places[0][np.append(left, unserved)]
        write_all({output.output: lines_between(starts, ends, named), **files})
        return
    write_all(files)
    deliver(
        named if is_on_screen(output) else found.to_polars(),
        replace(output, plot=None, report=None),
        found,
    )


def with_names(dataset: Dataset) -> tuple[Any, Any]:
    """For people, a name goes beside a bare id in a table, and in its place in a picture."""
    is_grouped = isinstance(dataset, GroupedDataset)
    name = None if is_grouped else name_column(dataset.reader, dataset.label)
    if name is None:
        return dataset.shown, dataset.labels

    def names(items: np.ndarray) -> np.ndarray:
        return dataset.typed(name, items).to_numpy()

    return lambda items: {name: names(items)} | dataset.shown(items), LazyLabels(
        len(dataset), names
    )
