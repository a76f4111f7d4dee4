"""Which essays or programs share more than honest work does. docs/methods.md has the rule."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing, shortened
from howfar.engine.rules import Rules
from howfar.jobs.copying.passages import Passages, TokenRuns, View, scores_of
from howfar.jobs.copying.results import CopiedTexts, question_within
from howfar.prepare import defaults
from howfar.prepare.plan import Plan
from howfar.results.found import connected
from howfar.text.counting import count_terms
from howfar.text.documents import TOKEN_UNITS, Documents
from howfar.text.letters import without_lookalikes
from howfar.verbs.joins import pairs
from howfar.verbs.neighbors import nearest

# The shortest run that counts, and how many tokens must be shared, in a class of short answers.
_RULES = {"word": (6, 20), "char": (32, 110), "code": (10, 30)}
_SHORT_ANSWERS = 200 * 200**2  # the pairs of such a class, times the words of both answers
_LEAD_OVER_THE_CLASS, _LEAST_SHARE, _LONG_PROGRAM = 2.5, 0.3, 200
_LONG_PART = 80  # tokens: a task may dictate a shorter one
_TYPED_RUN, _STRUCTURE_RUN = 4, 10
_OF_THE_TASK, _FEWEST_WITH_IT = 0.75, 3  # of the distinct submissions
_NEARLY_EQUAL = 0.8
_OWN_SHARE, _OWN_RUNS = 0.25, 60  # with less of both, what was handed in is the template
_RUNS_OF_A_LINE, _PEERS = 12, 4
_LEADS = np.array([[0.5, 0.5, 0, 0.3], [1 / 3, 1 / 3, 1 / 3, 0.36], [0, 0, 1, 0.75]])
"""Weights for the leads of the three views, and what their sum must reach. Any row will do. Honest
pairs of IR-Plag reached 0.25, 0.29 and 0.59."""


@dataclass(frozen=True)
class _Sharing:
    """How many tokens two submissions have in shared runs.

    A shared passage of n tokens holds n - k + 1 runs of k tokens, and n - k of k + 1. So k times
    the first count, less k - 1 times the second, is n.
    """

    length: int
    views: list[View]
    """Of the runs of k tokens, and of k + 1."""
    rarities: list[Floats]
    """Each run's weight: 1 if just two have it, and less if more of the class has."""

    @classmethod
    def of(cls, passages: Passages, length: int, is_new: Flags, counts: Flags) -> "_Sharing":
        """Only those that `counts` make a run less rare."""
        short, long = (TokenRuns.of(passages.tokens, size) for size in (length, length + 1))
        count, others = len(is_new), np.maximum(short.holders(counts[short.owners]) - 1, 1)
        weights = np.log((count + 1) / others) / np.log(count + 1)
        long_weights = np.zeros(long.shape[1])
        long_weights[long.ids] = weights[short.ids[short.starts.searchsorted(long.starts)]]
        shared = [runs.matrix(runs.holders()[runs.ids] > 1) for runs in (short, long)]
        return cls(length, [View.of(runs, is_new) for runs in shared], [weights, long_weights])

    def between(self, left: Indices, right: Indices, by_rarity: bool) -> Floats:
        short, long = (
            view.shared(rarity if by_rarity else np.ones(len(rarity)), left, right)[1]
            for view, rarity in zip(self.views, self.rarities, strict=True)
        )
        return np.maximum(self.length * short - (self.length - 1) * long, short)


