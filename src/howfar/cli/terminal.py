"""What the command prints: notes on standard error, and results for a terminal or a pipe."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field

import polars as pl

from howfar.results import cell_text

_SHOWN_ROWS = 200
_KEYWORDS = (
    "nominal|asymmetric|present|weights|ranges|unit|radius"
    "|within|at_least|top|min_shared|bounds|coverage|sigmas|out|same|different|among|ignore|language|memory|model"
)


@dataclass
class Transcript:
    """What was asked and said in this run, for the report."""

    arguments: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    may_accuse: bool = False
    """Whether people's work is compared, so that a report must say what a score is worth."""


transcript = Transcript()


def say(message: str) -> None:
    transcript.notes.append(cell_text(message))
    print(f"howfar: {cell_text(message)}", file=sys.stderr)


@contextmanager
def silently() -> Iterator[None]:
    said = len(transcript.notes)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        del transcript.notes[said:]


def as_flags(message: str) -> str:
    """A message of the library's, with its keyword arguments spelled as the command's options."""

    def flag(keyword: re.Match[str]) -> str:
        return "-o" if keyword[1] == "out" else "--" + keyword[1].replace("_", "-")

    message = re.sub(r"hf\.measure\('(\w+)', packed=True\)", r"--measure \1 --packed", message)
    message = message.replace("packed=True", "--packed")
    return re.sub(rf"(?<![-\w'])({_KEYWORDS})=(?!\w)", flag, message)


def show(table: pl.DataFrame, unit: str | None = None) -> None:
    if sys.stdout.isatty():
        print_table(table, unit)
        return
    for start in range(0, max(1, len(table)), 50_000):
        rest = memoryview(table.slice(start, 50_000).write_csv(include_header=not start).encode())
        while rest:  # an unbuffered stream may take only a part, and fails at the next try
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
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
