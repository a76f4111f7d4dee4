"""What a query means: its words however they are accented, its phrases, and its operators."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.core.arrays import Flags, Scores, to_unit_length
from howfar.core.cache import derived
from howfar.text.counting import TermCounts
from howfar.text.documents import Documents
from howfar.text.tokens import Tokens, fold

# The signs of C++ and F# become letters that no language puts there, so that they join the word.
_SIGNED_LETTER = re.compile(r"\b[A-Za-z](\+\+|#)(?![+#A-Za-z])")
_SIGNS_AS_LETTERS = str.maketrans("+#", "\u01c1\u01c2")
_COMPOUND = re.compile(r"\b(?=(\w+)-(\w+))")
_PHRASE = r'(?<![^\s(])["\u201c\u201e][^"\u201c\u201d]+["\u201c\u201d](?!\w)'
_HAS_CONDITION = re.compile(rf"{_PHRASE}|(?<!\S)(AND|NOT)(?=[\s(])")
_PIECE = re.compile(rf"{_PHRASE}|[()]|[^\s()]+")
_MOST_PIECES = 40  # a longer query is a text, whose quotation marks and capitals are just that
_WIDTH_OF_A_SNIPPET = 110


def _without_accents(words: Sequence[str]) -> list[str]:
    if all(map(str.isascii, words)):
        return list(words)
    import polars as pl  # which plain texts do without

    from howfar.text.letters import without_accents

    return without_accents(pl.Series(words, dtype=pl.String)).to_list()


def _with_signs(text: str) -> str:
    if "++" not in text and "#" not in text:  # much quicker than the pattern
        return text
    marked = _SIGNED_LETTER.sub(lambda match: match[0].translate(_SIGNS_AS_LETTERS), text)
    return re.sub(r"(?<=[\u01c1\u01c2])(?=\d)", " ", marked)  # C++17 is C++ too


class SearchTerms(TermCounts):
    """The terms of documents as a search has them: without accents, and with C++ apart from C."""

    def __init__(self, documents: Documents, corpus: "SearchTerms | None" = None) -> None:
        """`corpus` is given for queries, which take its spellings."""
        if documents.token == "word":
            documents = Documents(list(map(_with_signs, documents.texts)), **documents.options)
        super().__init__(documents)
        self._corpus = corpus

    def of(self, queries: Sequence[str]) -> "SearchTerms":
        return SearchTerms(Documents(queries, **self.documents.options), self)

    @derived
    def tokens(self) -> Tokens:
        tokens = TermCounts(self.documents).tokens
        if self.documents.token != "word":
            return tokens
        term_of = dict(zip(tokens.words, _without_accents(tokens.words), strict=True))
        if self._corpus is not None:  # a stemmer may cut a word elsewhere if it lacks its accents
            known = self._corpus.term_by_spelling
            for spelling, stem in zip(
                _without_accents(list(tokens.forms)), tokens.forms.values(), strict=True
            ):
                term_of[stem] = known.get(spelling, term_of.get(stem, stem))
        if all(word == term for word, term in term_of.items()):
            return tokens
        numbers = {term: at for at, term in enumerate(dict.fromkeys(term_of.values()))}
        renumbered = np.array([numbers[term_of[word]] for word in tokens.words], np.int32)
        stems = tokens.forms or {word: word for word in tokens.words}
        forms = {word: term_of.get(stem, stem) for word, stem in stems.items()}
        return replace(tokens, words=list(numbers), ids=renumbered[tokens.ids], forms=forms)

    @derived
    def term_by_spelling(self) -> dict[str, str]:
        """The term of each word of the texts, by that word without its accents."""
        forms = self.tokens.forms or {word: word for word in self.tokens.words}
        return dict(zip(_without_accents(list(forms)), forms.values(), strict=True))

    def tfidf(self, counts: Any) -> Scores:
        """The TF-IDF weights of some rows' counts. Unknown words count in a row's length."""
        return to_unit_length(counts.data * self.rarities(counts.indices), counts.indptr)

    def with_compounds(self, query: str) -> str:
        """The query, with each compound as one word too, if the texts have it so.

        A PDF that breaks a line at a compound's own hyphen leaves it as one word.
        """
        if "-" not in query or (self.documents.token, self.documents.ngram) != ("word", 1):
            return query
        joined = _without_accents(["".join(parts) for parts in _COMPOUND.findall(fold(query))])
        return " ".join([query, *(word for word in joined if word in self.term_by_spelling)])

    def having(self, phrase: str) -> Flags:
        """Which texts have these words in a row. A hyphen may stand for a gap, or for none."""
        tokens, has_phrase = self.tokens, np.zeros(len(self.documents), bool)
        numbers = self.cache.once("numbers", lambda: {w: at for at, w in enumerate(tokens.words)})
        for spelling in {phrase, phrase.replace("-", "")}:
            asked = self.of([spelling]).tokens
            wanted = [numbers.get(asked.words[word], -1) for word in asked.ids]
            starts = np.flatnonzero(tokens.ids == wanted[0]) if wanted else tokens.bounds[:0]
            run_ends = tokens.runs[tokens.runs.searchsorted(starts, "right")]
            starts = starts[starts + len(wanted) <= run_ends]
            for offset, word in enumerate(wanted):
                starts = starts[tokens.ids[starts + offset] == word]
            has_phrase[tokens.bounds.searchsorted(starts, "right") - 1] = True
        return has_phrase

    def snippet(self, row: int, query: str) -> str:
        """The stretch of a text with the most of the query's words, longer ones counting more."""
        (tokens, starts, _), _ = TermCounts(self.documents[row]).located()
        wanted, terms = set(self.of([query]).tokens.words), _without_accents(tokens.words)
        is_wanted = np.array([term in wanted for term in terms], bool)[tokens.ids]
        hits = [(int(starts[at]), terms[tokens.ids[at]]) for at in np.flatnonzero(is_wanted)]

        def worth(at: int) -> int:
            end = hits[at][0] + _WIDTH_OF_A_SNIPPET - 15
            return sum(len(term) ** 2 for term in {t for at, t in hits[at : at + 20] if at < end})

        start = hits[max(range(len(hits)), key=worth)][0] if hits else 0
        text, end = self.documents.texts[row], start + _WIDTH_OF_A_SNIPPET
        shown = text[start:end].translate(str.maketrans("\u01c1\u01c2", "+#"))
        return "..." * (start > 0) + " ".join(shown.split()) + "..." * (end < len(text))


