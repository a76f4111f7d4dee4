"""What the report shows of two documents."""

from collections.abc import Sequence

import numpy as np

from howfar.report.page import Evidence, Excerpt, Mark, numbered_lines, pieces
from howfar.text.documents import Documents
from howfar.text.evidence import Shingled

_UNITS = {"word": "words", "char": "characters", "code": "tokens"}
_TELLING = {"word": 8, "char": 45, "code": 20}
_MOST_LINES, _MOST_PASSAGES = 400, 40


def passage_evidence(
    heading: tuple[str, str, str], first: Documents, second: Documents, both: Shingled | None = None
) -> Evidence:
    both = both or Shingled(Documents.joined([first, second]))
    runs, sizes = [both.shared(0), both.shared(1)], np.diff(both.tokens.bounds)
    if not runs[0]:
        return Evidence(*heading, summary="They have no passage in common.")
    matches, unit = both.matches(), _UNITS[first.token]
    longest = max(end - start for (start, end), _ in matches)
    parts = [
        f"{sum(end - start for start, end in own):,} of the {size:,} {unit} of {name}"
        for own, size, name in zip(runs, sizes, heading, strict=False)
    ]
    summary = f"Shared stretches hold {' and '.join(parts)}. The longest has {longest} {unit}"
    summary += ", which is common in honest work." if longest < _TELLING[first.token] else "."
    if both.ignored.any():
        summary += " Grey text was set aside, and is not counted."
    marks = [
        [(*both.span(run), "shared") for run in runs[at]]
        + [(*span, "ignored") for span in both.ignored_spans(at)]
        for at in (0, 1)
    ]
    if first.token != "code":
        texts = [
            pieces(one.texts[0], _longest(own))
            for one, own in zip((first, second), marks, strict=True)
        ]
        if max(map(len, runs)) > _MOST_PASSAGES:
            summary += f" The {_MOST_PASSAGES} longest are shown."
        return Evidence(*heading, texts=texts, summary=summary)
    summary += " Names, comments and layout do not count. Short programs are often alike."
    listings = [_Listing(first, marks[0]), _Listing(second, marks[1])]
    side_by_side = [
        (listings[0].excerpt(both.span(ours)), listings[1].excerpt(both.span(theirs)))
        for ours, theirs in matches
    ]
    return Evidence(
        *heading, matches=side_by_side, files=[own.whole() for own in listings], summary=summary
    )


def _longest(marks: Sequence[Mark]) -> list[Mark]:
    """A long text is shown only around its longest shared passages."""
    by_length = sorted(marks, key=lambda mark: mark[0] - mark[1])
    shared, ignored = (
        [mark for mark in by_length if mark[2] == kind] for kind in ("shared", "ignored")
    )
    return shared[:_MOST_PASSAGES] + ignored[: _MOST_PASSAGES // 4]


class _Listing:
    """One submission's files, as marked lines."""

    def __init__(self, document: Documents, marks: Sequence[Mark]) -> None:
        self.text, self.files = document.texts[0], document.stretches[0]
        self.lines = {}
        for file in self.files:
            own = [
                (max(0, start - file.start), end - file.start, kind)
                for start, end, kind in marks
                if start < file.end and end > file.start
            ]
            self.lines[file] = numbered_lines(self.text[file.start : file.end].rstrip(), own)

    def excerpt(self, span: tuple[int, int]) -> Excerpt:
        file = next(file for file in self.files if span[0] < file.end)
        first, last = (self.text.count("\n", file.start, at) for at in (span[0], span[1] - 1))
        return Excerpt(
            f"{file.name} lines {first + 1} to {last + 1}", self.lines[file][first : last + 1]
        )

    def whole(self) -> list[Excerpt]:
        return [
            Excerpt(
                file.name
                + (f" (the first {_MOST_LINES} lines)" if len(lines) > _MOST_LINES else ""),
                lines[:_MOST_LINES],
            )
            for file, lines in self.lines.items()
        ]
