"""Two reasons why rows agree without being one thing: they are relatives, or it is chance."""

import math

import numpy as np
from rapidfuzz.distance import OSA

from howfar.core.arrays import Flags, Floats, Indices
from howfar.verbs.linkage.candidates import DistinctRecords
from howfar.verbs.linkage.evidence import PairEvidence, as_chances

_LEAST_WEIGHED = 0.02  # a pair with less chance is no link anyway
_UNLIKE, _UNLIKE_SHARE = 0.4, 0.97  # a likeness as low, or as that share of strangers', is no slip
_LONGEST_NAME, _LONG_WORD = 6, 8  # in words, and in letters
_TITLE_SHARE = 0.05  # a word in more of the names, such as Ltd or Mrs, tells nobody apart
_NAMES_MORE_OFTEN = 4
"""How much more often a name is replaced than the steadier columns are."""
_REPLACED_FOR_EACH_SLIP = 0.5
_UNSEEN_REPLACEMENTS = 0.25
"""How many to expect where no column shows any, so that a nickname stays a doubtful pair."""
_FEWEST_TO_TELL = 20  # records


def without_relatives(evidence: PairEvidence, log_odds: Floats) -> Floats:
    """The log odds, less where a pair plainly disagrees in a column that identifies.

    Errors that replace a whole value strike every column, and relatives only those that tell them
    apart. So the steadier columns show how many such pairs are errors, and the rest are relatives.
    """
    likely = np.flatnonzero(as_chances(log_odds) > _LEAST_WEIGHED)
    fields, chances = evidence.records.fields, as_chances(log_odds[likely])
    known = evidence.is_known[:, likely] * chances
    if not len(likely) or len(fields) < 2:
        return log_odds
    by_chance = np.nan_to_num(evidence.at_random) % 1  # but for equality
    limits = (
        np.quantile(by_chance, _UNLIKE_SHARE, axis=1, keepdims=True).clip(_UNLIKE)
        if by_chance.size
        else _UNLIKE
    )
    rates = (known * (evidence.likeness[:, likely] <= limits)).sum(axis=1) / (
        known.sum(axis=1) + 1e-9
    )
    is_shown = known.sum(axis=1) >= known.sum(axis=1).max() / 4
    is_text = is_shown & [not values.is_category for values in evidence.records.values]
    of_all, of_texts = (
        np.quantile(rates[chosen], 0.25, method="lower")
        for chosen in (is_shown, is_text if is_text.sum() > 2 else is_shown)
    )
    shares = np.ones(len(likely))
    for at, field in enumerate(fields):
        if field.identifies:
            disagrees = _plainly_disagree(evidence, at, likely)
            rate = of_all
            if not evidence.records.values[at].is_category:  # such as sex, which has no nicknames
                slips = known[at, ~disagrees & _are_slips(evidence, at, likely)].sum()
                rate = _NAMES_MORE_OFTEN * of_texts + _REPLACED_FOR_EACH_SLIP * slips / (
                    known[at].sum() + 1
                )
            expected = rate * known[at].sum() + _UNSEEN_REPLACEMENTS
            shares[disagrees] *= min(
                1, expected / (known[at, disagrees].sum() + _UNSEEN_REPLACEMENTS)
            )
    log_odds, doubted = log_odds.copy(), shares < 1
    remaining = (chances * shares)[doubted]
    log_odds[likely[doubted]] = np.log(remaining / (1 - remaining))
    return log_odds


def _are_slips(evidence: PairEvidence, at: int, pairs: Indices) -> Flags:
    """Whether the two values differ, and by at most a letter in length."""
    records = evidence.records
    lengths = np.append(records.fields[at].values.str.len_chars().cast(int), 0)[records.codes[at]]
    gaps = lengths[evidence.first[pairs]] - lengths[evidence.second[pairs]]
    return (evidence.likeness[at, pairs] < 1) & (abs(gaps) <= 1)


def _plainly_disagree(evidence: PairEvidence, at: int, pairs: Indices) -> Flags:
    """Whether each of the two values has a word of which the other record has no form."""
    records, disagree = evidence.records, np.zeros(len(pairs), bool)
    differing = np.flatnonzero(evidence.is_known[at, pairs] & (evidence.likeness[at, pairs] < 1))
    words = records.fields[at].values.str.split(" ")
    if not len(differing) or words.list.len().to_numpy().mean() > _LONGEST_NAME:
        return disagree
    counts = words.explode().alias("word").value_counts()
    titles = {word for word, count in counts.rows() if count > 2 + _TITLE_SHARE * len(words)}
    texts = [[*values.texts, ""] for values in records.values]

    def has_own_word(record: int, other: int) -> bool:
        # A first name and a surname may have changed places.
        forms = " ".join(
            own[code] for own, code in zip(texts, records.codes[:, other], strict=True)
        )
        same_field = texts[at][records.codes[at, other]].split()
        return any(
            not (word in titles or word in forms.split() or _has_form(word, same_field))
            for word in texts[at][records.codes[at, record]].split()
        )

    ends = zip(evidence.first[pairs[differing]], evidence.second[pairs[differing]], strict=True)
    disagree[differing] = [has_own_word(a, b) and has_own_word(b, a) for a, b in ends]
    return disagree


def _has_form(word: str, others: list[str]) -> bool:
    """Whether the word is among the others cut short, run together, shuffled, or with a slip."""
    return "".join(others).startswith(word) or any(
        other.startswith(word)
        or word.startswith(other)
        or sorted(word) == sorted(other)
        or OSA.distance(word, other) <= 1 + (max(len(word), len(other)) >= _LONG_WORD)
        for other in others
    )


def has_only_categories_and_amounts(records: DistinctRecords) -> bool:
    """Whether no column is of a kind that names a thing, as texts, dates and codes do."""
    return len(records) >= _FEWEST_TO_TELL and all(
        values.is_category or (field.numbers is not None and not _are_codes(field.numbers))
        for field, values in zip(records.fields, records.values, strict=True)
    )


def _are_codes(numbers: Floats) -> bool:
    """Whole numbers that leave most of their range unused, as phone numbers do."""
    return not (numbers % 1).any() and np.ptp(numbers) > len(numbers) ** 1.5


def chance_of_copies(records: DistinctRecords) -> float:
    """The chance that two equal rows are one thing. NaN if none are equal, or nearly so.

    If rows are equal by chance, then others agree in all but one category, and as many more as that
    category's values make it likely.
    """
    codes = records.codes[:, records.of_row]
    equal, expected = _equal_pairs(codes, records), [0.0]
    for at, values in enumerate(records.values):
        agreeing = np.square(values.holders / max(1, values.holders.sum())).sum()
        if values.is_category and agreeing < 0.9:  # a nearly constant column tells too little
            nearly = _equal_pairs(np.delete(codes, at, axis=0), records) - equal
            expected.append(nearly * agreeing / (1 - agreeing))
    by_chance = max(expected)
    if equal < 1 and by_chance < 1:
        return math.nan
    return max(0, 1 - by_chance / max(1, equal))


def _equal_pairs(codes: Indices, records: DistinctRecords) -> int:
    """Of the pairs of rows that could be linked, how many are equal in these fields."""
    keys = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    if records.is_one_table:
        return int(np.square(np.bincount(keys)).sum() - len(keys)) // 2
    is_first = records.of_row < records.sizes[0]
    first, second = (np.bincount(keys[side], minlength=len(keys)) for side in (is_first, ~is_first))
    return int(first @ second)
