"""Sends a result where the options say: to the terminal or a pipe, a file, a picture, a page."""

import base64
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.cli import terminal
from howfar.cli.evidence import ends_of, evidence_page
from howfar.cli.options import Output
from howfar.core.messages import HowfarError, counted
from howfar.core.reading import guarding
from howfar.core.resources import config, current
from howfar.core.writing import check_destination, writing
from howfar.data.base import LazyLabels
from howfar.engine.workers import connected
from howfar.io.dataset import Dataset, GroupedDataset
from howfar.io.formats.maps import GEOJSON, lines_between
from howfar.io.formats.write import TABLE_SUFFIXES, write_table
from howfar.io.infer.roles import name_column
from howfar.results.base import Question, as_polars, cell_text
from howfar.results.explanation import Explanation
from howfar.results.found import Neighbors, Pairs

_FOR_PEOPLE = (".csv", ".tsv", ".xlsx")  # these get the names and the unit, as the terminal does
_PAGE_ROWS, _PAGE_COLUMNS = 500, 40
_SUFFIXES = {
    "output": TABLE_SUFFIXES,
    "plot": (".png", ".svg", ".pdf"),
    "report": (".html", ".htm"),
    "merged": TABLE_SUFFIXES,
    "unmatched": TABLE_SUFFIXES,
    "save": (),
}
"""The options that name a file to write, each with its suffixes. An empty list allows any."""
Page = Callable[[], dict[str, Any]]
"""Gives what a report shows besides the picture, the notes and the table, and its "template"."""


@contextmanager
def working(flags: dict[str, Any], spreads: bool) -> Iterator[None]:
    """Check where a command's results are to go, and apply the options on resources.

    `spreads` is for the commands that can run on a cluster. Within the block, reading any of the
    outputs is an error.
    """
    paths: list[Path] = []
    for name, suffixes in _SUFFIXES.items():
        if (path := flags.get(name)) is not None:
            may_be_map = spreads and name == "output"
            check_destination(path, (), (*suffixes, GEOJSON) if may_be_map else suffixes)
            if path.resolve() in map(Path.resolve, paths):
                raise HowfarError(f"two outputs would go to {path}; give each a file of its own")
            paths.append(path)
    if (cases := flags.get("cases")) and (cases.is_file() or not cases.absolute().parent.is_dir()):
        raise HowfarError(f"cannot make the folder {cases}")
    if (scheduler := flags.get("scheduler")) is not None and not spreads:
        raise HowfarError("--scheduler is for matrix, nearest, pairs and match; leave it out")
    with guarding(paths), ExitStack() as stack:
        resources = {"threads": flags["threads"], "memory": flags["memory"]}
        stack.enter_context(config(**resources, progress=sys.stderr.isatty()))
        if scheduler is not None:
            client = stack.enter_context(connected(scheduler, current().threads))
            stack.enter_context(config(client=client))
        yield


def deliver(
    table: pl.DataFrame, output: Output, result: Any, page: Page = dict, summary: Any = None
) -> None:
    """Write or print the table. A terminal gets the `summary` in its place, if there is one.

    `result` draws the picture, and gives the page its heading.
    """
    if _is_map(output):
        raise HowfarError("GeoJSON is for pairs of places, from nearest, pairs or match")
    files = pictures(table, output, result, page)  # first, so that a failure writes nothing
    if output.output is not None:
        save_table(table, output.output)
    write_all(files)
    if output.output is None:
        terminal.show(table, _unit(result), summary)


def _unit(result: Any) -> str | None:
    return getattr(getattr(result, "question", None), "unit", None)


def is_on_screen(output: Output) -> bool:
    """Whether a person reads the result, and not a file or a pipe."""
    return output.output is None and sys.stdout.isatty()


def _is_map(output: Output) -> bool:
    return output.output is not None and output.output.suffix.lower() == GEOJSON


def save_table(table: pl.DataFrame, path: Path) -> None:
    write_table(table, path)
    terminal.say(f"wrote {counted(len(table), 'row')} to {path}")


