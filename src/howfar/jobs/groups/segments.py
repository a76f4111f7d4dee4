"""Segments around real items: k-medoids, under any measure."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.balanced import Balanced
from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.messages import HowfarError, Option, counted, install_hint, warn
from howfar.core.resources import whole_number
from howfar.data.base import Items
from howfar.data.records import Records
from howfar.engine.best import Best
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import Skip
from howfar.engine.scorers.base import all_scores
from howfar.index.store import Index
from howfar.jobs.groups.results import Segments
from howfar.jobs.groups.words import outcomes, sets_apart
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.base import Question, thinned
from howfar.verbs.steps import question_of, warn_undefined

_MAPPED = 800
_MOST_STARTS, _FEWEST_STARTS, _PAIRS_FOR_STARTS = 8, 3, 200_000_000


def segments(x: Any, k: int, measure: MeasureLike = None) -> Segments:
    """Splits the items into k segments, each around its most typical item.

    It needs the `segments` extra. Where the matrix of distances would pass `memory=`, the typical
    items are chosen from a sample, with a warning. Every item still goes to its nearest.

    Args:
        x: A collection of items.
        k: How many segments.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.

    >>> hf.segments([[0], [1], [2], [50], [51], [52]], 2).labels
    array([0, 0, 0, 1, 1, 1])
    """
    k, plan = whole_number("k", k, least=2), prepare([x], measure, purpose=Purpose.GROUPS)
    if plan.measure.range[0] < 0:
        raise HowfarError(
            f"segments needs a distance that is never negative, and {plan.measure.name} can be"
        )
    comparison, dataset = plan.bind(), plan.operands[0].dataset
    sample = _sample(comparison, k)
    matrix = _matrix(comparison, sample)
    medoids, labels = _with_enough(comparison, sample[_medoids(matrix, k)], k)
    medoids = medoids[np.lexsort((medoids, -np.bincount(labels[labels >= 0], minlength=k)))]
    labels, distances = _assigned(comparison, medoids)
    if len(lost := np.flatnonzero(labels < 0)):
        warn_undefined(comparison, lost, np.full(len(lost), medoids[0]))

    widths = _silhouettes(matrix, labels[sample], k)
    counts = np.bincount(labels[sample].clip(0), minlength=k)
    by_segment = np.bincount(labels[sample].clip(0), widths, k) / counts.clip(1)
    mapped = np.append(medoids, np.setdiff1d(sample[thinned(len(sample), _MAPPED)], medoids))
    return Segments(
        labels,
        medoids,
        distances,
        float(widths.mean()),
        _question(plan, comparison),
        by_segment,
        sets_apart(_as_people_know_them(comparison.x, dataset), labels, k),
        {} if dataset is None else outcomes(dataset, labels, k),
        mapped,
        _matrix(comparison, mapped),
        _index_maker(plan, comparison, medoids),
    )


def _index_maker(plan: Plan, comparison: Comparison, medoids: Indices) -> Callable[[], Index]:
    """A function that indexes the medoids, measured as they were among all the items."""
    measure, encoder, dataset = comparison.measure, comparison.encoder, plan.operands[0].dataset
    is_table = dataset is not None and isinstance(plan.x, Records)
    items: Any = dataset if is_table else plan.x.own_copy()
    is_normalized = is_table and items.options.normalize is not None
    options = dict(measure.options)
    # Scales spare keeping every row, but do not tell what gap to expect of a blank.
    if isinstance(encoder, Balanced) and not (is_normalized or plan.x.has_gaps):
        options = {name: options[name] for name in options.keys() - {"reference", "outcome"}}
        options["scales"] = {term.name: term.mean for term in encoder.terms}
        if "outcome" in measure.options:
            options["weights"] = {
                comparison.x.column_name(at): term.weight  # type: ignore[attr-defined]
                for term in encoder.terms
                for at in term.positions
            }
    elif "reference" in measure.accepted_options():
        has_learned = is_normalized or (encoder is not None and encoder.has_learned)
        if has_learned or getattr(items, "weighting", None) == "tfidf":
            options.setdefault("reference", items)
    return partial(Index, items.take(medoids), replace(measure, options=options))


def _sample(comparison: Comparison, k: int) -> Indices:
    """The items to fit on: all that can be compared, if their matrix fits the memory budget."""
    usable = np.delete(np.arange(len(comparison.x)), comparison.undefined_items()[0])
    if len(usable) <= k:
        raise HowfarError(
            f"{k:,} segments need more than {k:,} rows, and there are {len(usable):,}"
        )
    most = math.isqrt(int(0.8 * resources.current().memory) // comparison.dtype.itemsize)
    if len(usable) > most:
        if most <= 2 * k:
            raise HowfarError(f"{k:,} segments need more working space; raise {Option('memory')}")
        warn(
            f"the distances of {len(usable):,} rows would pass {Option('memory')}, so the typical "
            f"rows and the silhouette come from a sample of {most:,}; every row still goes to its "
            "nearest"
        )
    return usable[thinned(len(usable), most)]


def _matrix(comparison: Comparison, items: Indices) -> Scores:
    """The distances between these items. A pair that has no distance counts as the farthest."""
    side = comparison.left.take(items)
    matrix = all_scores(choose_scorer(comparison.scoring(Goal.DISTANCE), side, side))
    if not np.isfinite(matrix.max()):
        farthest = max(row[np.isfinite(row)].max(initial=0) for row in matrix)
        for row in matrix:
            row[~np.isfinite(row)] = farthest
    return matrix


def _medoids(matrix: Scores, k: int) -> Indices:
    """The best of several seeded runs of FasterPAM. There are fewer than k if few items differ."""
    try:
        import kmedoids
    except ImportError:
        raise HowfarError(f"segments needs {install_hint('segments')}") from None
    distinct = np.flatnonzero([not (row[:at] == 0).any() for at, row in enumerate(matrix)])
    if len(distinct) <= k:
        return distinct
    starts, runs = int(np.clip(_PAIRS_FOR_STARTS // matrix.size, _FEWEST_STARTS, _MOST_STARTS)), []
    with resources.progress("finding segments", starts) as advance:
        for seed in range(starts):
            medoids, loss = np.random.default_rng(seed).choice(distinct, k, replace=False), np.inf
            while True:  # one pass at a time, which lets Ctrl-C through
                # The library reads down the columns, and the transpose has those in a row.
                fit = kmedoids.fasterpam(matrix.T, medoids.astype(np.uint64), 1, n_cpu=1)
                if fit.loss >= loss * (1 - 1e-9):
                    break
                medoids, loss = fit.medoids.astype(np.int64), fit.loss
            runs.append((loss, medoids.tolist()))
            advance(1)
    return np.array(min(runs)[1])


def _assigned(comparison: Comparison, medoids: Indices) -> tuple[Indices, Scores]:
    side = comparison.left
    scorer = choose_scorer(comparison.scoring(Goal.CLOSEST), side, side.take(medoids))
    scorer.run(best := Best(scorer.shape, 1, scorer.dtype), Skip.NOTHING)
    labels, distances = best.by_row()
    return labels[:, 0], distances[:, 0]


def _with_enough(comparison: Comparison, medoids: Indices, k: int) -> tuple[Indices, Indices]:
    """The medoids, filled up to k, and the labels. A sample may lack the rare rows needed."""
    labels, distances = _assigned(comparison, medoids)
    while len(medoids) < k:
        if not np.nanmax(distances) > 0:
            raise HowfarError(
                f"{k:,} segments are too many: there are only "
                f"{counted(len(medoids), 'distinct row')}"
            )
        medoids = np.append(medoids, np.nanargmax(distances))
        labels, distances = _assigned(comparison, medoids)
    return medoids, labels


def _silhouettes(matrix: Scores, labels: Indices, k: int) -> Floats:
    """For each item: how much nearer its own segment is than the next, on average."""
    members, each = labels[:, None] == np.arange(k), np.arange(len(labels))
    sizes, totals = members.sum(axis=0), (matrix @ members.astype(matrix.dtype)).astype(np.float64)
    inside = (totals[each, labels] - matrix.diagonal()) / (sizes[labels] - 1).clip(1)
    nearest = np.where(members | (sizes == 0), np.inf, totals / sizes.clip(1)).min(axis=1)
    larger = np.maximum(inside, nearest)
    counts = (sizes[labels] > 1) & np.isfinite(nearest) & (larger > 0)
    return np.divide(nearest - inside, larger, out=np.zeros(len(inside)), where=counts)


def _question(plan: Plan, comparison: Comparison) -> Question:
    """The question behind the segments, with a row for each item that is left in an index."""
    question, count = question_of(plan, comparison), len(comparison.x)
    labels = question.positions[0] if question.labels[0] is None else question.labels[0]
    return replace(
        question, shape=(count, count), labels=(labels, labels), source=None, positions=(None, None)
    )


def _as_people_know_them(items: Items, dataset: Any) -> Items:
    is_normalized = dataset is not None and dataset.options.normalize is not None
    return dataset.all_features() if is_normalized and isinstance(items, Records) else items
