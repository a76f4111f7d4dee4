"""The lines of delimited text, looked at without splitting it: their number costs no memory."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howfar.files.sheet import MOST_COLUMNS, require_width
from howfar.runtime.arrays import Indices

_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'


class Squeezed(NamedTuple):
    """Text in which each run of blank lines is one empty line."""

    text: str
    runs: Indices
    """The number of each such line."""
    dropped: Indices
    """How many lines are gone before the first run, the second, and so on, and in all."""

    def original(self, lines: Indices) -> Indices:
        """The numbers that these lines had before."""
        return lines + self.dropped[self.runs.searchsorted(lines)] if len(self.runs) else lines


def squeezed(text: str, separator: str) -> Squeezed:
    """A line of nothing but separators is blank too. Quoted cells stay as they are."""
    mark = re.escape(separator)
    pattern = re.compile(rf"\n[\s{mark}]+\n")
    if '"' in text and pattern.search(text):
        pattern = re.compile(rf"{pattern.pattern}|(?<![^{mark}\n]) *{_QUOTED}")
    pieces, runs, dropped, line, done = [], [], [0], 1, 0
    for found in pattern.finditer(text):
        if text[found.start()] == "\n":
            pieces.append(text[done : found.start()])
            runs.append(line := line + pieces[-1].count("\n") + 1)
            dropped.append(dropped[-1] + text.count("\n", *found.span()) - 2)
            line, done = line + 1, found.end()
    return Squeezed("\n\n".join([*pieces, text[done:]]), np.array(runs), np.array(dropped))


def sample_of(text: str, start: int, size: int) -> str:
    """About `size` characters from `start` on, without runs of blank lines."""
    sample = ""
    while len(sample) < size and start < len(text):
        sample = re.sub(r"\n\s+\n", "\n\n", sample + text[start : start + size])
        start += size
    return sample[:size]


def with_lines_emptied(text: str, skipped: Sequence[range]) -> str:
    """The other lines keep their numbers, which count from 1."""

    def start_of(line: int) -> int:
        before = re.match(rf"(?:.*\n){{{line - 1}}}+", text) if line <= len(text) else None
        return len(text) if before is None else before.end()

    for span in skipped:
        start, stop = start_of(max(1, span.start)), start_of(max(1, span.start, span.stop))
        text = text[:start] + "\n" * text.count("\n", start, stop) + text[stop:]
    return text


def require_narrow_lines(text: str, separator: str, title: str) -> None:
    """Only a line with more characters than the limit on columns needs a closer look."""
    mark, start = re.escape(separator), 0
    too_wide = re.compile(rf"(?: *+(?:{_QUOTED})?+[^{mark}\n]*+{mark}){{{MOST_COLUMNS}}}+")
    while start + MOST_COLUMNS <= len(text):
        if (end := text.rfind("\n", start, start + MOST_COLUMNS)) < 0:
            end = text.find("\n", start) % (len(text) + 1)
            if too_wide.match(text, start) and text.count('"', 0, start) % 2 == 0:
                require_width(text.count(separator, start, end) + 1, title)
        start = end + 1
