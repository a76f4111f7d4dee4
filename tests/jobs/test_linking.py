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
from howfar.verbs.linkage.candidates import components
from howfar.verbs.linkage.entities import merges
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


def merged(count, first, second, log_odds):
    pairs, _ = merges(count, first, second, log_odds, np.zeros(len(first), bool))
    return components(count, first[pairs], second[pairs])


def test_weak_links_form_no_chain():
    first = np.arange(3)
    groups = merged(4, first, first + 1, np.array([2.0, 1, 3]))
    assert groups[0] == groups[1] != groups[2] == groups[3]


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_average_linkage(seed):
    from scipy.cluster.hierarchy import fcluster, linkage

    first, second = np.triu_indices(14, 1)
    log_odds = np.random.default_rng(seed).uniform(-4, 2, len(first))
    expected = fcluster(linkage(6 - log_odds, "average"), 6, "distance")
    groups = merged(14, first, second, log_odds)
    assert_array_equal(groups[:, None] == groups, expected[:, None] == expected)


def test_chances_are_those_of_all_one_to_one_matchings():
    left, right = np.array([0, 0, 1, 1, 2]), np.array([3, 4, 4, 5, 5])
    log_odds = np.array([2.0, 3, 1, -1, 0.5])
    choices = np.array(list(product([False, True], repeat=5)))
    choices = choices[[len({*left[c], *right[c]}) == 2 * c.sum() for c in choices]]
    weights = np.exp(choices @ log_odds)
    competition = _Competition(SimpleNamespace(first=left, second=right))
    for _ in range(20):
        found = competition.chances(log_odds)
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


def test_equal_texts_are_matched_in_turn_within_their_group():
    sides = (
        hf.read(pd.DataFrame({"name": "Acme Corp", "team": teams}), text="name")
        for teams in (["a", "b", "a", None, "a"], ["b", None, "a", "a"])
    )
    assert labels_of(hf.match(*sides, same="team")) == {(0, 2), (1, 0), (2, 3)}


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


def relatives_and_repeats(twins):
    everyone, strangers = people(200), people(40, 5)
    relatives = everyone[:40].assign(
        given=strangers.given, born=everyone.born if twins else strangers.born
    )
    return everyone, pd.concat(
        [relatives, everyone[40:80].assign(town=everyone.town + " east")], ignore_index=True
    )


@pytest.mark.parametrize("twins", [False, True])
def test_relatives_are_not_one_person(twins):
    everyone, later = relatives_and_repeats(twins)
    assert labels(hf.link(everyone, later)) == {(at, at) for at in range(40, 80)}
    entities = hf.link(pd.concat([everyone, later], ignore_index=True)).entities
    assert_array_equal(entities[:80] == entities[200:], np.arange(80) >= 40)


@pytest.mark.parametrize("times", [1, 2, 6])
def test_more_rows_for_one_customer_are_linked_no_less(times):
    customers = people(300)
    orders = pd.concat([retyped(customers[:200], seed, 0.15, 0.05) for seed in range(times)])
    found = hf.link(orders.reset_index(drop=True), customers)
    is_right = orders.index[found.left] == found.right
    assert is_right.sum() > 0.96 * len(orders)
    assert is_right.mean() > 0.99
    once = hf.link(orders.reset_index(drop=True), customers, one_to_one=True)
    assert len(set(once.right)) == len(once) > 190


def test_a_large_group_stays_whole():
    everyone = people(400)
    table = pd.concat([everyone, *(retyped(everyone[:1], seed, 0.4, 0) for seed in range(60))])
    entities = hf.link(table.reset_index(drop=True)).entities
    assert (entities[400:] == entities[0]).sum() >= 57


def test_rows_that_are_equal_by_chance_are_not_linked_but_copies_are(rng):
    table = pd.DataFrame({name: rng.choice(list("abc"), 400) for name in "uvwxyz"})
    found = hf.link(table)
    assert not len(found)
    assert "identify nobody" in " ".join(found.notes)
    table["fee"] = rng.random(400).round(6)
    assert labels_of(hf.link(pd.concat([table, table[:5]]))) == {(at, 400 + at) for at in range(5)}


def labels_of(found):
    return set(zip(found.left.tolist(), found.right.tolist(), strict=True))


def test_a_shared_id_counts_and_two_counters_do_not(rng):
    left = people(300)[["given", "town"]].assign(
        row_id=range(300), tax_id=rng.integers(10**8, 10**9, 300)
    )
    right = left.sample(200, random_state=0).assign(row_id=range(200))
    found = hf.link(*(hf.read(side, show="town") for side in (left, right)))
    assert labels_of(found) == {(row, at) for at, row in enumerate(right.index)}
    assert "linked by given, town, tax_id" in found.notes


def test_two_categories_are_never_similar():
    table = people(100).assign(kind=["male", "female"] * 50)
    found = hf.link(table, table.assign(kind=np.roll(table.kind, 1)))
    assert found.explain(0).to_polars()["verdict"][-1] == "different"