def examine_texts(
    plan: Plan, top: int | None, is_between_two: bool, limits: dict[str, Any]
) -> CopiedTexts:
    """All the pairs that stand out, and the next up to `top`; or those within the limits."""
    documents = plan.x if plan.is_alone else plan.x.join([plan.y])
    count, unit, is_code = len(documents), TOKEN_UNITS[documents.token], documents.token == "code"
    if count < 2:
        raise HowfarError(f"there is {counted(count, 'submission')}, and a pair takes two")
    compared, is_new = _as_compared(documents), np.arange(count) < len(plan.x)
    typed = _as_typed(compared, is_new)
    voices, views = _voices(typed), _without_comments(compared, is_new) if is_code else ()
    free = _beyond_the_task(typed, voices)
    equal, is_unexplained = _nearly_equal(free, 1)
    renamed = [_nearly_equal(_beyond_the_task(view, voices), _LONG_PART)[0] for view in views[1:]]
    places = _places_in_families(kin := np.hstack([equal, *renamed]), is_new)
    passages = Passages.of(compared, is_new, places == 0)
    sizes, has_surface = np.diff(passages.tokens.bounds), np.diff(free.runs.indptr) > 0
    rooms, groups = _rooms_and_groups(plan, is_new, is_between_two)
    # A short program may have no structure of its own, and still a surface.
    rooms = np.where((sizes > 0) | (has_surface & is_code), rooms, -1)
    allowed = Rules((rooms, rooms), (groups, groups))
    examined, public = allowed.count() // 2, Notes()
    length, needed = _rule(documents.token, sizes, examined)
    ngram = documents.ngram if documents.ngram > 1 else defaults.SHINGLES[documents.token]
    public.add(
        f"{counted(count, 'submission')}: shared runs of {length} {unit}s or more are the "
        f"evidence, and the similarity is jaccard on shingles of {ngram}"
    )
    if is_code:
        public.add("so are names, strings and comments that two have as typed, and few others")
    set_aside = _note_what_is_set_aside(passages, documents, sizes, public, plan.notes)

    counts = _witnesses(passages, places, is_new) & (sizes > 0)
    sharing = _Sharing.of(passages, length, is_new, counts)
    terms, runs = count_terms(passages.tokens, ngram, " ")[1], sharing.views[0].runs
    rules: dict[str, Any] = {"same": np.ma.masked_less(rooms, 0), "different": groups}
    no_pairs, searches = np.empty((2, 0), np.int64), []
    if examined and terms.nnz:
        searches.append(pairs(terms, measure="jaccard", **limits or {"top": top}, **rules))
    if examined and runs.nnz and not limits:
        fewest = 1 if is_code else math.ceil(needed / length / 2)
        searches.append(pairs(runs, measure="dot", at_least=fewest, **rules))
    by_surface = no_pairs
    if examined and is_code:
        ends = np.hstack([equal[:, is_unexplained], _leading_pairs(typed, *views)])
        have_own_work = (has_surface | (sizes >= needed))[ends].all(axis=0)
        by_surface = ends[:, have_own_work & allowed.allow(*ends)]
    listed = [[search.left, search.right] for search in searches]
    left, right = np.unique(np.hstack([no_pairs if limits else by_surface, *listed]), axis=1)

    shared, evidence = (sharing.between(left, right, by_rarity) for by_rarity in (False, True))
    stands_out = shared >= needed
    if is_code:
        in_rings = np.isin(np.arange(count), kin[:, (places[kin] > 1).any(axis=0)])
        stands_out = _share_long_parts(left, right, evidence, sizes, counts & ~in_rings)
    stands_out |= np.isin(left * count + right, by_surface[0] * count + by_surface[1])
    alike = scores_of(terms, "jaccard", left, right)
    order = np.lexsort((right, left, -alike, -evidence.round(6), ~stands_out))
    order = order[: None if top is None else max(top, int(stands_out.sum()))]
    shown, notes = plan.question().shown[0], [*plan.notes, *public]
    return CopiedTexts(
        left[order],
        right[order],
        1 - alike[order],
        alike[order],
        question_within("jaccard", documents, shown, notes),
        shared=np.minimum(shared, np.minimum(sizes[left], sizes[right])).round().astype(int)[order],
        stands_out=stands_out[order],
        set_aside=set_aside,
        examined=examined,
        _needed=needed,
        unit=unit,
        public_notes=list(public),
        _is_new=is_new,
        texts=(documents, passages, length),
    )


def _rooms_and_groups(plan: Plan, is_new: Flags, is_between_two: bool) -> tuple[Indices, Indices]:
    """Each submission's room and group. A pair must have one room, and two groups."""
    groups = np.minimum(np.arange(len(is_new)), len(plan.x))
    groups = is_new.astype(np.int64) if is_between_two else groups
    if (rules := plan.rules) is None:
        return np.zeros(len(is_new), np.int64), groups
    return rules.same[0], groups if rules.different is None else rules.different[0]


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


def _share_long_parts(
    left: Indices, right: Indices, evidence: Floats, sizes: Indices, counts: Flags
) -> Flags:
    """Which pairs of programs share a long part, whatever the rest is like.

    Programs for one task are alike by nature, so a pair must lead the rest of its class.
    """
    smaller = np.minimum(sizes[left], sizes[right])
    best = np.zeros(len(sizes))
    np.maximum.at(best, np.append(left, right), np.tile(evidence, 2))
    # The lower median, less the pair itself: what a program shares with its closest honest peer.
    others = np.sort(best[counts])[:-2]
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
        example = shortened(" ".join(common[0].split()), 120)
        advice = f"if it is from a source that they copied, give that in {Option('archive')}"
        if (passages.in_doubt & passages.in_common).any():
            advice = (
                "if it is not the task, look for yourself, since such text is also in "
                + Option("archive")
            )
        public.add(f'set aside text that much of the class shares, such as "{example}"; {advice}')
    if (passages.in_doubt & ~passages.ignored).any():
        public.add(
            "much of the class has the same text from the archive, and it counts against them; if "
            f"it is the assignment or starter code, give that in {Option('ignore')}"
        )
    if passages.in_quotes.any():
        quoted = counted(int(passages.in_quotes.sum()), unit)
        public.add(f"set aside {quoted} of quotations and references that several give as such")
    if len(empty := np.flatnonzero(sizes == 0)):
        names = listing([documents.row_name(at) for at in empty.tolist()], 20)
        notes.add(f"nothing of their own is left to compare in {names}")
    return common


