"""Two rows, documents, tables or clusterings, by every measure that suits them."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.registry import MeasureLike
from howfar.core.messages import HowfarError, Option
from howfar.data.records import Records
from howfar.io.dataset import Dataset, GroupedDataset, TextDataset
from howfar.prepare import defaults
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import load_if_index, offer_of
from howfar.prepare.point_sets import require_set_measure
from howfar.prepare.preparing import prepare
from howfar.prepare.reading import datasets_of
from howfar.results.explanation import Explanation, SideBySide
from howfar.text.documents import Documents
from howfar.verbs.single import explain, explained, paired
from howfar.verbs.steps import verb


@verb
def compare(
    x: Any, y: Any = None, measure: MeasureLike = None, *, rows: Sequence[Hashable] | None = None
) -> SideBySide:
    """Two items of a table or a folder, or two whole tables, by every measure that suits them.

    Args:
        x: A table or a folder.
        y: A second one, or an `Index`. Without `rows`, the two are compared as point sets.
        measure: A name, or the result of `hf.measure`, to use just that one.
        rows: The labels of two rows, documents or groups. The second is looked up in y, if given.

    >>> hf.compare("examples/customers.csv", rows=["C01", "C02"]).explanations[0].measure
    'balanced'
    """
    datasets, chosen = _datasets(x, y), registry.measure(measure)
    are_single = list(map(len, datasets)) == [1, 1] and "ground" not in chosen.options
    are_groups = isinstance(datasets[-1], GroupedDataset)
    if not are_groups and (rows is not None or are_single):
        return SideBySide(_items(datasets, measure, rows))
    if isinstance(datasets[-1], TextDataset):
        raise HowfarError(
            f"say which two documents to compare, by their labels in {Option('rows')}"
        )
    if rows is None and are_groups:
        raise HowfarError(f"say which two groups to compare, by their names in {Option('rows')}")
    if rows is None and y is None:
        raise HowfarError(
            f"say what to compare: a second file, {Option('rows')} or {Option('clusterings')}"
        )
    between_sets = defaults.with_default(chosen, "wasserstein")
    require_set_measure(between_sets)
    plan = prepare([datasets[0], datasets[-1]], between_sets, Purpose.PAIR, rows=rows)
    explanations = [explained(plan)]
    if isinstance(chosen, Unnamed):
        relative = registry.measure(defaults.SETS, **plan.measure.options)
        overlap = float(paired(plan.x, plan.y, relative)[0])
        explanations.append(
            replace(
                explanations[0], measure=relative.name, distance=overlap, similarity=1 - overlap
            )
        )
    return SideBySide(explanations)


@verb
def compare_clusterings(
    x: Any, y: Any = None, ground: MeasureLike = None, *, columns: Sequence[Hashable]
) -> SideBySide:
    """The `cdistance` between the clusterings that two columns hold, and which clusters differ.

    Args:
        x: A table of points, with each one's cluster in a column.
        y: A second table, if the other clustering is of other points.
        ground: The measure between points. By default, the one that suits them.
        columns: The names of the two columns. The second is looked up in y, if given.

    >>> table = [{"x": 0, "a": "p", "b": "q"}, {"x": 1, "a": "r", "b": "s"}]
    >>> hf.compare_clusterings(table, columns=["a", "b"]).explanations[0].distance
    0.0
    """
    datasets, measure = _datasets(x, y), registry.measure(defaults.CLUSTERINGS, ground=ground)
    if len(columns) != 2 or isinstance(datasets[-1], TextDataset):
        raise HowfarError("two clusterings are two columns of a table of points")
    plan = prepare([datasets[0], datasets[-1]], measure, Purpose.PAIR, clusterings=columns)
    return SideBySide([explained(plan)])


def _datasets(x: Any, y: Any) -> list[Any]:
    sources = [x] if y is None else [x, y]
    return datasets_of([offer_of(load_if_index(source)) for source in sources], "xy")


def _items(
    datasets: list[Any], measure: MeasureLike, labels: Sequence[Hashable] | None
) -> list[Explanation]:
    """Explain one item of each side. The measures learn from all of the side searched."""
    plan = prepare(datasets, measure)
    items = [plan.x, plan.y]
    for at, label in zip((0, -1), labels or (), strict=False):
        position = cast(Dataset, plan.operands[at].dataset).position_of(label)
        items[at] = items[at].take(np.array([position]))

    def explained_by(chosen: Measure) -> Explanation:
        if "reference" in chosen.accepted_options():
            chosen = registry.measure(chosen, reference=plan.y)
        return explain(items[0], items[1], chosen)

    explanations = [explained_by(plan.measure)]
    if isinstance(registry.measure(measure), Unnamed):
        for other in _also_suited(plan.measure, plan.y):
            with suppress(HowfarError), warnings.catch_warnings(action="ignore"):
                explanations.append(explained_by(other))
    return explanations[:1] + [other for other in explanations[1:] if not np.isnan(other.distance)]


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
