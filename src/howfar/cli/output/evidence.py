"""What the report shows of each top pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from howfar import verbs
from howfar.catalogue.strings import StringMeasure
from howfar.cli.inputs.job import Job
from howfar.cli.output.delivery import Page
from howfar.cli.terminal import transcript
from howfar.errors import shortened
from howfar.items.records import Table
from howfar.report.page import Evidence
from howfar.results import cell_text
from howfar.results.found import Neighbors, Pairs
from howfar.runtime.arrays import Indices, Scores
from howfar.text.documents import Documents

_MOST_PAIRS, _MOST_COLUMNS = 20, 300


def evidence_for(
    job: Job,
    left: Indices,
    right: Indices,
    distances: Scores,
    found: Neighbors | Pairs,
    paragraphs: Sequence[str] = (),
) -> Page:
    def closest() -> tuple[str, dict[str, Any]]:
        order = np.argsort(distances, kind="stable")[: 2 * _MOST_PAIRS]
        distinct: dict[tuple[int, ...], int] = {}
        for at in order.tolist():
            ends = int(left[at]), int(right[at])
            # Within one file, two rows are often each other's nearest.
            distinct.setdefault(ends if job.y is not None else tuple(sorted(ends)), at)
        shown = list(distinct.values())[:_MOST_PAIRS]
        evidence = [_one(job, int(left[at]), int(right[at]), distances[at]) for at in shown]
        return "page.html", {
            "evidence": evidence,
            "paragraphs": [*paragraphs, *_for_scale(job, found)],
        }

    return closest


def _for_scale(job: Job, found: Neighbors | Pairs) -> list[str]:
    """The top of a list looks damning without the score of an ordinary pair beside it."""
    if not (
        transcript.may_accuse
        and isinstance(job.x, Documents)
        and job.measure.has_similarity
        and found._question.source
    ):
        return []
    distances, weights, total = found._question.source.distribution(np.empty(0))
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


def _one(job: Job, left: int, right: int, distance: float) -> Evidence:
    x, y, score = job.sides[0], job.sides[-1], f"distance {distance:.4g} {job.unit or ''}"
    if job.measure.has_similarity and job.measure.one_order:
        score = f"similarity {1 - distance:.4g}"
    if isinstance(x, dict):
        a, b = list(x)[left], list(y)[right]
        flows = verbs.explain(x[a], y[b], job.measure)._summary()
        return Evidence(a, b, score, summary=f"By row: {flows or 'nothing moves'}.")
    heading = cell_text(x.labels[left]), cell_text(y.labels[right]), score
    if isinstance(job.measure, StringMeasure):
        a, b = x.texts[left], y.texts[right]
        edits = ", ".join(map(str, verbs.explain(a, b, job.measure).shares)) or "they are equal"
        return Evidence(*heading, texts=[[(a, "")], [(b, "")]], summary=shortened(edits, 400))
    if isinstance(x, Documents):
        from howfar.cli.output.passages import passage_evidence

        return passage_evidence(heading, x[left], y[right])
    if not (isinstance(x, Table) and isinstance(y, Table)):
        return Evidence(*heading)
    cells = []
    for at in range(min(x.shape[1], _MOST_COLUMNS)):
        typed = [
            source.typed(source.offered[at])[row]
            for source, row in ((job.sources[0], left), (job.sources[-1], right))
        ]
        value = x.column(at).cell(left)
        agree = value is not None and bool(value == y.column(at).cell(right))
        cells.append((job.sources[-1].offered[at], typed[0], typed[1], agree))
    return Evidence(*heading, cells)
