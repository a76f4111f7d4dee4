"""Picks how a row measure runs on what it is given: dense rows, sparse rows or documents."""

from dataclasses import replace
from typing import Any

import numpy as np

from howfar import settings
from howfar.catalogue.rows import RowComparison, RowMeasure
from howfar.catalogue.setting import Setting, make_setting
from howfar.data.chunked import Chunked, holds_plain_numbers, is_dask_array
from howfar.data.inputs import as_record, as_records
from howfar.data.items import as_labels
from howfar.data.records import Records
from howfar.errors import HowfarError
from howfar.results import Explanation
from howfar.text.documents import Documents, as_rows

_MOST_DENSE_CELLS = 2_000_000_000


def setting_for(measure: RowMeasure, x: Records, y: Records, reference: Records | None) -> Setting:
    options = {**measure._accepted(), **measure.options}
    if options.get("reference") is not None:
        reference = as_records(options["reference"], "the reference")
    return make_setting(measure.name, measure.rows, options, x, y, reference)


def bind(measure: RowMeasure, x: Any, y: Any | None, bare: bool) -> RowComparison:
    """`bare` is for two single items, which are too few to learn from."""
    titles = ("a", "b") if bare else ("x", "y")
    if isinstance(x, Documents) or isinstance(y, Documents):
        return _bind_documents(measure, x, y, titles, bare)
    read = as_record if bare else _as_side
    left = read(x, titles[0])
    right = left if y is None and not bare else read(y, titles[1])
    return _bind_rows(measure, setting_for(measure, left, right, None if bare else right))


def _as_side(given: Any, title: str) -> Records:
    client = settings.current().client
    if client is not None and is_dask_array(given) and holds_plain_numbers(given):
        return Chunked.of(given, title, client)
    return as_records(given, title)


def _bind_rows(measure: RowMeasure, setting: Setting) -> RowComparison:
    if not any(hasattr(side, "matrix") for side in setting.sides):
        return RowComparison(measure, setting)
    from howfar.catalogue.sparse import SparseComparison, stays_sparse

    if stays_sparse(measure, setting):
        return SparseComparison(measure, setting)
    cells = sum(len(side) * setting.width for side in setting.sides)
    if cells > _MOST_DENSE_CELLS or getattr(setting.x, "empty_is_undefined", False):
        cause = "a missing value" if setting.gaps else measure.name
        raise HowfarError(
            f"with {cause}, every zero of these sparse rows would have to be read; "
            "choose a measure such as cosine, jaccard or euclidean"
        )
    return RowComparison(measure, setting)


def _bind_documents(
    measure: RowMeasure, x: Any, y: Any | None, titles: tuple[str, str], bare: bool
) -> RowComparison:
    reference = measure.options.get("reference")
    sides = {titles[0]: x} if y is None else {titles[1]: y, titles[0]: x}
    model = next(side for side in (x, y) if isinstance(side, Documents))
    if reference is not None:
        sides = {"the reference": reference, **sides}
    elif bare and model.weighting == "tfidf":
        raise HowfarError(
            "tfidf learns from the corpus, and two documents are too few; "
            f"give it the whole one: hf.measure({measure.name!r}, reference=...)"
        )
    rows = as_rows(sides, name_terms=bare or "weights" in measure.options)
    left, right = rows[titles[0]], rows[titles[y is not None]]
    if bare and (len(left), len(right)) != (1, 1):
        raise HowfarError("a and b must be one document each, such as documents[3]")
    options = {**measure._accepted(), **measure.options}
    setting = make_setting(
        measure.name, measure.rows, options, left, right, next(iter(rows.values()))
    )
    comparison = _bind_rows(measure, setting)
    if bare:
        texts = (
            model._alike(side, title).texts[0] for side, title in zip((x, y), titles, strict=True)
        )
        comparison.with_evidence = lambda found: _with_passages(found, setting, model, *texts)
    return comparison


def _with_passages(
    found: Explanation, setting: Setting, options: Documents, first: str, second: str
) -> Explanation:
    """For documents, the table lists the shared terms, by the product of their weights."""
    from howfar.text.evidence import shared_passages

    a, b = (side.numbers(slice(0, 1))[0] for side in (setting.x, setting.y))
    shared = np.flatnonzero(a * b)
    shared = shared[np.argsort(-(a * b)[shared], kind="stable")]
    terms, shares = (
        [setting.x.column_name(term) for term in shared.tolist()],
        (a * b)[shared] / (a @ b or 1),
    )
    table = {"term": as_labels(terms), "left": a[shared], "right": b[shared], "share": shares}
    passages = shared_passages(first, second, options)
    return replace(
        found,
        _table=table,
        shares=dict(zip(terms, shares.tolist(), strict=True)),
        passages=passages,
    )
