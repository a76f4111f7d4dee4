"""`outcome=` as the name of a column: the weights that are learned from it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.catalogue.row_comparison import aligned_for
from howfar.encoding.balanced import Balanced
from howfar.errors import listing
from howfar.items.records import Records
from howfar.reader.dataset import Dataset
from howfar.reader.names import joint_columns
from howfar.runtime.notes import Notes

_MOST_SHOWN = 40


def column_named(measure: Measure, lead: Dataset) -> list[Hashable]:
    """The outcome's column, if the measure names one."""
    if not np.isscalar(outcome := measure.options.get("outcome")):
        return []
    return [lead.named_column(outcome, "outcome")]


def with_learned_weights(measure: Measure, lead: Dataset, table: Records, notes: Notes) -> Measure:
    """The measure with weights in place of its outcome. The dataset keeps them."""
    if not (named := column_named(measure, lead)):
        return measure
    rest = {name: value for name, value in measure.options.items() if name != "outcome"}
    settled = {name: value for name, value in rest.items() if name != "reference"}
    kinds = [table.column(at).kind.value for at in range(table.shape[1])]
    weighing = [rest.get(name) for name in ("weights", "scales")]
    key = repr((named, table.names, kinds, weighing, lead.options.normalize))
    if key not in lead.learned:
        outcome = lead.reader.column(named[0])
        joint = joint_columns(tuple(table.names or ()))
        learner: Any = replace(measure, options=settled | {"outcome": outcome}, joint=joint)
        given = aligned_for(learner, table, table, table)
        lead.learned[key] = {
            term.name: (term.weight, [given.x.column_name(at) for at in term.positions])
            for term in Balanced.fit(given).terms
        }
    learned = lead.learned[key]
    heaviest = sorted(learned, key=lambda name: -learned[name][0])
    shown = [f"{name} {learned[name][0]:.2f}" for name in heaviest]
    notes.add(f"weights learned from {named[0]!r}: {listing(shown, _MOST_SHOWN)}")
    weights = dict.fromkeys(table.names or (), 0.0)
    weights |= {name: weight for weight, names in learned.values() for name in names}
    return replace(measure, options=rest | {"weights": weights})