def test_columns_that_must_agree_and_the_least_chance():
    everyone = people(400).assign(team=list("ab") * 200)
    other = retyped(everyone, slips=0.4, blanks=0.35).assign(team=list("aabb") * 100)
    found = hf.link(everyone, other, same="team")
    assert len(found) > 140
    assert_array_equal(everyone.team.to_numpy()[found.left], other.team.to_numpy()[found.right])
    many, usual, few = (
        hf.link(everyone[:300], other[100:], at_least=least) for least in (0.05, None, 0.99)
    )
    assert labels_of(few) < labels_of(usual) < labels_of(many)
    assert few.chance.min() >= 0.99 > 0.5 > many.chance.min() >= 0.05


def test_a_row_for_each_entity(howfar):
    rows = ["07,Ada Byron,,5.10", "08,Li Wei,Wuhan,1", *["09,ADA BYRON,Leeds,6"] * 2]
    rows = "\n".join(["id,name,town,fee", *rows]).replace("09", "10", 1)
    assert howfar("link a.csv --columns name --merged m.csv", a_csv=rows).status == 0
    assert Path("m.csv").read_text().splitlines() == [
        "entity,rows,ids,name,town,fee",
        "0,3,07; 10; 09,Ada Byron,Leeds,6",
        "1,1,08,Li Wei,Wuhan,1",
    ]
    both = hf.link(EXAMPLES / "members.csv", EXAMPLES / "donors.csv").merged().to_polars()
    assert both.select("left_ids", "right_ids", "name").row(0) == ("M01", "0071", "José García")


def f1(found, true):
    return 2 * len(labels_of(found) & true) / (len(found) + len(true))


