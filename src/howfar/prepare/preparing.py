"""`prepare`, with which every verb and job begins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.encoders import TableEncoder
from howfar.catalogue.measure import Measure, RowMeasure, Unnamed
from howfar.catalogue.registry import MeasureLike
from howfar.catalogue.sets import SetMeasure
from howfar.core.machine import require_polars
from howfar.core.messages import HowfarError, Notes, Option
from howfar.data.base import is_dataset
from howfar.data.collecting import as_record, as_records, has_named_columns, is_named_row, is_table
from howfar.data.grid import Chunked
from howfar.data.records import Records, at_constants
from howfar.data.runs import Runs
from howfar.io.infer.places import as_places, joint_columns
from howfar.io.point_sets import as_histogram, as_histograms, require_samples
from howfar.prepare import defaults
from howfar.prepare.constraints import UNCONSTRAINED, PairConstraints, of_those_left
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import (
    Draft,
    Operand,
    Plan,
    Storage,
    goes_to_the_reader,
    load_if_index,
    offer_of,
    resolve,
)
from howfar.text.documents import Documents

_OF_JOBS = Purpose.SCREENING, Purpose.LINKING, Purpose.COPYING, Purpose.SEARCH
_AMOUNTS = {"demand": 0, "capacity": -1}  # the side that each is about


def prepare(
    sources: Sequence[Any],
    measure: MeasureLike = None,
    purpose: Purpose = Purpose.NEIGHBORS,
    constraints: PairConstraints = UNCONSTRAINED,
    **uses: Any,
) -> Plan:
    """Read the sources, and decide which columns, in which roles, go under which measure.

    The last source is the side searched. A second one that is None is left out, unless two single
    items are compared. `uses` has the verb's own options that name columns, items or sources.
    """
    draft = _begin(sources, measure, purpose, constraints, uses)
    files = [file for offer in draft.offers for file in offer.files]
    if is_dataset(reference := draft.measure.options.get("reference")):
        files += offer_of(reference).files
    searched = draft.offers[-1]
    fit_for = searched.fit_for if draft.measure is searched.measure else None
    if purpose in _OF_JOBS:
        _settle_job(draft)
    elif uses.get("costs") is not None:
        from howfar.prepare.journeys import settle_costs  # loads Polars

        if not isinstance(registry.measure(measure), Unnamed):
            raise HowfarError(
                f"{Option('costs')} gives the distances; leave out {Option('measure')}"
            )
        files += offer_of(uses["costs"]).files
        fit_for = None
        settle_costs(draft)
        _read_amounts(draft)
    else:
        _settle_measure(draft)
        _collect(draft)
        _read_amounts(draft)
    operands = tuple(
        Operand(items, dataset, offer.size or len(items), offer.positions)
        for items, dataset, offer in zip(draft.sides, draft.datasets, draft.offers, strict=True)
    )
    x, y = operands[0], operands[-1]
    return Plan(
        purpose,
        draft.measure,
        operands,
        draft.pairing,
        draft.constraints.rules(x.items, None if x is y else y.items, (x.positions, y.positions)),
        draft.columns,
        Notes(*(dataset.log for dataset in draft.read), draft.notes),
        (*files, *(file for dataset in draft.read for file in dataset.files)),
        None if fit_for is None or draft.is_pair else fit_for(draft.measure, y.items),
        draft.nearby,
    )


def _begin(
    sources: Sequence[Any],
    measure: MeasureLike,
    purpose: Purpose,
    constraints: PairConstraints,
    uses: Mapping[str, Any],
) -> Draft:
    """Open the indexes among the sources, and take over the measure that one brings."""
    chosen, is_pair = registry.measure(measure), purpose in (Purpose.PAIR, Purpose.SAMPLES)
    inputs = list(sources if is_pair or sources[-1] is not None else sources[:1])
    if not is_pair or isinstance(chosen, SetMeasure):  # other single items may be any text
        first = 1 if purpose is Purpose.SEARCH else 0  # and so may a query
        inputs[first:] = map(load_if_index, inputs[first:])
    if purpose not in _OF_JOBS:
        chosen = resolve(measure, inputs[-1])
    uses_store = isinstance(inputs[-1], Storage) and chosen is inputs[-1].measure
    may_mask = constraints.may_mask_removed and constraints.is_empty and len(inputs) > 1
    offers = [*map(offer_of, inputs[:-1]), offer_of(inputs[-1], may_mask and uses_store)]
    if offers[-1].allowed is not None:
        constraints = replace(constraints, among=offers[-1].allowed)
    if is_pair and isinstance(chosen, SetMeasure) and isinstance(offers[-1].measure, RowMeasure):
        ground = defaults.with_default(chosen.ground, offers[-1].measure)
        chosen = chosen if chosen.is_ordered else registry.measure(chosen, ground=ground)
    sides = [offer.source for offer in offers]
    return Draft(purpose, chosen, constraints, uses, offers, sides, [None] * len(sides))


def _settle_job(draft: Draft) -> None:
    """Run the step of a job that needs no measure. Each is loaded only for its job."""
    if draft.purpose is Purpose.SCREENING:
        from howfar.prepare.screening import settle_screening as settle
    elif draft.purpose is Purpose.LINKING:
        from howfar.prepare.fields import settle_linking as settle
    elif draft.purpose is Purpose.COPYING:
        from howfar.prepare.submissions import settle_copying as settle
    else:
        from howfar.prepare.corpora import settle_search as settle
    settle(draft)


def _settle_measure(draft: Draft) -> None:
    """Name the measure, and read the sides that are tables."""
    if "bins" in draft.measure.options:
        _settle_histograms(draft)
        return
    if isinstance(draft.measure, SetMeasure) and not (draft.is_pair or draft.measure.is_ordered):
        require_samples(draft.sides[-1])
    if _needs_the_reader(draft):
        require_polars()
        from howfar.prepare import datasets  # loads Polars, which arrays do without

        datasets.settle(draft)
    elif isinstance(draft.measure, Unnamed):
        sides = draft.sides
        if draft.is_pair:
            sides = [item if isinstance(item, Documents) else [item] for item in sides]
        has_terms = defaults.asks_for_terms(draft.measure.options) and not draft.is_pair
        default = defaults.TABLES if has_terms else defaults.for_plain_items(sides)
        draft.measure = defaults.with_default(draft.measure, default)
    if not draft.read:
        draft.constraints, draft.measure, draft.sides = draft.constraints.without_columns(
            draft.measure, draft.sides
        )


def _settle_histograms(draft: Draft) -> None:
    """Make a point set of each row."""
    draft.measure = defaults.with_default(draft.measure, "wasserstein")
    edges = draft.measure.options["bins"]
    for at, (side, title) in enumerate(zip(draft.sides, draft.titles, strict=True)):
        if draft.is_pair:
            draft.sides[at] = as_histogram(as_record(side, title), edges)
        elif has_named_columns(side):
            from howfar.io.opening import read_rows  # loads Polars, which arrays do without

            draft.datasets[at] = dataset = read_rows(side, title)
            draft.sides[at] = as_histograms(dataset.all_features(), edges)
        elif not isinstance(side, Runs):
            draft.sides[at] = as_histograms(as_records(side, title), edges)


def _needs_the_reader(draft: Draft) -> bool:
    measure, sides = draft.measure, draft.sides
    if draft.uses.get("archive") is not None:
        return True
    if draft.is_pair and isinstance(measure, SetMeasure):
        return any(map(is_table, sides))
    if draft.is_pair:
        has_table = any(
            _is_record(item) or (is_table(item) and not isinstance(item, str)) for item in sides
        )
    else:
        has_table = any(goes_to_the_reader(side, measure) for side in sides)
    are_texts = any(isinstance(side, Documents) for side in sides)
    return has_table or (is_table(measure.options.get("reference")) and not are_texts)


def _is_record(item: Any) -> bool:
    return is_named_row(item) and any(isinstance(name, str) for name in item.keys())  # noqa: SIM118


def _collect(draft: Draft) -> None:
    """Convert each side to the items that the measure compares."""
    measure, titled = draft.measure, list(zip(draft.sides, draft.titles, strict=True))
    model = next((side for side in draft.sides if isinstance(side, Documents)), None)
    if model is not None and isinstance(measure, RowMeasure):
        draft.sides = [model.like_these(side, title) for side, title in titled]
        return
    if draft.purpose is Purpose.SAMPLES:
        samples = dict(zip(draft.titles, draft.sides, strict=True))
        draft.regroup([measure.collect(samples, "the two samples")])
    else:
        collect = measure.collect_one if draft.is_pair else measure.collect
        draft.sides = [collect(side, title) for side, title in titled]
    if isinstance(measure, RowMeasure):
        draft.measure, draft.sides = _with_joint_columns(measure, draft.sides)
        if not draft.read and issubclass(measure.encoder, TableEncoder):
            draft.sides = _without_noise(draft.sides)
    elif isinstance(measure, SetMeasure):
        points = [runs.points for runs in draft.sides]
        ground: Measure = measure.ground
        if isinstance(ground, Unnamed):
            ground = defaults.with_default(ground, defaults.for_points(points[-1]))
        ground, points = _with_joint_columns(ground, points)
        draft.sides = list(map(Runs.with_points, draft.sides, points))
        if ground is not measure.ground:
            draft.measure = registry.measure(measure, ground=ground)


def _without_noise(sides: list[Records]) -> list[Records]:
    """Settle plain rows as tables are, since a measure that scales columns would enlarge noise.

    Rows that are sparse, or on a cluster, would have to be copied out, and stay as they are.
    """
    searched = sides[-1]
    must_stay = any(side.is_sparse or isinstance(side, Chunked) for side in sides)
    if must_stay or sides[0].shape[1] != searched.shape[1]:
        return sides
    # An index's rows know by now that they have no noise, and are not read again for each query.
    settled = at_constants(searched, searched.constants) if searched.has_noise else searched
    return [settled if one is searched else at_constants(one, searched.constants) for one in sides]


def _with_joint_columns(measure: Any, sides: list[Records]) -> tuple[Any, list[Records]]:
    """Find the columns that hold a place or an embedding, so that no encoder looks at a name."""
    if measure.on_earth:
        return measure, [rows if rows.shape == (0, 0) else as_places(rows) for rows in sides]
    if measure.by_terms:
        references = [measure.reference_rows] if "reference" in measure.options else []
        names = next(filter(None, (rows.names for rows in (*references, *sides[::-1]))), ())
        if (joint := joint_columns(tuple(names))) != measure.joint:
            measure = replace(measure, joint=joint)
    return measure, sides


def _read_amounts(draft: Draft) -> None:
    """Give `capacity=` and `demand=` a value for each item, from a column or as they came."""
    for name, side in _AMOUNTS.items():
        amount, dataset, count = draft.uses.get(name), draft.datasets[side], len(draft.sides[side])
        if isinstance(amount, str) and dataset is None:
            raise HowfarError(
                f"{Option(name)} names a column, which these items lack; give a number for each"
            )
        if isinstance(amount, str):
            column = dataset.reader.column(dataset.named_column(amount, name))
            draft.columns[name] = column.take(dataset.first_rows(np.arange(count)))
        elif amount is not None:
            values = np.full(count, amount) if np.isscalar(amount) else amount
            draft.columns[name] = of_those_left(values, Option(name), draft.offers[side].positions)
