"""One self-contained HTML page. Every piece of users' text goes through Jinja's escaping."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Piece = tuple[str, str]
"""Some text, and its kind: "shared", "ignored" or ""."""
Mark = tuple[int, int, str]
"""Where a piece starts and ends, and its kind."""


class Excerpt(NamedTuple):
    """Numbered lines of a file."""

    title: str
    lines: Sequence[tuple[int, Sequence[Piece]]]


@dataclass(frozen=True)
class Evidence:
    """Why one pair was called alike."""

    left: str
    right: str
    score: str
    cells: Sequence[tuple[str, str, str, bool]] = ()
    """Column, both values, and whether they agree."""
    texts: Sequence[Sequence[Piece]] = ()
    matches: Sequence[tuple[Excerpt, Excerpt]] = ()
    """For programs: the stretches that match, side by side."""
    files: Sequence[Sequence[Excerpt]] = ()
    """For programs: all the files of both."""
    summary: str = ""


def pieces(text: str, marks: Sequence[Mark], context: int | None = 400) -> list[Piece]:
    """The text cut at its marks. Of a long stretch between them, only the context is kept."""
    parts, at = [], 0
    for start, end, kind in [*sorted(marks), (len(text), len(text), "")]:
        between = text[at:start]
        if context is not None and len(between) > 3 * context:
            between = f"{between[:context]} […] {between[-context:]}"
        marked = text[max(at, start) : end]
        if context is not None and len(marked) > 12 * context:
            left_out = f"{len(marked) - 8 * context:,} more characters, all marked"
            marked = f"{marked[: 4 * context]} [{left_out}] {marked[-4 * context :]}"
        parts += [(between, ""), (marked, kind)]
        at = max(at, end)
    return [piece for piece in parts if piece[0]]


def numbered_lines(text: str, marks: Sequence[Mark]) -> list[tuple[int, list[Piece]]]:
    lines: list[list[Piece]] = [[]]
    for piece, kind in pieces(text, marks, context=None):
        first, *others = piece.split("\n")
        lines[-1].append((first, kind))
        for line in others:
            indent = line[: len(line) - len(line.lstrip())]
            lines.append([(indent, ""), (line.lstrip(), kind)])
    return list(enumerate(lines, 1))


def render(template: str, png: bytes, **content: Any) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("howfar.results.pictures", ""),
        autoescape=True,
        trim_blocks=True,
    )
    page = environment.get_template(template).render(png=base64.b64encode(png).decode(), **content)
    return page.encode(errors="replace")