def catalogues(count=300):
    """Families of five models. Each shop has 70% of them, and describes them in its own words."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(SYLLABLES, 3)) for _ in range(400)]
    families = [" ".join(rng.choice(words, 4)) for _ in range(count // 5)]
    names = np.array([f"{families[at // 5]} x{rng.integers(1000, 9999)}" for at in range(count)])
    stocks = [np.flatnonzero(rng.random(count) < 0.7) for _ in range(2)]
    shops = [
        pd.DataFrame(
            {
                "title": [f"{name} {rng.choice(words)}" for name in names[stock]],
                "about": [" ".join(rng.choice(words, 60)) for _ in stock],
            }
        )
        for stock in stocks
    ]
    _, left, right = np.intersect1d(*stocks, return_indices=True)
    return shops, set(zip(left.tolist(), right.tolist(), strict=True))


def test_models_of_one_family_are_told_apart_despite_long_descriptions():
    shops, true = catalogues()
    assert f1(hf.link(*shops), true) > 0.95
    shifted = {(left, len(shops[0]) + right) for left, right in true}
    assert f1(hf.link(pd.concat(shops, ignore_index=True)), shifted) > 0.9


@pytest.mark.parametrize("count", [500, 1500])
def test_a_few_repeats_are_found_and_none_are_seen_where_there_are_none(count):
    customers = people(count, 2)
    once = hf.link(retyped(customers[:300], blanks=0), customers)
    assert "several rows" not in " ".join(once.notes)
    again = [customers[:3].assign(town=customers.town + side) for side in (" east", " west")]
    orders = pd.concat([customers[:300], *again])
    found = hf.link(orders.reset_index(drop=True), customers)
    assert labels_of(found) == set(enumerate(orders.index))


def test_names_with_several_slips_are_no_relatives_where_slips_are_usual():
    everyone = people(300)
    given = everyone[["given"]]
    for seed in range(2):
        given = retyped(given, seed, 0.4, 0)
    assert len(hf.link(everyone, everyone.assign(given=given.given))) > 295


def test_other_first_names_are_no_relatives_where_all_columns_have_errors(rng):
    everyone, strangers = people(300), people(300, 5)
    found = hf.link(everyone, everyone.mask(rng.random((300, 4)) < [0.3, 0.1, 0, 0.1], strangers))
    assert (found.left == found.right).sum() > 275


@pytest.mark.parametrize(
    ("name", "is_linked"),
    [("chris", True), ("chirstohper", True), ("christofher", True), ("kit", False)],
)
def test_in_a_clean_list_a_form_of_a_name_is_linked_and_a_nickname_is_doubtful(name, is_linked):
    left, right = people(200), people(200)
    left.loc[0, "given"], right.loc[0, "given"] = "christopher", name
    assert ((0, 0) in labels_of(hf.link(left, right))) == is_linked
    assert (0, 0) in labels_of(hf.link(left, right, at_least=0.1))


def test_two_rows_that_say_only_a_first_name_are_not_one():
    table = people(300)
    table.loc[300] = table.loc[301] = [table.given[0], None, None, None]
    entities = hf.link(table).entities
    assert entities[300] != entities[301]


def test_a_nearly_constant_column_hides_no_copies(rng):
    table = pd.DataFrame({"fee": rng.random(400).round(6), "kind": ["a", "b"] * 200, "open": "y"})
    table = pd.concat([table, table[:5], table[5:6].assign(open="n")], ignore_index=True)
    assert labels_of(hf.link(table)) == {(at, 400 + at) for at in range(5)}


def test_whole_numbers_name_things_only_if_they_are_spread_like_codes(rng):
    def notes(numbers):
        return " ".join(hf.link(pd.DataFrame({"n": numbers, "kind": ["a", "b"] * 100})).notes)

    assert "identify nobody" in notes(rng.integers(0, 500, 200))
    assert "identify nobody" not in notes(rng.integers(10**6, 10**7, 200))


def test_three_rows_are_enough_to_show_a_duplicate():
    rows = pd.read_csv(EXAMPLES / "members.csv").query("town == 'Hull'")
    assert_array_equal(hf.link(rows).entities, [0, 1, 0])


def households(count):
    """People, and a spouse for each. No heading says what its column holds."""
    everyone, strangers = people(count), people(count, 5)
    everyone["street"] = people(count, 6).family + " " + people(count, 7).family
    everyone["phone"] = [f"tel{number}" for number in people(count, 8).born]
    spouses = everyone.assign(given=strangers.given, born=strangers.born)
    return (table.set_axis(list("uvwxyz"), axis=1) for table in (everyone, spouses))


def test_couples_are_told_apart_whatever_the_headings():
    everyone, spouses = households(200)
    later = pd.concat([spouses[:40], everyone[40:80].assign(x=everyone.x + " east")])
    assert labels_of(hf.link(everyone, later)) == {(at, at) for at in range(40, 80)}
    assert not len(hf.link(pd.concat([everyone, spouses[:40]], ignore_index=True)))


@pytest.mark.parametrize("heading", ["Customer First Name", "FIRST_NM", "Given names"])
def test_twins_are_told_apart_by_words_within_a_heading(heading):
    tables = (table.rename(columns={"given": heading}) for table in relatives_and_repeats(True))
    assert labels(hf.link(*tables)) == {(at, at) for at in range(40, 80)}


@pytest.mark.parametrize(
    ("heading", "days", "items"), [("u", 700, 90), ("u", 12_000, 6), ("first name", 12_000, 90)]
)
def test_orders_that_differ_in_date_and_item_are_no_couples(heading, days, items, rng):
    everyone, _ = households(30)
    orders = pd.concat([everyone.drop(columns="w")] * 3, ignore_index=True)
    orders["date"] = (np.datetime64("1990-01-01") + rng.integers(0, days, 90)).astype(str)
    orders["item"] = np.resize(rng.permutation(people(900, 9).family.unique())[:items], 90)
    orders["item"] = rng.permutation(orders["item"])
    entities = hf.link(orders.rename(columns={"u": heading})).entities
    assert_array_equal(entities, np.tile(np.arange(30), 3))


def test_hundreds_of_rows_of_one_person_are_one_and_join_no_others():
    everyone, _ = households(200)
    again = everyone.loc[[0] * 300].reset_index(drop=True)
    again[["v", "y", "z"]] = retyped(again[["v", "y", "z"]], slips=0.9, blanks=0)
    entities = hf.link(pd.concat([everyone, again], ignore_index=True)).entities
    assert_array_equal(entities, np.append(np.arange(200), np.zeros(300)))
    assert labels_of(hf.link(everyone, again)) == {(0, at) for at in range(300)}


@pytest.mark.parametrize("copies", [10, 100])
def test_equal_rows_are_linked_however_many_spouses_there_are(copies):
    everyone, spouses = households(200)
    later = pd.concat([everyone[:copies], spouses], ignore_index=True)
    assert labels_of(hf.link(everyone, later)) == {(at, at) for at in range(copies)}


def test_an_equal_row_beats_a_twin_that_nothing_shows_to_be_one():
    everyone, spouses = households(200)
    later = pd.concat([everyone[:50], spouses.assign(w=everyone.w)], ignore_index=True)
    assert labels_of(hf.link(everyone, later, one_to_one=True)) >= {(at, at) for at in range(50)}


def test_spouses_do_not_take_the_partners_of_mistyped_copies():
    everyone, spouses = households(400)
    copies = everyone[:133].assign(z=everyone.z.str.slice_replace(4, 5, "x"))
    found = hf.link(everyone, pd.concat([copies, spouses], ignore_index=True), one_to_one=True)
    assert labels_of(found) == {(at, at) for at in range(133)}


@pytest.mark.parametrize("times", [5, 30])
def test_the_only_customer_with_many_rows_keeps_them_among_thousands(times):
    customers = people(3000, 2)
    slips = retyped(customers.iloc[[0] * 2000], 5, slips=0.25, blanks=0).drop_duplicates()
    mistyped = slips[(slips != customers.iloc[0]).any(axis=1)][:times]
    found = hf.link(pd.concat([mistyped, retyped(customers[1:1001], blanks=0)]), customers)
    assert sorted(found.left[found.right == 0]) == list(range(times))
