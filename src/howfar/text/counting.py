"""The terms of documents, which are tokens or shingles of several: counted, and as sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from scipy import sparse

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, inverse_frequencies, to_unit_length
from howfar.core.cache import Cached, derived
from howfar.data.sparse import SparseRows, widened
from howfar.text.code import Located, locate
from howfar.text.tokens import Ids, Tokens, intern, tally, tokenize

if TYPE_CHECKING:
    from howfar.text.documents import Documents


@dataclass(frozen=True)
class Terms(Sequence[str]):
    """A vocabulary. Each term is a run of token ids, spelled out only when it is asked for."""

    words: list[str]
    ids: Ids
    starts: Indices
    lengths: Ids
    joiner: str

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, term: int) -> str: ...
    @overload
    def __getitem__(self, term: slice) -> list[str]: ...
    def __getitem__(self, term: int | slice) -> str | list[str]:
        if isinstance(term, slice):
            return [self[at] for at in range(len(self))[term]]
        run = self.ids[self.starts[term] :][: self.lengths[term]]
        return self.joiner.join(self.words[word] for word in run)


def shingles(tokens: Tokens, ngram: int) -> tuple[Indices, Ids, Indices]:
    """Starts and lengths of the shingles, and the texts' bounds among them.

    A shorter run is one shingle, but only in a text that has no other.
    """
    runs, sizes = tokens.runs, np.diff(tokens.runs)
    counts = np.maximum(sizes - ngram + 1, 0)
    first_runs = runs.searchsorted(tokens.bounds)
    per_text = np.diff(np.append(0, np.cumsum(counts))[first_runs])
    is_short = np.zeros(len(sizes), bool)
    is_short[: first_runs[-1]] = (per_text == 0).repeat(np.diff(first_runs))
    counts[is_short & (sizes > 0)] = 1
    own_bounds = np.append(0, np.cumsum(counts))
    starts = np.arange(own_bounds[-1]) + (runs[:-1] - own_bounds[:-1]).repeat(counts)
    return starts, np.minimum(sizes, ngram).astype(np.int32).repeat(counts), own_bounds[first_runs]


def covered(size: int, starts: Indices, lengths: Ids) -> Flags:
    """Which of `size` tokens lie in one of these shingles."""
    opened = np.bincount(starts, minlength=size + 1)
    closed = np.bincount(starts + lengths, minlength=size + 1)
    return np.cumsum(opened - closed)[:-1] > 0


def in_templates(tokens: Tokens, count: int, ngram: int) -> Flags:
    """For the tokens of the first texts: whether a shingle that covers it is in the other texts."""
    starts, lengths, bounds = shingles(tokens, ngram)
    ids, of_texts = intern(tokens.ids, starts, lengths)[0], slice(bounds[count])
    shared = np.isin(ids[of_texts], ids[of_texts.stop :])
    return covered(tokens.bounds[count], starts[of_texts][shared], lengths[of_texts][shared])


def _matrix(starts: Indices, columns: Ids, counts: Any, width: int) -> sparse.csr_array:
    def sort(rows: slice) -> None:  # SciPy sorts the shared arrays in place, without the GIL
        entries = slice(starts[rows.start], starts[rows.stop])
        bounds = starts[rows.start : rows.stop + 1]
        parts = counts[entries], columns[entries], (bounds - bounds[0]).astype(np.int32)
        block = sparse.csr_array(parts, shape=(len(bounds) - 1, max(width, 1)))
        block.sort_indices()
        counts[entries], columns[entries] = block.data, block.indices

    resources.run(sort, resources.spans(0, len(starts) - 1, 4000))
    narrow = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return sparse.csr_array((counts, columns, narrow), shape=(len(starts) - 1, width))


def count_terms(tokens: Tokens, ngram: int, joiner: str) -> tuple[Terms, sparse.csr_array]:
    if ngram == 1:
        each = np.arange(len(tokens.words))
        ones = np.ones(len(each), np.int32)
        terms = Terms(tokens.words, each.astype(np.int32), each, ones, joiner)
        ids, bounds = tokens.ids, tokens.bounds
    else:
        starts, lengths, bounds = shingles(tokens, ngram)
        ids, firsts = intern(tokens.ids, starts, lengths)
        terms = Terms(tokens.words, tokens.ids, starts[firsts], lengths[firsts], joiner)
    return terms, _matrix(*tally(ids, bounds, len(terms)), len(terms))


def count_against(
    known: Terms, tokens: Tokens, ngram: int, pool_unknown: bool
) -> tuple[Terms, sparse.csr_array]:
    """Counts in a vocabulary that starts with the known terms, and that vocabulary.

    With `pool_unknown`, each row numbers its unknown terms from the same column on. They can match
    nothing anyway, and the row is then the same whatever other rows come with it.
    """
    numbers = {word: number for number, word in enumerate(known.words)}
    renumbered = np.array(
        [numbers.setdefault(word, len(numbers)) for word in tokens.words], np.int32
    )
    symbols = np.append(known.ids, renumbered[tokens.ids])
    own_starts, own_lengths, bounds = shingles(tokens, ngram)
    starts = np.append(known.starts, own_starts + len(known.ids))
    lengths = np.append(known.lengths, own_lengths)
    ids, firsts = intern(symbols, starts, lengths)
    terms = Terms(list(numbers), symbols, starts[firsts], lengths[firsts], known.joiner)
    row_starts, columns, counts = tally(ids[len(known) :], bounds, len(terms))
    if pool_unknown:
        unknown = columns >= len(known)
        so_far = np.append(0, np.cumsum(unknown))
        in_row = so_far[:-1] - so_far[row_starts[:-1]].repeat(np.diff(row_starts))
        columns[unknown] = len(known) + in_row[unknown]
    return terms, _matrix(row_starts, columns, counts, len(terms))


class TermCounts(Cached):
    """What some documents hold, less what their templates cover. Each part is made on demand."""

    def __init__(self, documents: "Documents") -> None:
        self.documents = documents

    def located(self) -> tuple[Located, Flags]:
        """All the tokens with their places, and which of them the templates cover."""
        documents, count = self.documents, len(self.documents)
        templates = documents.templates
        both = documents if templates is None else documents.join([templates])
        tokens, starts, ends = locate(both.texts, both.stretches, documents.token, documents.stem)
        ignored = in_templates(tokens, count, documents.ngram)
        return Located(tokens.first(count), starts[: len(ignored)], ends[: len(ignored)]), ignored

    @derived
    def tokens(self) -> Tokens:
        documents, count = self.documents, len(self.documents)
        if documents.token == "code" or documents.files is not None:
            located, ignored = self.located()
            return located.tokens.without(ignored)
        if documents.templates is None:
            return tokenize(documents.texts, documents.token, documents.stem)
        texts = documents.texts + documents.templates.texts
        tokens = tokenize(texts, documents.token, documents.stem)
        return tokens.first(count).without(in_templates(tokens, count, documents.ngram))

    @derived
    def counts(self) -> tuple[Terms, Any]:
        """The terms, and how often each text has each one."""
        joint = "" if self.documents.token == "char" else " "
        return count_terms(self.tokens, self.documents.ngram, joint)

    @derived
    def frequencies(self) -> Indices:
        """How many of the texts have each term."""
        counts = self.counts[1]
        return np.bincount(counts.indices, minlength=counts.shape[1])

    def rarities(self, terms: Indices) -> Floats:
        """Inverse document frequencies. A term past the vocabulary is in no text."""
        using = np.append(self.frequencies, 0)
        return inverse_frequencies(using, len(self.documents))[np.minimum(terms, len(using) - 1)]


def as_rows(sides: dict[str, "Documents"], name_terms: bool = False) -> dict[str, SparseRows]:
    """Collections of texts over one vocabulary, by title. The first is the reference."""
    reference = next(iter(sides.values()))
    terms, reference_counts = reference.terms.counts
    counts = dict.fromkeys(sides, reference_counts)
    for title, side in sides.items():
        if side is not reference:
            pooled = len(sides) == 2 and not name_terms
            terms, counts[title] = count_against(terms, side.terms.tokens, side.ngram, pooled)
    rows = {}
    for title, side in sides.items():
        matrix = widened(counts[title], max(1, len(terms)))
        weigh = partial(_weighted, counts[title], reference)
        matrix.data = reference.cache.once("weights", weigh) if side is reference else weigh()
        rows[title] = SparseRows(
            title=title,
            labels=side.labels,
            names=terms if len(terms) else [""],
            matrix=matrix,
            empty_is_undefined=True,
            open_ended=True,
        )
    return rows


def _weighted(counts: Any, reference: "Documents") -> Any:
    if reference.weighting in ("count", "binary"):
        return counts.data if reference.weighting == "count" else np.ones(counts.nnz, bool)
    values = counts.data
    if reference.weighting == "tfidf":
        values = values * reference.terms.rarities(counts.indices)
    return to_unit_length(values, counts.indptr)
