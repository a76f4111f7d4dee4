"""What the command prints: notes on standard error, and results for a terminal or a pipe."""

import shlex
import sys
from typing import Any

import polars as pl

from howfar.io.formats.write import delimited, in_pieces
from howfar.results.base import cell_text

_SHOWN_ROWS = 200
_FLAG_OF = {"out": "-o", "k": "-k", "among": "--where"}

arguments: list[str] = []
"""What was asked in this run, for the report."""
notes: list[str] = []
"""What has been said in it."""


def say(message: str, prefix: str = "") -> None:
    """Print a note, unless it has been printed already."""
    text = cell_text(message)
    if text not in notes:
        notes.append(prefix + text)
        print(f"howfar: {prefix}{text}", file=sys.stderr)


def as_flag(name: str, value: object) -> str:
    """An option of the library's, as it is typed in the command."""
    if value is False:
        return f"--no-{name.replace('_', '-')}"
    flag = _FLAG_OF.get(name, f"--{name.replace('_', '-')}")
    if value is None or value is True:
        return flag
    return f"{flag}={value}" if str(value).startswith("-") else f"{flag} {shlex.quote(str(value))}"


def show(table: pl.DataFrame, unit: str | None = None, summary: Any = None) -> None:
    """Print the table: as CSV, or for a terminal, where the `summary` takes its place."""
    if sys.stdout.isatty():
        print_table(table if summary is None else summary, unit)
        return
    for number, piece in enumerate(in_pieces(table)):
        unwritten = memoryview(delimited(piece, with_header=number == 0))
        while unwritten:  # an unbuffered stream may take only a part, and fails at the next try
            unwritten = unwritten[sys.stdout.buffer.write(unwritten) or 0 :]
    sys.stdout.flush()


def heading(name: str, unit: str | None) -> str:
    return cell_text(f"{name} ({unit})" if name == "distance" and unit else name)


def print_table(table: pl.DataFrame, unit: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    shown = table[:_SHOWN_ROWS, : max(6, console.width // 11)]
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, dtype in shown.schema.items():
        drawn.add_column(
            Text(heading(name, unit)),
            justify="right" if dtype.is_numeric() else "left",
            overflow="fold",
        )
    for row in shown.iter_rows():
        drawn.add_row(*(Text(cell_text(cell)) for cell in row))
    console.print(drawn)
    if shown.shape != table.shape:
        sizes = "{:,} by {:,} of {:,} by {:,}".format(*shown.shape, *table.shape)
        say(f"showing {sizes} cells; -o FILE or a pipe gets them all")
