"""The pairs of texts that `match` makes when it is given no limit."""

import numpy as np

from howfar.catalogue.comparison import Comparison
from howfar.engine.rules import Rules
from howfar.errors import Option
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.runtime.arrays import Indices
from howfar.text.documents import Documents


def linked_texts(plan: Plan, comparison: Comparison) -> tuple[Indices, Indices] | None:
    """The links that the rules allow, one to one. None unless texts are compared by spelling."""
    searched = plan.y
    if not isinstance(searched, Documents) or searched.model or searched.token == "code":
        return None
    if not (len(comparison.x) and len(comparison.y)):
        return None
    from howfar.linkage.rows import in_turn, link_of_rows, linkage  # loads Polars

    sources = [side.items if side.dataset is None else side.dataset for side in plan.operands]
    found = linkage(prepare(sources, purpose=Purpose.LINKING))
    rules = comparison.rules or Rules.none((len(comparison.x), len(comparison.y)))
    keys = (
        np.where((links < 0) | (groups < 0), -1, groups.astype(np.int64) * len(found.first) + links)
        for links, groups in zip(link_of_rows(found, len(plan.x)), rules.same, strict=True)
    )
    left, right = in_turn(*keys)
    plan.notes.add(
        "only texts that are likely to be the same thing are paired; ",
        Option("at_least"),
        " sets a limit of your own",
    )
    is_allowed = rules.allow(left, right)
    return left[is_allowed], right[is_allowed]
