"""What honest work leaves free: a program's names, strings and comments, beside its structure.

Short honest solutions often have one structure, but seldom one surface too.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from howfar.core.arrays import Flags, Floats, Indices
from howfar.jobs.copying.passages import TokenRuns, scores_of
from howfar.results.found import connected
from howfar.text.documents import Documents
from howfar.text.tokens import Tokens
from howfar.verbs.joins import pairs
from howfar.verbs.neighbors import nearest

_TYPED_RUN, _STRUCTURE_RUN = 4, 10
_OF_THE_TASK, _FEWEST_WITH_IT = 0.75, 3  # of the distinct submissions
_NEARLY_EQUAL = 0.8
_OWN_SHARE, _OWN_RUNS = 0.25, 60  # with less of both, what was handed in is the template
_RUNS_OF_A_LINE, _PEERS = 12, 4
_LEADS = np.array([[0.5, 0.5, 0, 0.3], [1 / 3, 1 / 3, 1 / 3, 0.36], [0, 0, 1, 0.75]])
"""Weights for the leads of the three views, and what their sum must reach. Any row will do. Honest
pairs of IR-Plag reached 0.25, 0.29 and 0.59."""


class View(NamedTuple):
    """The runs that each submission has, less those of the templates."""

    runs: sparse.csr_array
    in_archive: Flags

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], length: int, is_new: Flags) -> "View":
        """`texts` has the words of each submission, and then of each template."""
        numbers: dict[str, int] = {}
        ids = [numbers.setdefault(word, len(numbers)) for words in texts for word in words]
        bounds = np.cumsum([0, *map(len, texts)])
        tokens = Tokens(list(numbers), np.array(ids, np.int32), bounds, {}, bounds)
        runs = TokenRuns.of(tokens, length).matrix()
        runs = runs[: len(is_new)][:, runs[len(is_new) :].sum(axis=0) == 0]
        return cls(runs, runs[~is_new].sum(axis=0) > 0)

    def likeness(self, weights: Floats, left: Indices, right: Indices, are_new: Flags) -> Floats:
        """The pairs' weighted Jaccard similarity. What the archive has links no two new ones."""
        shared = scores_of(self.runs * np.sqrt(weights), "dot", left, right)
        explained = scores_of(self.runs * np.sqrt(weights * self.in_archive), "dot", left, right)
        totals = self.runs @ weights
        return (shared - explained * are_new) / (totals[left] + totals[right] - shared).clip(1e-9)


def as_typed(documents: Documents, is_new: Flags) -> View:
    templates = [] if documents.templates is None else documents.templates.texts
    words = [re.findall(r"\w+|\S", text) for text in (*documents.texts, *templates)]
    return View.of(words, _TYPED_RUN, is_new)


def beyond_the_task(typed: View, is_new: Flags) -> View:
    """Without the runs that nearly all have, and with none for one who has little else.

    Those who differ only by a line, such as their names, are one voice in saying what the task is.
    """
    runs, is_shared = typed.runs, typed.runs.sum(axis=0) > 1
    voices: dict[Any, int] = {}
    for at in np.flatnonzero(is_new).tolist():
        own = np.sort(runs.indices[runs.indptr[at] : runs.indptr[at + 1]])
        has_own_voice = (~is_shared[own]).sum() > min(
            _RUNS_OF_A_LINE, (1 - _NEARLY_EQUAL) * len(own)
        )
        voices[at if has_own_voice else own[is_shared[own]].tobytes()] = at
    holders = runs[list(voices.values())].sum(axis=0)
    is_free = holders < max(_FEWEST_WITH_IT, _OF_THE_TASK * len(voices))
    free = runs @ is_free
    has_own = (free >= _OWN_SHARE * runs.sum(axis=1)) | (free >= _OWN_RUNS)
    kept = sparse.csr_array(runs[:, is_free] * has_own[:, None])
    kept.eliminate_zeros()
    return View(kept, typed.in_archive[is_free])


def nearly_equal(free: View, is_new: Flags) -> tuple[Indices, Indices, Flags]:
    """The pairs that are nearly equal, and whether each is so beyond the archive too."""
    if len(people := np.flatnonzero(np.diff(free.runs.indptr))) < 2:
        return people[:0], people[:0], np.zeros(0, bool)
    found = pairs(free.runs[people], measure="jaccard", at_least=_NEARLY_EQUAL)
    left, right = people[found.left], people[found.right]
    beyond = free.likeness(np.ones(free.runs.shape[1]), left, right, is_new[left] & is_new[right])
    return left, right, beyond >= _NEARLY_EQUAL / 2


def first_of_each_family(left: Indices, right: Indices, is_new: Flags) -> Flags:
    """Which submissions count as voices of their own, when these pairs are nearly equal."""
    counts, is_inside = np.ones(len(is_new), bool), is_new[left] == is_new[right]
    for family in connected(left[is_inside], right[is_inside]):
        counts[family[1:]] = False
    return counts


def leading_pairs(documents: Documents, typed: View, is_new: Flags) -> tuple[Indices, Indices]:
    """The programs that are far more alike than either is to its next closest."""
    as_compared, as_named = [], []
    for texts in filter(None, (documents, documents.templates)):
        tokens, starts, ends = texts.terms.located()[0]
        words = np.array(tokens.words, object)[tokens.ids]
        for text, *span in zip(texts.texts, tokens.bounds, tokens.bounds[1:], strict=False):
            places = zip(starts[slice(*span)].tolist(), ends[slice(*span)].tolist(), strict=True)
            as_compared.append(words[slice(*span)].tolist())
            as_named.append([word for start, end in places for word in text[start:end].split()])
    views = (
        typed,
        View.of(as_named, _TYPED_RUN, is_new),
        View.of(as_compared, _STRUCTURE_RUN, is_new),
    )
    weights = [1 / (view.runs.sum(axis=0) - 1).clip(1) ** 2 for view in views]
    peers = list(map(_closest, views, weights))
    left, right = np.unique(np.sort(np.hstack(peers), axis=0), axis=1)
    leads = []
    for view, worth, (rows, others) in zip(views, weights, peers, strict=True):
        by_peer = np.zeros((len(is_new), _PEERS))
        ranks = np.arange(len(rows)) - rows.searchsorted(rows)
        by_peer[rows, ranks] = view.likeness(worth, rows, others, is_new[rows] & is_new[others])
        usual = np.sort(by_peer)[:, :-1].mean(axis=1)
        alike = view.likeness(worth, left, right, is_new[left] & is_new[right])
        leads.append(alike - (usual[left] + usual[right]) / 2)
    stands_out = (_LEADS[:, :-1] @ leads >= _LEADS[:, -1:]).any(axis=0)
    return left[stands_out], right[stands_out]


def _closest(view: View, weights: Floats) -> Any:
    """Each submission with its few closest, as two rows of positions."""
    people = np.flatnonzero(np.diff(view.runs.indptr))
    if len(people) < 2:
        return np.empty((2, 0), np.int64)
    weighted = sparse.csr_array(view.runs[people] * np.sqrt(weights))
    indices = nearest(weighted, measure="cosine", k=min(_PEERS, len(people) - 1)).indices
    rows, places = np.nonzero(indices >= 0)
    return np.array([people[rows], people[indices[rows, places]]])
