"""The same thing in two tables, or twice in one."""

import pickle
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import howfar as hf
from howfar.verbs.linkage.entities import merged
from howfar.verbs.linkage.evidence import _Competition

EXAMPLES = Path(__file__).parents[2] / "examples"
SYLLABLES = [start + vowel for start in "bdgklmnprstvz" for vowel in "aeiou"]


def people(count, seed=0):
    rng = np.random.default_rng(seed)

    def names(distinct):
        pool = ["".join(rng.choice(SYLLABLES, 3)) for _ in range(distinct)]
        return rng.choice(pool, count)

    born = (np.datetime64("1940-01-01") + rng.integers(0, 20_000, count)).astype(str)
    return pd.DataFrame({"given": names(80), "family": names(500), "born": born, "town": names(60)})


def retyped(table, seed=1, slips=0.2, blanks=0.1):
    rng = np.random.default_rng(seed)

    def again(cell):
        lot, at = rng.random(), rng.integers(len(cell))
        return "N/A" if lot < blanks else cell[:at] + cell[at + 1 :] if lot > 1 - slips else cell

    return table.map(again)


def labels(found):
    return set(found.to_polars()["left", "right"].iter_rows())


def test_lists_that_overlap_in_part():
    everyone = people(2100)
    found = hf.link(everyone[:1500], retyped(everyone[600:], slips=0.35, blanks=0.2)).to_pandas()
    is_real = found.left == found.right
    assert 2 * is_real.sum() / (900 + len(found)) > 0.92
    assert abs(found.chance.mean() - is_real.mean()) < 0.02
    assert found.chance.is_monotonic_decreasing
    assert found.chance.between(0.5, 1).all()


def test_lists_with_nobody_in_common():
    everyone = people(2000)
    assert len(hf.link(everyone[:1000], retyped(everyone[1000:]))) <= 5


def test_duplicates_in_one_table():
    everyone = people(600)
    table = pd.concat([everyone, retyped(everyone[:300]), retyped(everyone[:100], 2)])
    found = hf.link(table.reset_index(drop=True))
    same, together = (own[:, None] == own for own in (table.index.to_numpy(), found.entities))
    assert 2 * (np.triu(same & together, 1)).sum() / np.triu(same + 0 + together, 1).sum() > 0.93
    assert_array_equal(found.entities[found.left], found.entities[found.right])
    assert_array_equal(pd.unique(found.entities), np.arange(len(table) - len(found)))


def test_a_row_between_two_people_does_not_merge_them():
    table = people(300)
    first, second = ["ingrid", "halvorsen", "1961-04-17", "bergen"], ["tobias", "wexler"]
    second += ["1987-10-03", "dessau"]
    table.loc[300], table.loc[301], table.loc[302] = first, first[:2] + second[2:], second
    entities = hf.link(table).entities
    assert entities[300] != entities[302]


def test_weak_links_form_no_chain():
    groups = merged(4, np.array([0, 1, 2]), np.array([1, 2, 3]), np.array([2.0, 1, 3])).groups
    assert groups[0] == groups[1] != groups[2] == groups[3]


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_average_linkage(seed):
    from scipy.cluster.hierarchy import fcluster, linkage

    first, second = np.triu_indices(14, 1)
    log_odds = np.random.default_rng(seed).uniform(-4, 2, len(first))
    expected = fcluster(linkage(6 - log_odds, "average"), 6, "distance")
    groups = merged(14, first, second, log_odds).groups
    assert_array_equal(groups[:, None] == groups, expected[:, None] == expected)


def test_chances_are_those_of_all_one_to_one_matchings():
    left, right = np.array([0, 0, 1, 1, 2]), np.array([3, 4, 4, 5, 5])
    log_odds = np.array([2.0, 3, 1, -1, 0.5])
    choices = np.array(list(product([False, True], repeat=5)))
    choices = choices[[len({*left[c], *right[c]}) == 2 * c.sum() for c in choices]]
    weights = np.exp(choices @ log_odds)
    found = _Competition(SimpleNamespace(first=left, second=right)).chances(log_odds, 20)
    assert_allclose(found, weights @ choices / weights.sum())


def test_the_command_keeps_ids_as_typed_and_reads_each_files_dates(howfar):
    files = EXAMPLES / "members.csv", EXAMPLES / "donors.csv"
    lines = howfar(["link", *files]).out.splitlines()
    expected = {("M01", "0071"), ("M02", "0072"), ("M04", "0074"), ("M05", "0075"), ("M08", "0077")}
    assert lines[0] == "left,right,chance"
    assert {tuple(line.split(",")[:2]) for line in lines[1:]} == expected == labels(hf.link(*files))


def test_one_file_gives_each_row_its_entity(howfar):
    rows = [line.split(",") for line in howfar(["link", EXAMPLES / "members.csv"]).out.split()]
    entities = {row[0]: row[1] for row in rows[1:]}
    assert rows[0] == ["row", "entity", "chance"]
    assert entities["M03"] == entities["M10"]
    assert len(set(entities.values())) == 11


