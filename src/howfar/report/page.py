"""One self-contained HTML page. Every piece of users' text goes through Jinja's escaping."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Evidence:
    """Why one pair was called alike."""

    left: str
    right: str
    score: str
    cells: Sequence[tuple[str, str, str, bool]] = ()
    """Column, both values, and whether they agree."""
    texts: Sequence[Sequence[tuple[str, bool]]] = field(default=())
    """Both texts, as pieces that are shared or not."""
    summary: str = ""


def pieces(
    text: str, spans: Sequence[tuple[int, int]], context: int = 400
) -> list[tuple[str, bool]]:
    """The text cut at its shared spans, with long stretches between them shortened."""
    found, at = [], 0
    for start, end in [*spans, (len(text), len(text))]:
        between = text[at:start]
        if len(between) > 3 * context:
            between = f"{between[:context]} […] {between[-context:]}"
        found += [(between, False), (text[max(at, start) : end], True)]
        at = end
    return [piece for piece in found if piece[0]]


def render(png: bytes, **content: Any) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("howfar.report", ""), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        png=base64.b64encode(png).decode(), **content
    )
    return page.encode(errors="replace")
