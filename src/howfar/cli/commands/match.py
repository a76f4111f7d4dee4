"""howfar match"""

from pathlib import Path
from typing import Annotated

import howfar as hf
from howfar.cli.delivery import deliver_pairs, save_table
from howfar.cli.keywords import column_or_number, measure_of, read_files, typed_flags
from howfar.cli.options import Comparing, Costs, File, Output, Ruling, Show, argument, option
from howfar.cli.terminal import say
from howfar.core.messages import counted, listing
from howfar.results.base import as_polars
from howfar.results.found import Matching

_BALANCED = 0.1


def match(
    file: File,
    other: Annotated[Path, argument("The rows to choose from.", "OTHER")],
    k: Annotated[int, option("-k --k", "The most for each row of FILE.")] = 1,
    within: Annotated[
        float | None, option("D", "Make a pair only for what it gains below D.")
    ] = None,
    at_least: Annotated[float | None, option("S", "Make no pair that is less similar.")] = None,
    capacity: Annotated[str | None, option("COLUMN", "How many each row of OTHER takes.")] = None,
    demand: Annotated[str | None, option("COLUMN", "How many each row of FILE asks for.")] = None,
    unmatched: Annotated[Path | None, option("FILE", "Write the rows left over here.")] = None,
    costs: Costs = None,
    *,
    comparing: Comparing,
    ruling: Ruling,
    output: Output,
    show: Show = None,
) -> None:
    """Gives each row of FILE its own row of OTHER, at the least total distance.

    Example: howfar match cases.csv controls.csv --same sex --normalize standard
    """
    x, y = read_files([file, other], comparing, show=show)
    measure = measure_of(comparing.measuring, y, within=within)
    amounts = {"capacity": column_or_number(capacity, y), "demand": column_or_number(demand, x)}
    limits = {"within": within, "at_least": at_least}
    matching = hf.match(x, y, measure, k=k, costs=costs, **limits, **amounts, **typed_flags(ruling))
    left_over = as_polars(matching.left_over_table())
    names = left_over["left"].to_list()
    is_forced = within is None and at_least is None and not y.options.text
    _summarize(matching, names, is_forced)
    if unmatched is not None:
        save_table(left_over, unmatched)
    deliver_pairs(matching, output, [f"Unmatched: {listing(names, 1000)}."] if names else [])


def _summarize(matching: Matching, left_over: list[str], is_forced: bool) -> None:
    count = matching.question.shape[0]
    matched = f"matched {count - len(left_over):,} of {counted(count, 'row')}"
    in_pairs = f"{matched}, in {counted(len(matching), 'pair')}"
    say(in_pairs if matching.amounts is None else matching.heading())
    if left_over:
        advice = "; --unmatched FILE gets them all" if len(left_over) > 20 else ""
        what = "unmatched" if matching.amounts is None else "not wholly placed"
        say(f"{what}: {listing(left_over, 20)}{advice}")
    if is_forced and len(matching):
        farthest = f"{matching.distances[-1]:,.4g} {matching.question.unit or ''}".strip()
        say(
            f"no pair was too poor to make, and the farthest is at {farthest}; "
            "--within or --at-least sets a limit"
        )
    if matching.balance:
        say(f"standardized differences, before and after: {listing(matching.balance_lines(), 40)}")
    if uneven := [name for name, (_, after) in matching.balance.items() if abs(after) > _BALANCED]:
        say(f"still unbalanced (over {_BALANCED}): {listing(uneven)}")