class Query:
    """A query's words, by which documents are ranked, and the documents that it allows.

    A phrase, a group in brackets, and either side of AND must be in a document, and what follows
    NOT must not. OR binds tighter than those.
    """

    def __init__(self, text: str, corpus: SearchTerms) -> None:
        self.words, self._corpus = text, corpus
        self._typed: list[str] = []
        if corpus.documents.token == "word" and _HAS_CONDITION.search(text):
            pieces = _PIECE.findall(text)
            if len(pieces) <= _MOST_PIECES:
                self._typed = [piece for piece in pieces if re.search(r"[\w()]", piece)]
                self.words = " ".join(self._parse()[1])

    @property
    def has_conditions(self) -> bool:
        return bool(self._typed)

    def allowed(self) -> Flags:
        """Which documents meet the conditions. It is not kept, since queries may be many."""
        return self._parse()[0]

    def _parse(self) -> tuple[Flags, list[str]]:
        self._pieces = self._typed[::-1]
        return self._clauses(is_whole=True)

    def _takes(self, operator: str) -> bool:
        """Take the operator if it comes next. One with nothing after it is a word."""
        is_next = len(self._pieces) > 1 and self._pieces[-1] == operator
        return is_next and bool(self._pieces.pop())

    def _clauses(self, is_whole: bool = False) -> tuple[Flags, list[str]]:
        """The documents that the clauses up to a closing bracket allow, and the words asked for."""
        required = [np.ones(len(self._corpus.documents), bool)]
        optional: list[Flags] = []
        words: list[str] = []
        while self._pieces:
            if self._pieces[-1] == ")":
                self._pieces.pop()
                if is_whole:
                    continue
                break
            left, follows_and = self._pieces[:], self._takes("AND")
            is_negated = self._takes("NOT")
            choices = [self._operand()]
            while self._takes("OR"):
                choices.append(self._operand())
            has_one = np.any([having for having, _ in choices], axis=0)
            asked = [word for _, operand_words in choices for word in operand_words]
            are_phrases = all(re.fullmatch(_PHRASE, word) for word in asked)
            if is_negated:
                required.append(~has_one)
                continue
            words += asked
            has_brackets = "(" in left[len(self._pieces) :]
            is_required = follows_and or are_phrases or has_brackets or self._pieces[-1:] == ["AND"]
            (required if is_required else optional).append(has_one)
        if optional and not is_whole:
            required.append(np.any(optional, axis=0))
        return np.all(required, axis=0), words

    def _operand(self) -> tuple[Flags, list[str]]:
        if self._takes("NOT"):  # as after OR
            return ~self._operand()[0], []
        piece = self._pieces.pop()
        return self._clauses() if piece == "(" else (self._corpus.having(piece), [piece])
