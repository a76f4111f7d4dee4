"""What the report shows of each top pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

import howfar as hf
from howfar.catalogue.strings import StringMeasure
from howfar.core.arrays import Indices, Scores
from howfar.core.messages import shortened
from howfar.io.dataset import Dataset, GroupedDataset
from howfar.jobs.copying.results import CopiedTexts
from howfar.results.base import cell_text
from howfar.results.found import Neighbors, Pairs
from howfar.text.documents import TOKEN_UNITS, Documents
from howfar.verbs.steps import ComparisonBackdrop

if TYPE_CHECKING:
    from howfar.text.evidence import Shingled

_MOST_PAIRS, _MOST_COLUMNS = 20, 300
_TELLING = {"word": 8, "char": 45, "code": 20}
_MOST_LINES, _MOST_PASSAGES = 400, 40
_BY_SURFACE = (
    "Their structure is common in the class, but their names or comments are not. Marks show the "
    "lines that both have as typed. Grey lines are starter code, or what much of the class has."
)


Piece = tuple[str, str]
"""Some text, and its kind: "shared", "ignored" or ""."""
Heading = tuple[str, str, str]
"""The names of a pair, and its score."""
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


def ends_of(result: Neighbors | Pairs) -> tuple[Indices, Indices, Scores]:
    """The two items and the distance in each row of the result's table."""
    if isinstance(result, Pairs):
        return result.left, result.right, result.distances
    filled = np.nonzero(result.indices >= 0)
    return filled[0], result.indices[filled], result.distances[filled]


def evidence_page(result: Neighbors | Pairs, paragraphs: Sequence[str] = ()) -> dict[str, Any]:
    """What a report shows of the closest pairs."""
    left, right, distances = ends_of(result)
    backdrop = cast(ComparisonBackdrop, result.question.source)
    distinct: dict[tuple[int, ...], int] = {}
    for at in np.argsort(distances, kind="stable")[: 2 * _MOST_PAIRS].tolist():
        ends = int(left[at]), int(right[at])
        # Within one file, two rows are often each other's nearest.
        distinct.setdefault(tuple(sorted(ends)) if backdrop.plan.is_alone else ends, at)
    shown = list(distinct.values())[:_MOST_PAIRS]
    evidence = [
        _evidence(backdrop, left[at : at + 1], right[at : at + 1], distances[at]) for at in shown
    ]
    return {"evidence": evidence, "paragraphs": [*paragraphs, *_for_scale(backdrop)]}


def _for_scale(backdrop: ComparisonBackdrop) -> list[str]:
    """A paragraph with an ordinary pair's score, without which the top of a list looks damning."""
    measure = backdrop.comparison.measure
    if not (isinstance(backdrop.plan.x, Documents) and measure.has_similarity):
        return []
    distances, weights, total = backdrop.distribution(np.empty(0))
    defined = ~np.isnan(distances)
    if total < 6 or not defined.any():
        return []
    typical = 1 - np.quantile(
        distances[defined], 0.5, weights=weights[defined], method="inverted_cdf"
    )
    return [
        f"For scale: a typical pair of these documents has a similarity of {typical:.2f}, where 1 "
        "means the same. Some pairs always come top, so being listed is no evidence by itself."
    ]


def _evidence(
    backdrop: ComparisonBackdrop, left: Indices, right: Indices, distance: float
) -> Evidence:
    plan, measure = backdrop.plan, backdrop.comparison.measure
    first, last = (cast(Dataset, plan.operands[at].dataset) for at in (0, -1))
    a, b = plan.x.take(left), plan.y.take(right)
    score = f"distance {distance:.4g} {measure.unit or ''}"
    if measure.has_similarity and measure.one_order:
        score = f"similarity {1 - distance:.4g}"
    heading = cell_text(a.labels[0]), cell_text(b.labels[0]), score
    if isinstance(last, GroupedDataset):
        (moved,) = hf.compare(first, last, measure, rows=(a.labels[0], b.labels[0])).explanations
        return Evidence(*heading, summary=f"By row: {moved.summary() or 'nothing moves'}.")
    if "bins" in measure.options:
        return Evidence(*heading)
    if isinstance(measure, StringMeasure):
        texts = a.strings[0], b.strings[0]
        edits = ", ".join(map(str, hf.explain(*texts, measure).shares)) or "they are equal"
        unmarked = [[(text, "")] for text in texts]
        return Evidence(*heading, texts=unmarked, summary=shortened(edits, 400))
    if isinstance(a, Documents):
        return _of_passages(heading, a, b, _shingled([a, b]))
    cells = []
    for at, pairing in enumerate(plan.pairing[:_MOST_COLUMNS]):
        (ours,), (theirs,) = pairing.columns[0], pairing.columns[-1]
        value = a.column(at).cell(0)
        agree = value is not None and bool(value == b.column(at).cell(0))
        cells.append((str(theirs), first.typed(ours, left)[0], last.typed(theirs, right)[0], agree))
    return Evidence(*heading, cells)


