"""Whether a large file can stay on disk, and its side if so. Either way, the result is the same."""

from copy import copy
from dataclasses import replace

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.cli.inputs.columns import choose_columns, say_left_out
from howfar.cli.inputs.sources import Source, offer_columns
from howfar.cli.options import Choosing
from howfar.cli.terminal import say, silently
from howfar.errors import HowfarError
from howfar.items.records import Records, Table
from howfar.reader.identifiers import is_named_like_id
from howfar.reader.large import labelled


def settle_streaming(sources: list[Source], asked: Measure | None, choosing: Choosing) -> None:
    """Read a large file whole, unless its first rows lead to the decisions that all would."""
    if not any(source.large for source in sources):
        return
    trial = list(map(copy, sources))
    try:
        with silently():
            choose_columns(trial, asked, as_points=False)
    except HowfarError:  # which all the rows may not bear out
        trial = sources
    for source, tried in zip(sources, trial, strict=True):
        if source.large is None:
            continue
        if not source.large.holds_numbers(tried.offered) or not _head_tells_kinds(source):
            say(f"reading {source.sheet.title} whole, since not only plain numbers are in play")
            source.read_whole()
    offer_columns(sources, choosing)


def _head_tells_kinds(source: Source) -> bool:
    """Whether the columns of strings are text throughout, and the first as unique as it seems."""
    assert source.large is not None
    first = next(iter(source.sheet.columns))
    for name in source.large.string_columns():
        if name == source.label or is_named_like_id(name):
            continue
        seems_unique = name == first and name in source.identifiers()
        if not source.reader.is_text(name) or not source.large.is_text(name, seems_unique):
            return False
    return True


def side_of(source: Source, head: Table, complete_only: bool) -> Records:
    """The columns of `head`, over all the file's rows."""
    if source.large is None:
        return head
    grid = source.large.grid(source.offered)
    if complete_only and grid.extent[2]:
        lacking = np.concatenate(grid.survey(lambda block: np.isnan(block).any(axis=1)))
        say_left_out(source, lacking, source.offered, np.flatnonzero(lacking) + 1)
        source.rows = np.flatnonzero(~lacking)
        blocks = [grid.block(rows)[~lacking[rows]] for rows in grid.blocks()]
        grid = replace(grid, array=np.concatenate(blocks), chosen=None)
    return labelled(grid, head.names, source.labels)
