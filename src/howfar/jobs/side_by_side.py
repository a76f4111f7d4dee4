"""Two rows, documents, tables or clusterings, by every measure that suits them."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.sets import SetMeasure
from howfar.compare import defaults, groups
from howfar.compare.defaults import Purpose
from howfar.compare.prepared import Prepared
from howfar.compare.preparing import prepare
from howfar.errors import HowfarError, Option
from howfar.files.sheet import require_column
from howfar.items.records import Records
from howfar.jobs.groups.two_sample import two_sample
from howfar.reader.dataset import Dataset, GroupedDataset, TextDataset
from howfar.reader.pointsets import Clustering, PointSet
from howfar.results.explanation import Explanation
from howfar.results.groups import TwoSample
from howfar.runtime.notes import Notes
from howfar.text.documents import Documents
from howfar.verbs.single import distance, explain, explained
from howfar.verbs.steps import resolve

Two = Sequence[Hashable] | None


def side_by_side(
    datasets: list[Dataset], measure: Measure, rows: Two = None, clusterings: Two = None
) -> list[Explanation]:
    """The explanation under the measure; or if that is unnamed, under each one that suits.

    `rows` has the labels of two items, and `clusterings` the names of two columns.
    """
    lead = datasets[-1]
    are_single = [len(dataset) for dataset in datasets] == [
        1,
        1,
    ] and "ground" not in measure.options
    if clusterings is not None:
        return [_clusterings(datasets, measure, clusterings)]
    if isinstance(lead, TextDataset) and rows is None and not are_single:
        raise HowfarError("say which two documents to compare, by their labels in ", Option("rows"))
    if not isinstance(lead, GroupedDataset) and (rows is not None or are_single):
        return _items(datasets, measure, rows)
    a, b, chosen = _two_sets(datasets, defaults.named_or(measure, "wasserstein"), rows)
    found = explain(a, b, chosen)
    if not isinstance(measure, Unnamed):
        return [found]
    overlap = distance(a, b, registry.measure(defaults.SETS, ground=chosen.ground))
    return [found, replace(found, measure=defaults.SETS, distance=overlap, similarity=1 - overlap)]


def against_chance(
    datasets: list[Dataset], measure: Measure, rows: Two, shuffles: int
) -> TwoSample:
    """Tests two tables, or two groups. A measure between rows serves as the ground."""
    lead = datasets[-1]
    if isinstance(lead, TextDataset) or (
        not isinstance(lead, GroupedDataset) and (rows is not None or len(datasets) == 1)
    ):
        raise HowfarError(Option("shuffles"), " tests two tables, or two groups of ", Option("by"))
    if rows is None and len(datasets) == 1 and len(lead.groups or ()) == 2:
        rows = list(lead.groups or ())
    if isinstance(measure, SetMeasure):
        measure = measure.ground
    is_ground = not isinstance(measure, Unnamed)
    between_sets = registry.measure(
        defaults.SETS, **{"ground": measure} if is_ground else measure.options
    )
    a, b, chosen = _two_sets(datasets, between_sets, rows, are_samples=True)
    return two_sample(a, b, chosen.ground, shuffles)


def _two_sets(
    datasets: list[Dataset], measure: Measure, labels: Two, are_samples: bool = False
) -> tuple[PointSet, PointSet, SetMeasure]:
    are_groups = isinstance(datasets[-1], GroupedDataset)
    if labels is None and are_groups:
        raise HowfarError("say which two groups to compare, by their names in ", Option("rows"))
    if not are_groups and len(datasets) == 1:
        raise HowfarError(
            "say what to compare: a second file, ", Option("rows"), " or ", Option("clusterings")
        )
    chosen, datasets, tables = groups.as_points(datasets, measure, Notes(), are_samples=are_samples)
    if labels is None:
        a, b = map(groups.whole_set, datasets, tables)
    else:
        a, b = (
            list(groups.sets_by_group(datasets[at], tables[at]).values())[
                datasets[at].position_of(label)
            ]
            for at, label in zip((0, -1), labels, strict=True)
        )
    return a, b, cast(SetMeasure, chosen)


def _clusterings(
    datasets: list[Dataset], measure: Measure, names: Sequence[Hashable]
) -> Explanation:
    if datasets[-1].options.weight is not None:
        raise HowfarError("the points of a clustering count equally; leave out ", Option("weight"))
    if measure.name not in ("", defaults.CLUSTERINGS):
        Notes().add(Option("measure"), " has no effect on clusterings; see ", Option("ground"))
    for at, name in zip((0, -1), names, strict=True):
        require_column([datasets[at].sheet], name, "clusterings")
    nested = registry.measure(defaults.CLUSTERINGS, **measure.options)
    chosen, datasets, tables = groups.as_points(datasets, nested, Notes(), set_aside=names)
    sides = []
    for at, name in zip((0, -1), names, strict=True):
        keys = datasets[at].reader.categories(datasets[at].sheet.find(name))
        if keys.has_gaps:
            Notes().add(f"left out the {keys.missing.sum():,} rows with nothing in {name!r}")
        kept = np.flatnonzero(~keys.missing)
        sides.append(Clustering(tables[at].take(kept), keys.take(kept)))
    return explain(sides[0], sides[1], chosen)


def _items(datasets: list[Dataset], measure: Measure, labels: Two) -> list[Explanation]:
    prepared = prepare(list(datasets), resolve(measure, datasets[-1]), Purpose.NEIGHBORS)
    items = prepared.sides[:1] + prepared.sides[-1:]
    for at, label in zip((0, -1), labels or (), strict=False):
        position = cast(Dataset, prepared.datasets[at]).position_of(label)
        items[at] = items[at].take(np.array([position]))

    def explained_by(chosen: Measure) -> Explanation:
        if "reference" in chosen.accepted_options():
            chosen = registry.measure(chosen, reference=prepared.sides[-1])
        return explained(Prepared(chosen, items, [None, None]))

    found = [explained_by(prepared.measure)]
    for other in (
        _also_suited(prepared.measure, prepared.sides[-1]) if isinstance(measure, Unnamed) else ()
    ):
        with suppress(HowfarError), warnings.catch_warnings(action="ignore"):
            found += [one for one in [explained_by(other)] if not np.isnan(one.distance)]
    return found


def _also_suited(chosen: Measure, searched: Records | Documents) -> Iterator[Measure]:
    if isinstance(searched, Documents):
        others = ("dice", "overlap", "cosine") if searched.model is None else ()
        yield from (registry.measure(name) for name in others if name != chosen.name)
        return
    families: set[Any] = {"places"}
    if not chosen.on_earth:
        is_nominal = all(
            defaults.is_nominal(searched.column(at)) for at in range(searched.shape[1])
        )
        families = {"records"} if is_nominal else set()
        families |= {"vectors", "distributions"} if searched.is_numeric else set()
    for measure in registry.measures():
        takes_any = measure.name in ("gower", defaults.TABLES) and not chosen.on_earth
        suits = measure.family in families or takes_any
        repeats = measure.name == chosen.name or measure.same_as is not None
        if suits and not repeats and chosen.options.keys() <= measure.accepted_options().keys():
            yield registry.measure(measure, **chosen.options)
