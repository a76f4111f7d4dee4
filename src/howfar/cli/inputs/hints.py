"""Notes on data that was read as asked, but is likely not what was meant. They decide nothing."""

import numpy as np

from howfar.catalogue.measure import Measure, RowMeasure
from howfar.cli.terminal import say
from howfar.errors import listing
from howfar.items.columns import Kind
from howfar.items.records import Table
from howfar.reader.identifiers import may_be_id
from howfar.reader.names import axes_named

_BLANK_MARKS = ("-", "--", "?", "\N{EN DASH}", "\N{EM DASH}")
_RULING_SHARE = 0.99


def give_hints(table: Table, measure: Measure, is_normalized: bool) -> None:
    # In a short table, any text may happen not to repeat.
    telling = [c for c in table.columns if c.kind is not Kind.TEXT or len(table) >= 10]
    if naming := list(filter(may_be_id, telling)):
        names = listing([repr(column.name) for column in naming], 3)
        has_text = any(column.kind is Kind.TEXT for column in naming)
        say(
            f"{names} may only name the rows, yet is compared; see --id and --exclude"
            + (", or --text to compare it by its wording" if has_text else "")
        )
    if not measure._on_earth and {(0,), (1,)} <= {
        axes_named(one.name, True) for one in table.columns
    }:
        say("if two of these columns are degrees on the earth, give --measure great_circle")
    marks = {mark for c in table.columns for mark in _BLANK_MARKS if mark in c.categories}
    for mark in sorted(marks):
        say(f"{mark!r} is compared as a value; if it means no answer, give --na={mark}")
    if (
        isinstance(measure, RowMeasure)
        and measure.needs_one_scale
        and not is_normalized
        and "weights" not in measure.options
    ):
        _hint_at_scales(table)


def _hint_at_scales(table: Table) -> None:
    if len(table.columns) < 2 or len(table) < 10 or not table.is_numeric:
        return
    sample = np.ma.masked_invalid(table.numbers(slice(None, None, 1 + len(table) // 2000)))
    with np.errstate(all="ignore"):
        variances = sample.var(axis=0).filled(0)
    if variances.max() > _RULING_SHARE * variances.sum():
        say(
            f"{table.column_name(int(variances.argmax()))!r} has far larger numbers than the other "
            "columns, and all but decides the result; --normalize standard evens them out"
        )
