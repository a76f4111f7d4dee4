"""The runs of tokens that submissions share, less what is no sign of copying."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from howfar.catalogue.comparison import Goal
from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.cache import Cache
from howfar.prepare.preparing import prepare
from howfar.text.code import Located
from howfar.text.counting import covered, shingles
from howfar.text.documents import Documents
from howfar.text.tokens import Tokens, intern

_QUOTED = re.compile(
    r'["\u201c\u201e\u00ab](?=\S| \w)[^"\u201c\u201d\u00ab\u00bb]{20,700}["\u201d\u201c\u00bb]'
)
_REFERENCES = re.compile(
    r"(?im)^[\W\d]*(references|bibliography|works cited|sources|literatur\w*|bibliogra[fp]\w+"
    r"|r[eé]f[eé]renc\w+)\W*$"
)
_YEAR = re.compile(r"\b(1[5-9]|20)\d\d\b")
_FEWEST_SHARING, _MANY, _NEARLY_ALL = 3, 10, 0.9
_AN_EARLIER_CLASS = 5  # fewer archived files with one passage may be editions of one source
_MOST_QUOTED = 10


@dataclass(frozen=True)
class TokenRuns:
    """Every run of some length in the submissions. Equal runs have one id."""

    starts: Indices
    ids: Indices
    owners: Indices
    shape: tuple[int, int]
    """How many submissions there are, and how many different runs."""

    @classmethod
    def of(cls, tokens: Tokens, length: int) -> "TokenRuns":
        starts, lengths, bounds = shingles(tokens, length)
        count, is_whole = len(bounds) - 1, lengths == length
        owners = np.arange(count).repeat(np.diff(bounds))[is_whole]
        ids, firsts = intern(tokens.ids, starts[is_whole], lengths[is_whole])
        return cls(starts[is_whole], ids.astype(np.int64), owners, (count, max(1, len(firsts))))

    def matrix(self, chosen: Any = slice(None)) -> sparse.csr_array:
        """A row for each submission, with 1 for each run that it has."""
        ends = self.owners[chosen], self.ids[chosen]
        counts = sparse.csr_array((np.ones(len(ends[0])), ends), shape=self.shape)
        counts.data[:] = 1
        return counts

    def holders(self, chosen: Any = slice(None)) -> Indices:
        """For each id, how many submissions have it."""
        return np.bincount(self.matrix(chosen).indices, minlength=self.shape[1])


@dataclass(frozen=True)
class Passages:
    """The tokens of all the submissions, and which of them count."""

    documents: Documents
    located: Located
    in_templates: Flags
    in_common: Flags
    """Those that much of the class has."""
    in_quotes: Flags
    """Those that most of their holders give as a quotation or a reference."""
    in_doubt: Flags
    """Those of the archive that much of either class has: a source, or else the task."""
    cache: Cache = field(default_factory=Cache)

    @classmethod
    def of(cls, documents: Documents, is_new: Flags, counts: Flags) -> "Passages":
        """Find what is set aside. `documents.ngram` is the shortest run that is set aside.

        Only those that `counts` make a passage common, or many copiers would hide each other.
        """
        located, in_templates = documents.terms.located()
        length, size = documents.ngram, len(in_templates)
        runs = TokenRuns.of(located.tokens, length)
        everyone = runs.holders()
        new, earlier = (runs.holders((counts & side)[runs.owners]) for side in (is_new, ~is_new))

        def tokens_of(is_chosen: Flags) -> Flags:
            starts = runs.starts[is_chosen[runs.ids]]
            return covered(size, starts, np.full(len(starts), length)) & ~in_templates

        # The task is in an archived class too, or in all the new work. A source is in neither.
        class_size, is_archived = int(counts[is_new].sum()), runs.holders(~is_new[runs.owners]) > 0
        now, then = _are_many(new, class_size), _are_many(earlier, int(counts[~is_new].sum()))
        of_a_class = then & (earlier >= _AN_EARLIER_CLASS)
        is_common = of_a_class | (now & (then | ~is_archived | (new > _NEARLY_ALL * class_size)))
        in_doubt = tokens_of(is_archived & (now | of_a_class))
        in_quotes = np.zeros(size, bool)
        if documents.token != "code":
            cited = _cited(documents, located)
            citing = runs.holders(cited[runs.starts] & cited[runs.starts + length - 1])
            in_quotes = tokens_of((2 * citing > everyone) & (everyone > 1))
        return cls(documents, located, in_templates, tokens_of(is_common), in_quotes, in_doubt)

    @cached_property
    def ignored(self) -> Flags:
        return self.in_templates | self.in_common | self.in_quotes

    @cached_property
    def tokens(self) -> Tokens:
        """The tokens that count."""
        return self.located.tokens.without(self.ignored)

    def ignored_in(self, submission: int) -> Flags:
        return self.ignored[slice(*self.located.tokens.bounds[submission : submission + 2])]

    def found_in(self, submission: int, others: Indices, length: int) -> int:
        """How many of a submission's tokens lie in runs that any of the others has."""
        runs = self.cache.once(length, lambda: TokenRuns.of(self.tokens, length))
        own = np.flatnonzero(runs.owners == submission)
        starts = runs.starts[own[np.isin(runs.ids[own], runs.ids[np.isin(runs.owners, others)])]]
        return int(np.diff(starts, append=starts[-1:] + length).clip(max=length).sum())

    @cached_property
    def _common_lines(self) -> set[str]:
        """The lines that a template has, or much of the class."""
        texts, templates = self.documents.texts, self.documents.templates
        holders = Counter(line for text in texts for line in set(_lines(text).values()))
        counts = np.array(list(holders.values()))
        common = set(compress(holders, _are_many(counts, len(texts))))
        starter = "" if templates is None else "\n".join(templates.texts)
        return common.union(_lines(starter).values())

    def lines_shared(self, submission: int, other: int) -> list[tuple[int, int, str]]:
        """The start and end of each line that the other has too, and "shared" or "ignored"."""
        in_other = set(_lines(self.documents.texts[other]).values())
        return [
            (*span, "ignored" if line in self._common_lines else "shared")
            for span, line in _lines(self.documents.texts[submission]).items()
            if line in in_other
        ]

    def common_passages(self, texts: list[str]) -> list[str]:
        """The longest passages that were set aside, each once, as one of the texts spells it."""
        tokens = self.located.tokens
        passages: dict[str, None] = {}
        edges = np.flatnonzero(np.diff(self.in_common, prepend=False, append=False))
        inner = tokens.bounds[1:-1][tokens.bounds[1:-1] < len(self.in_common)]
        crossed = inner[self.in_common[inner] & self.in_common[inner - 1] & (inner > 0)]
        spans = np.sort(np.concatenate([edges, crossed, crossed])).reshape(-1, 2)
        seen: set[int] = set()
        length = self.documents.ngram
        for start, end in sorted(spans.tolist(), key=lambda span: span[0] - span[1]):
            ids = tokens.ids[start:end].tolist()
            hashes = {hash(tuple(ids[at : at + length])) for at in range(len(ids) - length + 1)}
            if 2 * len(hashes - seen) > len(hashes):
                text = texts[tokens.bounds.searchsorted(start, "right") - 1]
                passages[text[self.located.starts[start] : self.located.ends[end - 1]]] = None
                seen |= hashes
            if len(passages) == _MOST_QUOTED:
                break
        return list(passages)


