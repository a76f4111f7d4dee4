"""howfar nearest"""

from typing import Annotated

import howfar as hf
from howfar.cli.delivery import deliver_pairs
from howfar.cli.keywords import column_or_number, measure_of, read_files, sides, typed_flags
from howfar.cli.options import Comparing, Costs, File, Many, Other, Output, Ruling, Show, option
from howfar.core.messages import HowfarError


def nearest(
    file: File,
    other: Other = None,
    k: Annotated[int | None, option("-k --k", "Neighbors for each row; 5 by default.")] = None,
    at: Annotated[Many, option("LAT,LON", "The query is this place.")] = None,
    rows: Annotated[Many, option("ID", "The query is this row of FILE.")] = None,
    beyond: Annotated[float | None, option("D", "Only rows whose nearest is farther.")] = None,
    within: Annotated[float | None, option("D", "Only neighbors that are this near.")] = None,
    demand: Annotated[str | None, option("COLUMN", "Say what share of it is within D.")] = None,
    costs: Costs = None,
    *,
    comparing: Comparing,
    ruling: Ruling,
    output: Output,
    show: Show = None,
) -> None:
    """For each row of FILE, its nearest rows in OTHER, or in FILE itself.

    Example: howfar nearest hospitals.csv --at 46.9,7.4 --where 'beds>=100' -k 3
    """
    if other is not None and (at or rows):
        raise HowfarError("--at and --rows search FILE itself; with two files, give --where-first")
    # The rows that are asked about need not meet the conditions themselves.
    among = comparing.choosing.where if rows and not comparing.choosing.by else None
    where = None if among else comparing.choosing.where
    datasets = read_files([file, other], comparing, show=show, where=where)
    measure = measure_of(comparing.measuring, datasets[-1], beyond=beyond, within=within)
    most = max(1, len(datasets[-1]))
    neighbors = hf.nearest(
        *sides(datasets),
        measure,
        k=most if k is not None and k > most and beyond is None else k,
        among=among,
        at=at or None,
        rows=rows or None,
        beyond=beyond,
        within=within,
        demand=column_or_number(demand, datasets[0]),
        costs=costs,
        **typed_flags(ruling),
    )
    deliver_pairs(neighbors, output)
