"""What the report shows of each top pair."""

from collections.abc import Callable

import numpy as np

from howfar import verbs
from howfar.arrays import Indices
from howfar.cli.inputs.job import Job
from howfar.data.records import Table
from howfar.report.page import Evidence, pieces
from howfar.results import cell_text
from howfar.text.documents import Documents

_MOST_PAIRS, _MOST_COLUMNS = 20, 300


def evidence_for(
    job: Job, left: Indices, right: Indices, distances: np.ndarray
) -> Callable[[], list[Evidence]]:
    def closest() -> list[Evidence]:
        order = np.argsort(distances, kind="stable")[: 2 * _MOST_PAIRS]
        ends = zip(left[order].tolist(), right[order].tolist(), strict=True)
        # Within one file, two rows are often each other's nearest.
        distinct = {
            end if job.y is not None else tuple(sorted(end)): at
            for end, at in zip(ends, order, strict=True)
        }
        return [
            _one(job, int(left[at]), int(right[at]), distances[at]) for at in distinct.values()
        ][:_MOST_PAIRS]

    return closest


def _one(job: Job, left: int, right: int, distance: float) -> Evidence:
    x, y, score = job.sides[0], job.sides[-1], f"distance {distance:.4g} {job.unit or ''}"
    if job.measure.has_similarity:
        score = f"similarity {1 - distance:.4g}"
    if isinstance(x, dict):
        a, b = list(x)[left], list(y)[right]
        flows = verbs.explain(x[a], y[b], job.measure)._summary()
        return Evidence(a, b, score, summary=f"By row: {flows or 'nothing moves'}.")
    heading = cell_text(x.labels[left]), cell_text(y.labels[right]), score
    if isinstance(x, Documents):
        from howfar.text.evidence import shared_spans

        texts = x.texts[left], y.texts[right]
        return Evidence(*heading, texts=list(map(pieces, texts, shared_spans(*texts, x))))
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