def write_all(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        with writing(path) as draft:
            draft.write_bytes(content)
        terminal.say(f"wrote {path}")


def pictures(
    table: pl.DataFrame, output: Output, result: Any, page: Page = dict
) -> dict[Path, bytes]:
    if output.plot is None and output.report is None:
        return {}
    picture, files, unit = result.plot(), {}, _unit(result)
    if output.plot is not None:
        files[output.plot] = picture.rendered(output.plot.suffix)
    if output.report is not None:
        shown = table[:_PAGE_ROWS, :_PAGE_COLUMNS]
        sizes = f"The first {len(shown):,} of {counted(len(table), 'row')}"
        if shown.width < table.width:
            sizes += f", and {shown.width} of {table.width:,} columns"
        content = {
            "heading": result.heading(),
            "command": shlex.join(["howfar", *terminal.arguments]),
            "notes": terminal.notes,
            "cut": "" if shown.shape == table.shape else f"{sizes}.",
            "result": page_table(shown, unit),
            "may_accuse": isinstance(result, Pairs | Neighbors | Explanation) and unit is None,
        }
        files[output.report] = render(picture.rendered("png"), **content | page())
    return files


def render(png: bytes, template: str = "page.html", **content: Any) -> bytes:
    """One self-contained HTML page. Every piece of users' text goes through Jinja's escaping."""
    import jinja2

    loader = jinja2.PackageLoader("howfar.results.pictures", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = environment.get_template(template).render(png=base64.b64encode(png).decode(), **content)
    return page.encode(errors="replace")


def page_table(table: pl.DataFrame, unit: str | None = None) -> dict[str, Any]:
    """A table as a report shows it."""
    rows = [list(map(cell_text, row)) for row in table.head(_PAGE_ROWS).iter_rows()]
    return {"columns": [terminal.heading(name, unit) for name in table.columns], "rows": rows}


def deliver_pairs(
    result: Neighbors | Pairs, output: Output, paragraphs: Sequence[str] = ()
) -> None:
    if not (is_on_screen(output) or output.output or output.report or output.plot):
        terminal.show(result.to_polars())
        return
    backdrop: Any = result.question.source
    datasets = [backdrop.plan.operands[side].dataset for side in (0, -1)]
    shown, labels = zip(*map(with_names, datasets), strict=True)
    named = replace(result, question=replace(result.question, shown=shown)).to_polars()
    drawn = replace(result, question=replace(result.question, labels=labels))
    files = pictures(named, output, drawn, partial(evidence_page, result, paragraphs))
    if output.output is not None and _is_map(output):
        if (places := backdrop.places()) is None:
            raise HowfarError(
                f"GeoJSON is for places, and {result.question.measure} does not compare those"
            )
        left, right, _ = ends_of(result)
        unserved = result.unserved if isinstance(result, Neighbors) else left[:0]
        ends = np.vstack([places[1][right], np.full((len(unserved), 2), np.nan)])
        starts = places[0][np.append(left, unserved)]
        write_all({output.output: lines_between(starts, ends, named), **files})
        return
    write_all(files)
    if output.output is None or output.output.suffix.lower() not in _FOR_PEOPLE:
        named = named if is_on_screen(output) else result.to_polars()
    elif result.question.unit is not None:
        named = named.with_columns(unit=pl.lit(result.question.unit))
    deliver(named, replace(output, plot=None, report=None), result)


def with_names(dataset: Dataset) -> tuple[Any, Any]:
    """The shown cells and the labels, with each item's name.

    For people, a name goes beside a bare id in a table, and in its place in a picture.
    """
    is_grouped = isinstance(dataset, GroupedDataset)
    name = None if is_grouped else name_column(dataset.reader, dataset.label)
    if name is None:
        return dataset.shown, dataset.labels

    def names(items: np.ndarray) -> np.ndarray:
        return dataset.typed(name, items).to_numpy()

    labels = LazyLabels(len(dataset), names)
    return lambda items: {name: names(items)} | dataset.shown(items), labels


def table_of_groups(groups: Sequence[Any], question: Question) -> pl.DataFrame:
    """A row for each member of each group of positions."""
    members = [(number, item) for number, group in enumerate(groups, 1) for item in group]
    numbers, items = np.array(members, np.int64).reshape(-1, 2).T
    return as_polars({"group": numbers, **question.named("member", 0, items)})
