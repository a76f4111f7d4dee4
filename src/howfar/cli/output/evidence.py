"""What the report shows of each top pair."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

import howfar as hf
from howfar import verbs
from howfar.catalogue.strings import StringMeasure
from howfar.errors import shortened
from howfar.reader.dataset import Dataset, GroupedDataset
from howfar.report.page import Evidence
from howfar.results import cell_text
from howfar.results.found import Neighbors, Pairs
from howfar.runtime.arrays import Indices, Scores
from howfar.text.documents import Documents
from howfar.verbs.backdrop import ComparisonBackdrop

_MOST_PAIRS, _MOST_COLUMNS = 20, 300


def ends_of(found: Neighbors | Pairs) -> tuple[Indices, Indices, Scores]:
    """The two items and the distance in each row of the result's table."""
    if isinstance(found, Pairs):
        return found.left, found.right, found.distances
    filled = np.nonzero(found.indices >= 0)
    return filled[0], found.indices[filled], found.distances[filled]


def evidence_page(
    found: Neighbors | Pairs, paragraphs: Sequence[str] = ()
) -> tuple[str, dict[str, Any]]:
    """The template, and what it shows of the closest pairs."""
    (left, right, distances), backdrop = (
        ends_of(found),
        cast(ComparisonBackdrop, found.question.source),
    )
    distinct: dict[tuple[int, ...], int] = {}
    for at in np.argsort(distances, kind="stable")[: 2 * _MOST_PAIRS].tolist():
        ends = int(left[at]), int(right[at])
        # Within one file, two rows are often each other's nearest.
        distinct.setdefault(tuple(sorted(ends)) if backdrop.plan.is_alone else ends, at)
    shown = list(distinct.values())[:_MOST_PAIRS]
    evidence = [
        _one(backdrop, left[at : at + 1], right[at : at + 1], distances[at]) for at in shown
    ]
    return "page.html", {"evidence": evidence, "paragraphs": [*paragraphs, *_for_scale(backdrop)]}


def _for_scale(backdrop: ComparisonBackdrop) -> list[str]:
    """The top of a list looks damning without the score of an ordinary pair beside it."""
    measure = backdrop.comparison.measure
    if not (isinstance(backdrop.plan.x, Documents) and measure.has_similarity):
        return []
    distances, weights, total = backdrop.distribution(np.empty(0))
    defined = ~np.isnan(distances)
    if total < 6 or not defined.any():
        return []
    typical = 1 - np.quantile(
        distances[defined], 0.5, weights=weights[defined], method="inverted_cdf"
    )
    return [
        f"For scale: a typical pair of these documents has a similarity of {typical:.2f}, where 1 "
        "means the same. Some pairs always come top, so being listed is no evidence by itself."
    ]


def _one(backdrop: ComparisonBackdrop, left: Indices, right: Indices, distance: float) -> Evidence:
    plan, measure = backdrop.plan, backdrop.comparison.measure
    first, last = (cast(Dataset, plan.operands[at].dataset) for at in (0, -1))
    a, b = plan.x.take(left), plan.y.take(right)
    score = f"distance {distance:.4g} {measure.unit or ''}"
    if measure.has_similarity and measure.one_order:
        score = f"similarity {1 - distance:.4g}"
    heading = cell_text(a.labels[0]), cell_text(b.labels[0]), score
    if isinstance(last, GroupedDataset):
        (moved,) = hf.compare(first, last, measure, rows=(a.labels[0], b.labels[0])).explanations
        return Evidence(*heading, summary=f"By row: {moved.summary() or 'nothing moves'}.")
    if "bins" in measure.options:
        return Evidence(*heading)
    if isinstance(measure, StringMeasure):
        texts = a.strings[0], b.strings[0]
        edits = ", ".join(map(str, verbs.explain(*texts, measure).shares)) or "they are equal"
        return Evidence(
            *heading, texts=[[(one, "")] for one in texts], summary=shortened(edits, 400)
        )
    if isinstance(a, Documents):
        from howfar.cli.output.passages import passage_evidence

        return passage_evidence(heading, a, b)
    cells = []
    for at, pairing in enumerate(plan.pairing[:_MOST_COLUMNS]):
        (ours,), (theirs,) = pairing.columns[0], pairing.columns[-1]
        value = a.column(at).cell(0)
        agree = value is not None and bool(value == b.column(at).cell(0))
        cells.append((str(theirs), first.typed(ours, left)[0], last.typed(theirs, right)[0], agree))
    return Evidence(*heading, cells)
