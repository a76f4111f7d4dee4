"""Which columns tell groups apart."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option
from howfar.core.resources import whole_number
from howfar.data.base import as_labels
from howfar.data.columns import Column
from howfar.jobs.groups.results import CLEAR, Screening
from howfar.jobs.groups.tally import (
    BATCH,
    Tally,
    false_discovery_rates,
    hellinger,
    kolmogorov_smirnov,
    of_counts,
    of_samples,
    stability_index,
    tally_of,
)
from howfar.jobs.groups.words import difference
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.solver import line

_FEW_GROUPS, _MOST_GROUPS, _MOST_BATCHES = 10, 200, 1000
_FIGURES = "hellinger", "wasserstein", "similarity_distance", "p_value", "ks", "psi"


class _Row(NamedTuple):
    """One column, for one group against the rest."""

    hellinger: float
    wasserstein: float
    similarity_distance: float
    p_value: float
    ks: float
    psi: float
    difference: str
    as_far: int
    """How many shuffles were as extreme."""
    excess: float
    """How far the Hellinger distance passes what shuffles give, which grows with the categories."""


def screen(table: Any, by: Any = None, *, other: Any = None, bins: int = 10) -> Screening:
    """For each column, the distance between its distributions in two groups.

    The columns that pass by most what shuffled groups give come first.

    Args:
        table: A table, a path, an `Index`, or other rows with columns.
        by: A column's name, or a label for each row. Of more than two groups, each is compared
            with the rest.
        other: A second table, in place of `by`. The two tables are then the groups.
        bins: For numbers with many values.

    >>> hf.screen([[7, 0], [7, 0], [7, 1], [7, 1]], by=list("aabb")).hellinger
    array([1., 0.])
    """
    bins = whole_number("bins", bins, least=2)
    plan = prepare([table, other], purpose=Purpose.SCREENING, by=by)
    columns, keys = plan.x.columns, plan.columns["by"]
    groups, labels, grouping = keys.values, list(keys.categories), keys.name
    if not 2 <= len(labels) <= _MOST_GROUPS:
        raise HowfarError(
            f"screening takes 2 to {_MOST_GROUPS} groups, and there are {len(labels):,}"
        )
    if len(labels) > max(_FEW_GROUPS, len(groups) / 2):
        raise HowfarError(
            f"most of the {len(labels)} groups have only one row; give {Option('by')} a column "
            "with a few values"
        )
    members = [np.flatnonzero(groups == group) for group in range(len(labels))]
    names = [
        f"with {grouping}={label}" if isinstance(grouping, str) else f"in {label}"
        for label in labels
    ]
    rows, tallies = _screened(columns, members, names, bins)
    table = {name: np.array([getattr(row, name) for row in rows.values()]) for name in _FIGURES}
    table["q_value"] = false_discovery_rates(table["p_value"])
    table["group"] = as_labels(labels[group] for _, group in rows)
    table["feature"] = as_labels(columns[at].name for at, _ in rows)
    table["kind"] = as_labels(columns[at].kind.value for at, _ in rows)
    table["difference"] = as_labels(row.difference for row in rows.values())
    excess = np.array([row.excess for row in rows.values()])
    order = np.lexsort((-table["hellinger"], -excess.clip(min=0), table["q_value"] > CLEAR))
    ranked = {name: values[order] for name, values in table.items()}
    return Screening(**ranked, notes=list(plan.notes), groups=labels, _tallies=tallies)


def _screened(
    columns: list[Column], members: list[Indices], names: list[str], bins: int
) -> tuple[dict[tuple[int, int], _Row], dict[Hashable, tuple[list[Any], Indices]]]:
    """A row for each position of a column and each group, and each column's counts.

    The most telling columns get more shuffles, or in a wide table no q-value could be small.
    """
    compared = range(len(names) if len(names) > 2 else 1)
    rows: dict[tuple[int, int], _Row] = {}
    tallies: dict[Hashable, tuple[list[Any], Indices]] = {}

    def work(batches: int, task: tuple[int, Sequence[int]]) -> None:
        position, groups = task
        tally = tally_of(columns[position], members, bins)
        tallies[tally.column.name] = tally.headings, tally.counts
        for group in groups:
            both = names[group], names[1] if len(names) == 2 else "in the rest"
            rows[position, group] = _row(tally, group, both, batches)
        advance(batches == 1)

    with resources.progress("screening", len(columns)) as advance:
        resources.run(partial(work, batches := 1), [(at, compared) for at in range(len(columns))])
        while batches < _MOST_BATCHES:
            unequalled = sum(row.as_far == 0 for row in rows.values())
            least_q = 2 / (batches * BATCH) * len(rows) / max(1, unequalled)
            close = [(at, [group]) for (at, group), row in rows.items() if row.as_far < 3]
            if not unequalled or least_q < CLEAR / 2:
                break
            resources.run(partial(work, batches := batches * 4), close)
    return dict(sorted(rows.items())), tallies


def _row(tally: Tally, group: int, names: tuple[str, str], batches: int) -> _Row:
    counts, moved, overlap, tests = tally.against_the_rest(group), np.nan, np.nan, 1
    as_far, usual = of_counts(*counts, batches)
    samples = ranked = tally.samples(group)
    if tally.with_infinite is not None:
        ranked = replace(tally, ordered=tally.with_infinite).samples(group)
    ks = np.nan if ranked is None else kolmogorov_smirnov(*ranked)
    if samples is not None:
        moved, overlap = line.between_samples(*samples)
        # Bins hide a change inside the last one, which the Wasserstein distance sees.
        as_far, tests = min(as_far, of_samples(*samples, batches)), 2
    p_value = min(1, tests * (1 + as_far) / (batches * BATCH))
    words, distance = difference(tally, group, names), float(hellinger(*counts))
    psi = stability_index(*counts)
    return _Row(distance, moved, overlap, p_value, ks, psi, words, as_far, distance - usual)
