"""Two reasons why rows agree without being one thing: they are relatives, or it is chance."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from howfar.core.arrays import Flags, Floats, Indices
from howfar.prepare.fields import Field
from howfar.verbs.linkage.candidates import DistinctRecords
from howfar.verbs.linkage.evidence import SIMILAR, PairEvidence

_LEAST_WEIGHED = 0.02  # for speed: a pair with less chance is no link anyway
_LONGEST_NAME = 6  # words. Longer ones are titles, which shops reword: 0.10 on short catalogues
_STEADIER = 0.25  # the quantile of the columns' error rates: the median links more namesakes
_FEW_PAIRS = 6  # with fewer, a column errs rather as all columns do: 0.15 on short lists
_NAMES_MORE_OFTEN = 4  # than the steadier columns, is a name replaced: 0.19 on people
_REPLACED_FOR_EACH_SLIP = 0.5  # several slips in one name look like another: 0.11 on mistyped names
_UNSEEN = 0.25  # errors to expect where none show, so that a nickname stays a doubtful pair
_YEAR_OF_DATE = r"^((?:1\d|20)\d\d)(?:[01]\d[0-3]\d|$)"
_YEARS_APART = 10  # between birthdays' quartiles. Without it, all orders of rare items fall apart
_NEARLY_CONSTANT = 0.9  # where more pairs agree in a column, one odd row would hide real copies
_SPARSE_CODES = 1.5  # codes span more than their count to this power, and amounts less
_FEWEST_TO_TELL = 20  # records. With fewer, no column can be told from a category


def without_relatives(evidence: PairEvidence, chances: Floats) -> Floats:
    """The chances, less where a pair plainly disagrees in a column that identifies.

    Errors that replace a whole value strike every column, and relatives only those that tell them
    apart. So the steadier columns show how many such pairs are errors, and the rest are relatives.
    """
    records, likely = evidence.records, np.flatnonzero(chances > _LEAST_WEIGHED)
    known = evidence.is_known[:, likely] * chances[likely]
    if len(records.fields) < 2:
        return chances
    rate = _error_rate(records, known, evidence.likeness[:, likely])
    disagreeing = cache(lambda field: _plainly_disagree(evidence, field, likely))
    without_couples = _without_couples(evidence, likely, chances[likely], disagreeing)
    chances = chances.copy()
    for at in (at for at, field in enumerate(records.fields) if field.identifies):
        disagrees = disagreeing(at)
        errors = rate * known[at].sum()
        if not records.values[at].is_category:  # such as sex, which has no nicknames
            slips = known[at, ~disagrees & _are_slips(evidence, at, likely)].sum()
            errors = _NAMES_MORE_OFTEN * errors + _REPLACED_FOR_EACH_SLIP * slips
        seen = known[at, disagrees].sum()
        chances[likely[disagrees]] *= min(1, (errors + _UNSEEN) / (seen + _UNSEEN))
    chances[likely] = np.minimum(chances[likely], without_couples)
    return chances


def _without_couples(
    evidence: PairEvidence, pairs: Indices, chances: Floats, disagreeing: Callable[[int], Flags]
) -> Floats:
    """The chances, less where a birthday and a name both differ. Their headings play no part.

    The pairs that agree in the name show how often the date differs anyway, as a gift's does.
    `disagreeing` gives the pairs that plainly disagree in a field.
    """
    fields, left = evidence.records.fields, chances.copy()
    dates = [at for at, field in enumerate(fields) if _spans_generations(field)]
    names = [at for at, field in enumerate(fields) if dates and _is_in_letters(field)]
    naming = [
        field.identifies and not values.is_category
        for field, values in zip(fields, evidence.records.values, strict=True)
    ]
    # One customer's orders over many years differ in the date and in the item.
    may_be_two = ~(evidence.likeness[naming][:, pairs] == 1).any(axis=0)
    for name in names:
        disagrees = disagreeing(name)
        for date in dates:
            known = chances * evidence.is_known[name, pairs] * evidence.is_known[date, pairs]
            differs = (known > 0) & (evidence.likeness[date, pairs] < 1)
            rate = known[differs & ~disagrees].sum() / (known[~disagrees].sum() + 1)
            errors = _NAMES_MORE_OFTEN * rate * known[disagrees].sum()
            both = differs & disagrees & may_be_two
            share = (errors + _UNSEEN) / (known[both].sum() + _UNSEEN)
            left[both] = np.minimum(left[both], share * chances[both])
    return left


def _is_in_letters(field: Field) -> bool:
    return 2 * field.values.str.contains(r"\d").sum() < len(field.values)


def _spans_generations(field: Field) -> bool:
    """Whether it holds dates or years that lie as far apart as birthdays do."""
    years = field.values.str.extract(_YEAR_OF_DATE).cast(int).drop_nulls().to_numpy()
    return (
        2 * len(years) > len(field.values)
        and np.ptp(np.quantile(years, [0.25, 0.75])) >= _YEARS_APART
    )


def _error_rate(records: DistinctRecords, known: Floats, likeness: Floats) -> float:
    """How often the steadier columns differ in a link. `known` weighs each pair, by field."""
    totals, errors = known.sum(axis=1) + 1e-9, (known * (likeness < SIMILAR)).sum(axis=1)
    # The texts that relatives share, such as a street, show the errors best: 0.2 on people.
    is_shared = (known.sum(axis=1) > 0) & [
        field.numbers is None and not (field.identifies or values.is_category)
        for field, values in zip(records.fields, records.values, strict=True)
    ]
    if not is_shared.any():
        return float((errors / totals).min())
    totals, errors = totals[is_shared], errors[is_shared]
    rates = (errors + _FEW_PAIRS * errors.sum() / totals.sum()) / (totals + _FEW_PAIRS)
    return float(np.quantile(rates, _STEADIER, method="lower"))


def _are_slips(evidence: PairEvidence, at: int, pairs: Indices) -> Flags:
    """Whether the two values differ, and by at most a letter in length."""
    records = evidence.records
    lengths = np.append(records.fields[at].values.str.len_chars().cast(int), 0)[records.codes[at]]
    gaps = lengths[evidence.first[pairs]] - lengths[evidence.second[pairs]]
    return (evidence.likeness[at, pairs] < 1) & (abs(gaps) <= 1)


def _plainly_disagree(evidence: PairEvidence, at: int, pairs: Indices) -> Flags:
    """Whether each of the two values has a word of which the other record has no form."""
    records, disagree = evidence.records, np.zeros(len(pairs), bool)
    words = records.fields[at].values.str.count_matches(" ", literal=True) + 1
    if words.sum() > _LONGEST_NAME * len(words):
        return disagree
    differing = np.flatnonzero(evidence.is_known[at, pairs] & (evidence.likeness[at, pairs] < 1))
    codes = records.codes[:, np.array([evidence.first, evidence.second])[:, pairs[differing]]]
    cells = [values.texts[own] for values, own in zip(records.values, codes, strict=True)]

    def has_own_word(pair: int, side: int) -> bool:
        others = cells[at][1 - side, pair].split()
        lacking = {word for word in cells[at][side, pair].split() if not _has_form(word, others)}
        # A first name and a surname may have changed places.
        return not lacking.issubset(" ".join([column[1 - side, pair] for column in cells]).split())

    # Most values that differ do so by one slip, which leaves a form of each word.
    for pair in np.flatnonzero(cpdist(*cells[at], scorer=OSA.distance) > 1).tolist():
        disagree[differing[pair]] = has_own_word(pair, 0) and has_own_word(pair, 1)
    return disagree


def _has_form(word: str, others: list[str]) -> bool:
    """Whether the word is among the others cut short, run together, shuffled, or with a slip."""
    return "".join(others).startswith(word) or any(
        other.startswith(word)
        or word.startswith(other)
        or sorted(word) == sorted(other)
        or OSA.distance(word, other) <= 1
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
    return not (numbers % 1).any() and np.ptp(numbers) > len(numbers) ** _SPARSE_CODES


def chance_of_copies(records: DistinctRecords) -> float:
    """The chance that two equal rows are one thing. NaN if none are equal, or nearly so.

    If rows are equal by chance, then others agree in all but one category, and as many more as that
    category's values make it likely.
    """
    codes = records.codes[:, records.of_row]
    equal, expected = _equal_pairs(codes, records), [0.0]
    for at, values in enumerate(records.values):
        agreeing = np.square(values.holders / max(1, values.holders.sum())).sum()
        if values.is_category and agreeing < _NEARLY_CONSTANT:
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
