"""Which essays or programs share more than honest work does. docs/methods.md has the rule."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.messages import HowfarError, Message, Notes, Option, counted, listing, shortened
from howfar.jobs.copying import surfaces
from howfar.jobs.copying.passages import Passages, TokenRuns, rarities, scores_of
from howfar.jobs.copying.results import CopiedTexts, count_pairs
from howfar.prepare import defaults
from howfar.results.base import Question
from howfar.text.counting import count_terms
from howfar.text.documents import TOKEN_UNITS, Documents
from howfar.text.letters import without_lookalikes
from howfar.verbs.joins import pairs

# The shortest run that counts, and how many tokens must be shared, in a class of short answers.
_RULES = {"word": (6, 20), "char": (32, 110), "code": (10, 30)}
_SHORT_ANSWERS = 200 * 200**2  # the pairs of such a class, times the words of both answers
_LEAD_OVER_THE_CLASS, _LEAST_SHARE, _LONG_PROGRAM = 2.5, 0.3, 200
_LONG_PART = 80  # tokens: a task may dictate a shorter one


class Submissions(NamedTuple):
    """The documents, and what is known of them."""

    documents: Documents
    groups: Indices
    """Two submissions of one group are not compared."""
    rooms: Indices
    """Only those of one room are."""
    is_new: Flags
    shown: Any


@dataclass(frozen=True)
class _Sharing:
    """How many tokens two submissions have in shared runs.

    A shared passage of n tokens holds n - k + 1 runs of k tokens, and n - k of k + 1. So k times
    the first count, less k - 1 times the second, is n.
    """

    length: int
    short: Any
    long: Any
    rarity: tuple[Floats, Floats]
    is_new: Flags

    @classmethod
    def of(cls, passages: Passages, length: int, is_new: Flags) -> "_Sharing":
        short, long = (TokenRuns.of(passages.tokens, size) for size in (length, length + 1))
        holders = short.holders()
        weights, long_weights = rarities(holders, short.shape[0]), np.zeros(long.shape[1])
        long_weights[long.ids] = weights[short.ids[short.starts.searchsorted(long.starts)]]
        shared = [runs.matrix(runs.holders()[runs.ids] > 1) for runs in (short, long)]
        return cls(length, shared[0], shared[1], (weights, long_weights), is_new)

    def between(self, left: Indices, right: Indices, by_rarity: bool) -> Floats:
        """What the archive has counts against the archive, and links no two new submissions."""

        def runs_shared(runs: Any, rarity: Floats) -> Floats:
            weights, in_archive = rarity if by_rarity else 1, runs[~self.is_new].sum(axis=0) > 0
            whole, explained = (
                scores_of(runs * np.sqrt(weights * chosen), "dot", left, right)
                for chosen in (np.ones(len(rarity)), in_archive * 1.0)
            )
            return whole - explained * (self.is_new[left] & self.is_new[right])

        short, long = map(runs_shared, (self.short, self.long), self.rarity)
        return np.maximum(self.length * short - (self.length - 1) * long, short)


def examine_texts(
    submissions: Submissions, top: int | None, limits: dict[str, Any], notes: Notes
) -> CopiedTexts:
    """All the pairs that stand out, and the next up to `top`; or those within the limits."""
    documents, unit = submissions.documents, TOKEN_UNITS[submissions.documents.token]
    if len(documents) < 2:
        raise HowfarError(f"there is {counted(len(documents), 'submission')}, and a pair takes two")
    compared, is_new, is_code = _as_compared(documents), submissions.is_new, unit == "token"
    typed = surfaces.as_typed(compared, is_new)
    free = surfaces.beyond_the_task(typed, is_new)
    *equal, is_unexplained = surfaces.nearly_equal(free, is_new)
    passages = Passages.of(
        compared, is_new, surfaces.first_of_each_family(equal[0], equal[1], is_new)
    )
    sizes, public = np.diff(passages.tokens.bounds), Notes()
    # A short program may have no structure of its own, and still a surface.
    rooms = np.where(np.diff(free.runs.indptr) + sizes if is_code else sizes, submissions.rooms, -1)
    examined = count_pairs(rooms, submissions.groups)
    length, needed = _rule(documents.token, sizes, examined)
    ngram = documents.ngram if documents.ngram > 1 else defaults.SHINGLES[documents.token]
    public.add(
        f"{counted(len(documents), 'submission')}: shared runs of {length} {unit}s or more are the "
        f"evidence, and the similarity is jaccard on shingles of {ngram}"
    )
    if is_code:
        public.add("so are names, strings and comments that two have as typed, and few others")
    set_aside = _note_what_is_set_aside(passages, documents, sizes, public, notes)
    left = right = by_surface = np.empty(0, np.int64)
    sharing, terms = (
        _Sharing.of(passages, length, is_new),
        count_terms(passages.tokens, ngram, " ")[1],
    )
    if examined:
        rules: dict[str, Any] = {
            "same": np.ma.masked_less(rooms, 0),
            "different": submissions.groups,
        }
        results = (
            [pairs(terms, measure="jaccard", **limits or {"top": top}, **rules)]
            if terms.nnz
            else []
        )
        if not limits and sharing.short.nnz:
            fewest = 1 if is_code else math.ceil(needed / length / 2)
            results.append(pairs(sharing.short, measure="dot", at_least=fewest, **rules))
        ends = np.hstack([[left, right], *([result.left, result.right] for result in results)])
        if is_code:
            leading = surfaces.leading_pairs(compared, typed, is_new)
            alike_ends = np.hstack([np.array(equal)[:, is_unexplained], leading])
            rooms_of, groups_of = rooms[alike_ends], submissions.groups[alike_ends]
            is_allowed = (
                (rooms_of[0] == rooms_of[1]) & (rooms_of[0] >= 0) & (groups_of[0] != groups_of[1])
            )
            has_own = (np.diff(free.runs.indptr) > 0) | (sizes >= needed)
            is_allowed &= has_own[alike_ends].all(axis=0)
            alike_ends = alike_ends[:, is_allowed]
            by_surface = alike_ends[0] * len(documents) + alike_ends[1]
            ends = ends if limits else np.hstack([ends, alike_ends])
        left, right = np.unique(ends, axis=1)
    shared, evidence = (sharing.between(left, right, by_rarity) for by_rarity in (False, True))
    if is_code:
        stands_out = _share_long_parts(left, right, evidence, sizes)
        stands_out |= np.isin(left * len(documents) + right, by_surface)
    else:
        stands_out = shared >= needed
    alike = scores_of(terms, "jaccard", left, right)
    order = np.lexsort((right, left, -alike, -evidence.round(6), ~stands_out))
    order = order[: None if top is None else max(top, int(stands_out.sum()))]
    shape, labels = (len(documents),) * 2, (documents.labels,) * 2
    said = [*notes, *public]
    question = Question("jaccard", shape, labels, True, shown=(submissions.shown,) * 2, notes=said)
    return CopiedTexts(
        left[order],
        right[order],
        1 - alike[order],
        alike[order],
        question,
        shared=np.minimum(shared, np.minimum(sizes[left], sizes[right])).round().astype(int)[order],
        stands_out=stands_out[order],
        set_aside=set_aside,
        examined=examined,
        _needed=needed,
        unit=unit,
        public_notes=list(public),
        _is_new=submissions.is_new,
        texts=(documents, passages, length),
    )


def _as_compared(documents: Documents) -> Documents:
    """The documents with look-alike letters made plain, unless that would mislead a stemmer."""
    shortest = _RULES[documents.token][0]
    texts = documents.texts if documents.stem else list(map(without_lookalikes, documents.texts))
    options: dict[str, Any] = documents.options | {"ngram": shortest, "model": None}
    if (templates := documents.templates) is not None:
        options["ignore"] = _as_compared(templates)
    compared = Documents(texts, documents.labels, **options)
    compared.files = documents.files
    return compared


def _rule(token: str, sizes: Indices, examined: int) -> tuple[int, int]:
    """The shortest run that counts, and how many tokens a pair must share.

    Longer texts and larger classes share longer runs by chance: a word more for each tenfold.
    """
    length, needed = _RULES[token]
    words = float(sizes.mean()) * _RULES["word"][0] / length
    tenfolds = math.log10(max(1, examined * words**2 / _SHORT_ANSWERS))
    growth = 1 + round(tenfolds) / _RULES["word"][0]
    return round(length * growth), round(needed * growth**2)


def _share_long_parts(left: Indices, right: Indices, evidence: Floats, sizes: Indices) -> Flags:
    """Which pairs of programs share a long part, whatever the rest is like.

    Programs for one task are alike by nature, so a pair must lead the rest of its class.
    """
    smaller = np.minimum(sizes[left], sizes[right])
    best = np.zeros(len(sizes))
    np.maximum.at(best, np.append(left, right), np.tile(evidence, 2))
    # The lower median, less the pair itself: what a program shares with its closest honest peer.
    others = np.sort(best[sizes > 0])[:-2]
    usual = others[(len(others) - 1) // 2] if len(others) else 0
    is_much = (evidence >= _LEAST_SHARE * smaller) | (evidence >= _LONG_PROGRAM)
    is_beyond_doubt = evidence >= np.maximum(_LONG_PROGRAM, 2 * _LEAST_SHARE * smaller)
    return is_beyond_doubt | (is_much & (evidence >= max(_LONG_PART, _LEAD_OVER_THE_CLASS * usual)))


def _note_what_is_set_aside(
    passages: Passages, documents: Documents, sizes: Indices, public: Notes, notes: Notes
) -> list[str]:
    """Note what is not counted, and return the common passages.

    `public` gets the notes that name nobody.
    """
    unit, common = TOKEN_UNITS[documents.token], passages.common_passages(documents.texts)
    if documents.templates is not None:
        public.add(f"left out what is in {counted(len(documents.templates), 'template')}")
    if common:
        public.add(
            f"set aside text that much of the class shares, such as "
            f'"{shortened(" ".join(common[0].split()), 120)}"; if it is from a source that they '
            "copied, give that in ",
            Option("archive"),
        )
    if passages.in_quotes.any():
        quoted = counted(int(passages.in_quotes.sum()), unit)
        public.add(f"set aside {quoted} of quotations and references that several give as such")
    if len(empty := np.flatnonzero(sizes == 0)):
        names = listing([documents.row_name(at) for at in empty.tolist()], 20)
        notes.add(Message(f"nothing of their own is left to compare in {names}"))
    return common
