"""The pairs of texts that `match` makes when it is given no limit."""

import numpy as np

from howfar.compare.comparison import Comparison
from howfar.engine.rules import Rules
from howfar.errors import Option
from howfar.runtime.arrays import Indices
from howfar.runtime.notes import Notes
from howfar.text.documents import Documents
from howfar.verbs.steps import Task


def linked_texts(task: Task, comparison: Comparison) -> tuple[Indices, Indices] | None:
    """The links that the rules allow, one to one. None unless texts are compared by spelling."""
    prepared = task.prepared
    searched = prepared.y
    if not isinstance(searched, Documents) or searched.model or searched.token == "code":
        return None
    if not (len(comparison.x) and len(comparison.y)):
        return None
    from howfar.linkage.rows import in_turn, link_of_rows, linkage  # loads Polars
    from howfar.reader.texts import as_dataset

    tables = [
        as_dataset(searched.like_these(side, title), title, {}) if dataset is None else dataset
        for side, dataset, title in zip(prepared.sides, prepared.datasets, "xy", strict=True)
    ]
    found = linkage(tables, Notes())
    rules = comparison.rules or Rules.none((len(comparison.x), len(comparison.y)))
    keys = (
        np.where((links < 0) | (groups < 0), -1, groups.astype(np.int64) * len(found.first) + links)
        for links, groups in zip(link_of_rows(found, len(tables[0])), rules.same, strict=True)
    )
    left, right = in_turn(*keys)
    prepared.notes.add(
        "only texts that are likely to be the same thing are paired; ",
        Option("at_least"),
        " sets a limit of your own",
    )
    is_allowed = rules.allow(left, right)
    return left[is_allowed], right[is_allowed]