def copying_evidence(verdict: CopiedTexts, pairs: Indices) -> list[Evidence]:
    """The passages behind these pairs, less those that the verdict set aside."""
    (documents, passages, length), evidence = verdict.texts, []
    for ends in zip(verdict.left[pairs], verdict.right[pairs], strict=True):
        ignored = np.concatenate([passages.ignored_in(end) for end in ends])
        both = _shingled([passages.documents[end] for end in ends], length, ignored)
        first, second = (documents[end] for end in ends)
        heading = cell_text(first.labels[0]), cell_text(second.labels[0]), ""
        if verdict.unit == "token" and not both.shared(0):  # they stand out by their surface alone
            marks = passages.lines_shared(*ends), passages.lines_shared(*ends[::-1])
            files = [listing.whole() for listing in map(_Listing, (first, second), marks)]
            pair = Evidence(*heading, files=files, summary=_BY_SURFACE)
        else:
            pair = _of_passages(heading, first, second, both)
        if first.texts[0].split() == second.texts[0].split():
            pair = replace(pair, summary=f"The two are the same, word for word. {pair.summary}")
        evidence.append(pair)
    return evidence


def _shingled(pair: list[Documents], *settings: Any) -> "Shingled":
    from howfar.text.evidence import Shingled  # loads Numba, which most commands do without

    return Shingled(pair, *settings)


def _of_passages(
    heading: Heading, first: Documents, second: Documents, both: "Shingled"
) -> Evidence:
    runs, sizes = [both.shared(0), both.shared(1)], np.diff(both.located.tokens.bounds)
    if not runs[0]:
        return Evidence(*heading, summary="They have no passage in common.")
    matches, unit = both.matches(), TOKEN_UNITS[first.token] + "s"
    longest = max(end - start for (start, end), _ in matches)
    parts = [
        f"{sum(end - start for start, end in stretches):,} of the {size:,} {unit} of {name}"
        for stretches, size, name in zip(runs, sizes, heading, strict=False)
    ]
    summary = f"Shared stretches hold {' and '.join(parts)}. The longest has {longest} {unit}"
    summary += ", which is common in honest work." if longest < _TELLING[first.token] else "."
    if both.ignored.any():
        summary += " Grey text was set aside, and never counts as shared."
    marks: list[list[Any]] = [
        [(*both.span(run), "shared") for run in runs[at]]
        + [(*span, "ignored") for span in both.ignored_spans(at)]
        for at in (0, 1)
    ]
    if first.token != "code":
        texts = [
            _pieces(side.texts[0], _longest(marks[at])) for at, side in enumerate((first, second))
        ]
        if max(map(len, runs)) > _MOST_PASSAGES:
            summary += f" The {_MOST_PASSAGES} longest are shown."
        return Evidence(*heading, texts=texts, summary=summary)
    summary += " Marks show equal structure, whatever the names. Short programs are often alike."
    listings = [_Listing(first, marks[0]), _Listing(second, marks[1])]
    side_by_side = [
        (listings[0].excerpt(both.span(ours)), listings[1].excerpt(both.span(theirs)))
        for ours, theirs in matches
    ]
    files = [listing.whole() for listing in listings]
    return Evidence(*heading, matches=side_by_side, files=files, summary=summary)


def _longest(marks: Sequence[Mark]) -> list[Mark]:
    """The longest marks of each kind. A long text is shown only around those."""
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
            in_file = [
                (max(0, start - file.start), end - file.start, kind)
                for start, end, kind in marks
                if start < file.end and end > file.start
            ]
            self.lines[file] = _numbered_lines(self.text[file.start : file.end].rstrip(), in_file)

    def excerpt(self, span: tuple[int, int]) -> Excerpt:
        file = next(file for file in self.files if span[0] < file.end)
        first, last = (self.text.count("\n", file.start, at) for at in (span[0], span[1] - 1))
        return Excerpt(
            f"{file.name} lines {first + 1} to {last + 1}", self.lines[file][first : last + 1]
        )

    def whole(self) -> list[Excerpt]:
        cut = f" (the first {_MOST_LINES} lines)"
        return [
            Excerpt(file.name + (cut if len(lines) > _MOST_LINES else ""), lines[:_MOST_LINES])
            for file, lines in self.lines.items()
        ]


def _pieces(text: str, marks: Sequence[Mark], context: int | None = 400) -> list[Piece]:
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


def _numbered_lines(text: str, marks: Sequence[Mark]) -> list[tuple[int, list[Piece]]]:
    lines: list[list[Piece]] = [[]]
    for piece, kind in _pieces(text, marks, context=None):
        first, *others = piece.split("\n")
        lines[-1].append((first, kind))
        for line in others:
            indent = line[: len(line) - len(line.lstrip())]
            lines.append([(indent, ""), (line.lstrip(), kind)])
    return list(enumerate(lines, 1))
