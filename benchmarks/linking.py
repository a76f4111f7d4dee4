"""Linking made-up people, with slips of typing and blanks. An error here is 1 - F1."""

import logging
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfVectorizer

import howfar as hf
from benchmarks.harness import Contest, Workload

SYLLABLES = [start + vowel for start in [*"bcdfghjklmnprstvwz", "ch", "st"] for vowel in "aeiou"]


def names(rng, distinct, count):
    """A few are common and most are rare, as surnames are."""
    pool = np.array(["".join(rng.choice(SYLLABLES, rng.integers(2, 5))) for _ in range(distinct)])
    chances = 1 / (np.arange(distinct) + 10)
    return rng.choice(pool, count, p=chances / chances.sum())


def with_slips(rng, cells, share=0.15, blanks=0.08):
    def slipped(cell):
        at = rng.integers(len(cell))
        return (
            cell[:at] + rng.choice(list("0123" if cell[at].isdigit() else "aeln")) + cell[at + 1 :]
        )

    lots = rng.random(len(cells))
    return [
        None if lot < blanks else slipped(cell) if lot < blanks + share else cell
        for cell, lot in zip(cells, lots, strict=True)
    ]


def people(count):
    """Two tables of which 60% of the rows have a partner. Partners have the same index."""
    rng, everyone = np.random.default_rng(0), int(1.4 * count)
    days = np.datetime64("1930-01-01") + rng.integers(0, 30_000, everyone)
    table = pd.DataFrame(
        {
            "first_name": names(rng, 1500, everyone),
            "surname": names(rng, 20_000, everyone),
            "born": days.astype(str),
            "town": names(rng, 2000, everyone),
        }
    )
    return table[:count], table[-count:].apply(lambda cells: with_slips(rng, cells))


def missed(pairs, left, right):
    """1 - F1, for pairs of labels."""
    true = len(left.index.intersection(right.index))
    return 1 - 2 * (pairs[:, 0] == pairs[:, 1]).sum() / (true + len(pairs))


def linked(left, right):
    return hf.link(left, right).to_pandas()[["left", "right"]].to_numpy()


def by_splink(left, right):
    """Set up by hand for four columns: two names, a date of birth and a place."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    logging.disable(logging.WARNING)
    first, last, born, place, *others = left.columns
    settings = SettingsCreator(
        link_type="link_only",
        comparisons=[
            compare.NameComparison(first),
            compare.NameComparison(last),
            compare.DamerauLevenshteinAtThresholds(born, [1, 2]),
            *(
                compare.DamerauLevenshteinAtThresholds(name, [1]).configure(
                    term_frequency_adjustments=True
                )
                for name in (place, *others)
            ),
        ],
        blocking_rules_to_generate_predictions=[
            *(block_on(last), block_on(born), block_on(first, place)),
        ],
    )
    database = DuckDBAPI()
    tables = [
        database.register(table.rename_axis("unique_id").reset_index(), dataset_display_name=name)
        for table, name in ((left, "a"), (right, "b"))
    ]
    linker = Linker(tables, settings)
    linker.training.estimate_probability_two_random_records_match(block_on(last, born), 0.6)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for rule in (block_on(born), block_on(first, last)):
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    found = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
    return found[["unique_id_l", "unique_id_r"]].to_numpy()


def against_splink():
    tables = people(5000)
    return Contest(
        partial(linked, *tables), partial(by_splink, *tables), lambda found: missed(found, *tables)
    )


def growth():
    large, small = people(100_000), people(10_000)
    return Contest(
        partial(linked, *large),
        lambda: [linked(*small) for _ in range(20)].pop(),
        lambda found: missed(found, *large),
        lambda found: missed(found, *small),
    )


def texts(count, words):
    """Each has one near copy on the other side."""
    rng = np.random.default_rng(0)
    left = [" ".join(row) for row in names(rng, 20_000, (count, words))]
    return left, with_slips(rng, left, share=1, blanks=0)


def as_tables(*sides, **terms):
    return [hf.read(pd.DataFrame({"item": side}), text="item", **terms) for side in sides]


def by_assignment(left, right):
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit(right)
    alike = (vectorizer.transform(left) @ vectorizer.transform(right).T).toarray()
    return np.column_stack(linear_sum_assignment(alike, maximize=True))


def matched(left, right, **limit):
    found = hf.match(*as_tables(left, right), **limit)
    return np.column_stack([found.left, found.right])


def text_match(words, **limit):
    sides = texts(3000, words)
    return Contest(
        partial(matched, *sides, **limit),
        partial(by_assignment, *sides),
        lambda found: missed(found, *map(pd.Series, sides)),
    )


def limited_match():
    sides = texts(20_000, 5)
    return Contest(
        partial(matched, *sides, at_least=0.5),
        lambda: hf.nearest(*as_tables(*sides, token="char", ngram=3), "cosine", k=1),
        lambda found: missed(found, *map(pd.Series, sides)),
        lambda found: 1 - np.mean(found.indices[:, 0] == np.arange(20_000)),
    )


_linking = partial(Workload, "linking")
WORKLOADS = [
    _linking("link, 5,000 people a side", "Splink", 1, against_splink),
    _linking("link, 100,000 people a side", "20 times our 10,000", 1, growth),
    _linking(
        "match, 3,000 texts of 3 words a side", "scikit-learn, SciPy", 1, partial(text_match, 3)
    ),
    _linking("the same, of 30 words", "scikit-learn, SciPy", 1, partial(text_match, 30)),
    _linking(
        "the same, pairing everyone",
        "scikit-learn, SciPy",
        1,
        partial(text_match, 30, within=np.inf),
    ),
    _linking(
        "match at 0.5 or more, 20,000 texts a side",
        "our nearest, on the same terms",
        0.34,
        limited_match,
    ),
]