def _as_typed(documents: Documents, is_new: Flags) -> View:
    """The surface: what honest work leaves free, such as a program's names and comments.

    Short honest solutions often have one structure, but seldom one surface too.
    """
    templates = [] if documents.templates is None else documents.templates.texts
    words = [re.findall(r"\w+|\S", text) for text in (*documents.texts, *templates)]
    return View.of_words(words, _TYPED_RUN, is_new)


def _voices(typed: View) -> list[int]:
    """Who says what the task is. Those who differ only by a line, such as their names, are one."""
    runs, is_shared = typed.runs, typed.runs.sum(axis=0) > 1
    voices: dict[Any, int] = {}
    for at in np.flatnonzero(typed.is_new).tolist():
        held = np.sort(runs.indices[runs.indptr[at] : runs.indptr[at + 1]])
        has_own_voice = (~is_shared[held]).sum() > min(
            _RUNS_OF_A_LINE, (1 - _NEARLY_EQUAL) * len(held)
        )
        voices[at if has_own_voice else held[is_shared[held]].tobytes()] = at
    return list(voices.values())


def _beyond_the_task(view: View, voices: list[int]) -> View:
    """The view without the runs that nearly all have, and with none for one who has little else."""
    runs, holders = view.runs, view.runs[voices].sum(axis=0)
    is_free = holders < max(_FEWEST_WITH_IT, _OF_THE_TASK * len(voices))
    free = runs @ is_free
    has_own = (free >= _OWN_SHARE * runs.sum(axis=1)) | (free >= _OWN_RUNS)
    kept = sparse.csr_array(runs[:, is_free] * has_own[:, None])
    kept.eliminate_zeros()
    return View(kept, view.in_archive[is_free], view.is_new)


def _nearly_equal(free: View, fewest_runs: int) -> tuple[Indices, Flags]:
    """The pairs that are nearly equal, as two rows, and whether each is so beyond the archive."""
    if len(people := np.flatnonzero(np.diff(free.runs.indptr) >= fewest_runs)) < 2:
        return np.empty((2, 0), np.int64), np.zeros(0, bool)
    close = pairs(free.runs[people], measure="jaccard", at_least=_NEARLY_EQUAL)
    left, right = people[close.left], people[close.right]
    beyond = free.likeness(np.ones(free.runs.shape[1]), left, right)
    return np.array([left, right]), beyond >= _NEARLY_EQUAL / 2


def _places_in_families(equal: Indices, is_new: Flags) -> Indices:
    """For each submission, how many come before it among those that are nearly equal to it."""
    places, (left, right) = np.zeros(len(is_new), np.int64), equal
    is_inside = is_new[left] == is_new[right]
    for family in connected(left[is_inside], right[is_inside]):
        places[family] = np.arange(len(family))
    return places


def _witnesses(passages: Passages, places: Indices, is_new: Flags) -> Flags:
    """Which submissions show what is usual, so that copiers do not make their own copying so.

    A family weighs as a pair does, and so do all who have one long part of the archive, unbroken.
    """
    counts = places < 2
    if not is_new.all():
        runs = TokenRuns.of(passages.tokens, _LONG_PART).matrix()
        taken = runs[:, (is_new @ runs > 0) & (~is_new @ runs > 0)]
        for side in map(np.flatnonzero, (is_new, ~is_new)):
            holders = taken[side].tocsc()
            counts[side[np.delete(holders.indices, holders.indptr[:-1])]] = False
    return counts


def _without_comments(documents: Documents, is_new: Flags) -> tuple[View, ...]:
    """Programs with their names, and then their bare structure."""
    as_compared, as_named = [], []
    for texts in filter(None, (documents, documents.templates)):
        tokens, starts, ends = texts.terms.located()[0]
        words = np.array(tokens.words, object)[tokens.ids]
        for text, *span in zip(texts.texts, tokens.bounds, tokens.bounds[1:], strict=False):
            places = zip(starts[slice(*span)].tolist(), ends[slice(*span)].tolist(), strict=True)
            as_compared.append(words[slice(*span)].tolist())
            as_named.append([word for start, end in places for word in text[start:end].split()])
    named = View.of_words(as_named, _TYPED_RUN, is_new)
    return named, View.of_words(as_compared, _STRUCTURE_RUN, is_new)


def _leading_pairs(*views: View) -> tuple[Indices, Indices]:
    """The programs that are far more alike than either is to its next closest."""
    weights = [1 / (view.runs.sum(axis=0) - 1).clip(1) ** 2 for view in views]
    peers = list(map(_closest, views, weights))
    left, right = np.unique(np.sort(np.hstack(peers), axis=0), axis=1)
    leads = []
    for view, worth, (rows, others) in zip(views, weights, peers, strict=True):
        by_peer = np.zeros((len(view.is_new), _PEERS))
        ranks = np.arange(len(rows)) - rows.searchsorted(rows)
        by_peer[rows, ranks] = view.likeness(worth, rows, others)
        usual = np.sort(by_peer)[:, :-1].mean(axis=1)
        alike = view.likeness(worth, left, right)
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