def test_a_link_is_explained_by_column():
    found = hf.link(EXAMPLES / "members.csv", EXAMPLES / "donors.csv")
    table = found.explain(found.left.tolist().index(3)).to_pandas().set_index("column")
    assert table.verdict.to_dict() == {
        "name": "similar",
        "born": "same",
        "street": "unknown",
        "town": "same",
    }
    assert table.right["born"] == "25/01/1992"
    assert table.bits["born"] > table.bits["town"] > table.bits["street"] == 0
    with pytest.raises(hf.HowfarError, match="no link at 9"):
        found.explain(9)
    assert labels(pickle.loads(pickle.dumps(found))) == labels(found)


def test_the_page_shows_doubtful_pairs_as_text(howfar):
    everyone = people(400)
    everyone["town"] += " <b>"
    everyone[:300].to_csv("a.csv")
    retyped(everyone[100:], slips=0.4, blanks=0.35).to_csv("b.csv")
    howfar("link a.csv b.csv --report review.html --plot chances.png")
    page = Path("review.html").read_text()
    assert "not linked" in page
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


@pytest.mark.parametrize("unknown", ["N/A", "n.a.", "", "-", "?", "Unknown", None])
def test_unknown_cells_agree_with_nothing(unknown):
    assert not len(hf.link([unknown, "Ada Byron"], [unknown, "Li Wei"]))
    assert_array_equal(hf.link([unknown, unknown, "Li Wei"]).entities, [0, 1, 2])


def test_columns_with_other_names_go_by_their_contents():
    everyone = people(500)
    other = retyped(everyone, blanks=0)
    other = pd.DataFrame({"dob": other.born, "full name": other.given + " " + other.family})
    found = hf.link(everyone, other.assign(fee=np.arange(500) / 7))
    assert sum(left == right for left, right in labels(found)) > 490
    assert "given + family / full name" in repr(found)
    assert "only b has fee" in repr(found)


def test_a_first_column_of_names_counts_and_one_of_codes_does_not():
    names = pd.DataFrame({"company": ["Acme Corp", "Zenith Ltd"], "town": ["York", "York"]})
    assert len(hf.link(names, names[::-1].reset_index(drop=True))) == 2
    codes = [{"key": "R1", "company": "Acme"}], [{"key": "R1", "company": "Zenith"}]
    assert not len(hf.link(*codes))


def test_exact_repeats_are_all_linked_but_matched_once():
    left, right = ["Acme Corp", "acme corp.", "Zenith Ltd"], ["Orbit plc", "ACME CORP"]
    assert labels(hf.link(left, right)) == {(0, 1), (1, 1)}
    assert labels(hf.match(hf.Documents(left), hf.Documents(right))) == {(0, 1)}


def test_an_index_is_the_other_side(tmp_path):
    files = EXAMPLES / "members.csv", EXAMPLES / "donors.csv"
    index = hf.Index(files[1])
    index.remove("0071")
    index.save(tmp_path / "donors.npz")
    found = hf.link(files[0], tmp_path / "donors.npz")
    assert labels(found) == labels(hf.link(*files)) - {("M01", "0071")}
    assert sorted(found.right) == [1, 3, 4, 6]


def test_match_on_text_forces_no_pair_and_folds_accents():
    left = pd.DataFrame({"name": ["Zoë Åberg", "Piet Smit", "N/A"], "team": ["a", "a", "b"]})
    right = pd.DataFrame({"name": ["Li Wei", "ZOE ABERG", "N/A"], "team": ["a", "b", "b"]})
    sides = [hf.read(side, text="name") for side in (left, right)]
    found = hf.match(*sides)
    assert found.right.tolist() == [1] == hf.match(*sides, capacity=2).right.tolist()
    assert_allclose(found.similarities, 1)
    assert not len(hf.match(*sides, same="team"))
    assert len(hf.match(*sides, within=np.inf)) == 2


@pytest.mark.parametrize(
    ("sides", "problem"),
    [
        (([{"id": 1}], [{"id": 1}]), "no column to link by"),
        (([{"a": "x y", "b": "zz"}], [{"c": 1.5, "d": 2.5}]), "give the same names"),
        (([], ["a"]), "no single rows|is empty|no rows"),
    ],
)
def test_tables_that_cannot_be_linked(sides, problem):
    with pytest.raises(hf.HowfarError, match=problem):
        hf.link(*sides)


def test_a_number_is_the_same_with_its_unit_joined_or_apart():
    found = hf.link(EXAMPLES / "invoices.csv", EXAMPLES / "stock.csv").to_polars()
    assert sorted(found.select("left", "right").rows()) == [
        ("I1", "K17"),
        ("I2", "K10"),
        ("I3", "T4"),
    ]