def _lines(text: str) -> dict[tuple[int, int], str]:
    """Each line without its white space, by its start and end."""
    return {line.span(): "".join(line[0].split()) for line in re.finditer(r"\S.*", text)}


def _are_many(holders: Indices, class_size: int) -> Flags:
    """Which counts are much of a class. Two of three are a pair, and no class."""
    is_much = (2 * holders > class_size) | (holders >= max(_MANY, class_size / 4))
    return is_much & (holders >= _FEWEST_SHARING)


def _cited(documents: Documents, located: Located) -> Flags:
    """Which tokens stand in quotation marks, or in the list of references."""
    cited, bounds = np.zeros(len(located.starts), bool), located.tokens.bounds
    for at, (text, files) in enumerate(zip(documents.texts, documents.stretches, strict=True)):
        spans = [quote.span() for quote in _QUOTED.finditer(text)]
        for file in files:
            headings = list(_REFERENCES.finditer(text, (file.start + file.end) // 3, file.end))
            years = list(_YEAR.finditer(text, headings[-1].end(), file.end)) if headings else []
            if years:  # an appendix may follow, so the list ends about where the years do
                spans.append((headings[-1].end(), min(file.end, years[-1].end() + 300)))
        starts = located.starts[bounds[at] : bounds[at + 1]]
        for first, last in bounds[at] + starts.searchsorted(np.reshape(spans, (-1, 2))):
            cited[first:last] = True
    return cited


def scores_of(matrix: Any, measure: str, left: Indices, right: Indices) -> Floats:
    """The similarities of listed pairs of sparse rows."""
    if not len(left) or not matrix.count_nonzero():
        return np.zeros(len(left))
    return prepare([matrix], measure).bind().scorer(Goal.SIMILARITY).paired(left, right)


class View(NamedTuple):
    """A row for each submission, with 1 for each run that it has."""

    runs: sparse.csr_array
    in_archive: Flags
    """For each run."""
    is_new: Flags
    """For each submission."""

    @classmethod
    def of(cls, runs: sparse.csr_array, is_new: Flags) -> "View":
        return cls(runs, runs[~is_new].sum(axis=0) > 0, is_new)

    @classmethod
    def of_words(cls, texts: Sequence[Sequence[str]], length: int, is_new: Flags) -> "View":
        """`texts` has the words of each submission, and then of each template, whose runs go."""
        numbers: dict[str, int] = {}
        ids = [numbers.setdefault(word, len(numbers)) for words in texts for word in words]
        bounds = np.cumsum([0, *map(len, texts)])
        tokens = Tokens(list(numbers), np.array(ids, np.int32), bounds, {}, bounds)
        runs = TokenRuns.of(tokens, length).matrix()
        return cls.of(runs[: len(is_new)][:, runs[len(is_new) :].sum(axis=0) == 0], is_new)

    def shared(self, weights: Floats, left: Indices, right: Indices) -> tuple[Floats, Floats]:
        """The weight of the runs that each pair shares, and of those that count against it.

        What the archive has counts against the archive, and links no two new submissions.
        """
        shared = scores_of(self.runs * np.sqrt(weights), "dot", left, right)
        explained = scores_of(self.runs * np.sqrt(weights * self.in_archive), "dot", left, right)
        return shared, shared - explained * (self.is_new[left] & self.is_new[right])

    def likeness(self, weights: Floats, left: Indices, right: Indices) -> Floats:
        """The pairs' weighted Jaccard similarity, by the runs that count against them."""
        (shared, counting), totals = self.shared(weights, left, right), self.runs @ weights
        return counting / (totals[left] + totals[right] - shared).clip(1e-9)
