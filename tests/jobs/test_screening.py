import naive
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import howfar as hf
from howfar.jobs.groups import tally as chance


def hellinger(categories, first):
    counts = pd.crosstab(categories, first).to_numpy().T
    return naive.distance("hellinger", *counts, None)


def test_against_the_definitions(rng):
    first = rng.random(400) < 0.3
    table = pd.DataFrame(
        {
            "group": np.where(first, "a", "b"),
            "amount": np.where(rng.random(400) < 0.1, np.nan, rng.normal(first * 2.0)),
            "colour": rng.choice(["red", "blue", None], 400),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(first * 3, "D"),
            "user_id": np.arange(400),
            "email": [f"{at}@example.org" for at in range(400)],
        }
    )
    screened = hf.screen(table, by="group")
    found = screened.to_pandas().set_index("feature")
    assert found.index.tolist() == ["day", "amount", "colour"]
    assert "'user_id', 'email'" in screened.notes[0]
    assert found.hellinger["colour"] == pytest.approx(hellinger(table.colour.fillna("?"), first))
    assert found.hellinger["amount"] == pytest.approx(
        hellinger(pd.qcut(table.amount, 10).cat.codes, first)
    )
    a, b = table.amount[first].dropna().to_numpy(), table.amount[~first].dropna().to_numpy()
    moved = stats.wasserstein_distance(a, b)
    assert found.wasserstein.tolist() == pytest.approx([3, moved, np.nan], nan_ok=True)
    assert found.similarity_distance["amount"] == pytest.approx(
        moved / np.abs(a[:, None] - b).mean()
    )
    assert found.p_value["amount"] == 0.002
    split = hf.screen(table[first].iloc[:, 1:], other=table[~first].iloc[:, 1:])
    assert split.hellinger == pytest.approx(screened.hellinger)


def test_noise_gives_at_most_five_percent_of_small_p_values(rng):
    noise = np.column_stack([rng.normal(size=(300, 400)), rng.integers(0, 6, (300, 400))])
    p_values = hf.screen(noise, by=rng.random(300) < 0.3).p_value
    assert 0.02 < (p_values < 0.05).mean() < 0.06
    categories = hf.screen(rng.choice(list("abcdef"), (300, 400)), by=rng.random(300) < 0.3)
    assert stats.kstest(categories.p_value, "uniform").pvalue > 0.001
    assert categories.q_value == pytest.approx(stats.false_discovery_control(categories.p_value))


def test_a_pile_at_the_maximum_hides_nothing():
    values = np.r_[np.arange(30), np.full(970, 99)]
    assert hf.screen(values, by=np.arange(1000) < 30).hellinger[0] == 1


def test_the_command(howfar):
    table = "id,kind,v\n1,a,1\n2,A,1\n3,b,5\n4,c,1\n5,,1\n"
    done = howfar("screen a.csv --by kind", a_csv=table)
    assert ["b", "v", "number", "1.0", "4.0"] in [list(row.values())[:5] for row in done.rows]
    assert "left out 1 row with no group" in done.err
    drift = howfar("screen a.csv b.csv", b_csv="V,kind\n1,a\n1,a\n")
    assert drift.column("feature") == ["kind", "V"]  # neither passes chance, so by separation
    assert howfar("screen a.csv --by knid").fails_naming("'kind'")
    unique = "fee,v\n" + "".join(f"{at}.5,1\n" for at in range(30))
    assert howfar("screen c.csv --by fee", c_csv=unique).fails_naming("only one row")
    assert howfar("screen b.csv --by kind").fails_naming("there are 1")


@pytest.mark.parametrize("size", [60, 30_000])
def test_shuffled_wasserstein_against_plain_shuffles(rng, size):
    values = np.where(rng.random(size) < 0.3, 0, rng.lognormal(size=size))
    count = size // 3
    samples = np.sort(values[:count]), np.sort(values[count:])

    def moved(order):
        return stats.wasserstein_distance(order[:count], order[count:])

    plain = np.mean([moved(rng.permutation(values)) >= moved(values) for _ in range(250)])
    assert chance.of_samples(*samples, batches=1) / 999 == pytest.approx(plain, abs=0.1)


def test_one_real_difference_among_many_columns_is_clear(rng):
    table, first = rng.normal(size=(200, 120)), np.arange(200) < 100
    table[first, 7] += 1.5
    found = hf.screen(table, by=first)
    assert found.feature[found.q_value <= 0.05].tolist() == [7]


BASE = np.arange(1000.0)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (BASE, BASE + 100, "median 500 in a, 600 in b"),
        (
            BASE,
            np.where(BASE < 900, BASE, BASE * 1000),
            "upper tail: the top 5% are above 950 in a, 949,500 in b",
        ),
        (BASE, 2 * BASE - 499.5, "spread: 90% are 49.5 to 950 in a, -400 to 1,400 in b"),
        (BASE, np.where(BASE % 2, BASE, np.nan), "missing: 0% in a, 50% in b"),
        (["x"] * 70 + ["y"] * 30, ["x"] * 20 + ["y"] * 80, "x: 70% in a, 20% in b"),
    ],
)
def test_the_difference_in_words(first, second, words):
    table = pd.DataFrame({"v": [*first, *second]})
    found = hf.screen(table, by=["a"] * len(first) + ["b"] * len(second))
    assert found.difference[0] == words
    assert found.q_value[0] < 0.01


def test_a_code_that_repeats_is_a_category_and_keeps_its_spelling(howfar):
    rows = "".join(
        f"{at},{7 + at % 2},{'Gold' if at % 2 else 'Tin'},{at % 2}\n" for at in range(40)
    )
    done = howfar("screen a.csv --by back", a_csv="row_id,ward_id,plan,back\n" + rows)
    assert done.column("difference") == [
        "7: 100% with back=0, 0% with back=1",
        "Tin: 100% with back=0, 0% with back=1",
    ]
    assert howfar("screen a.csv --by back --columns row_id").column("feature") == ["row_id"]


def test_a_difference_says_where_the_rows_went_instead():
    plans = np.repeat(["monthly", "yearly", "long"] * 2, [430, 250, 320, 890, 80, 30])
    found = hf.screen(pd.DataFrame({"plan": plans, "left": np.repeat([0, 1], 1000)}), by="left")
    assert found.difference[0] == (
        "long: 32% with left=0, 3% with left=1; monthly: 43% with left=0, 89% with left=1"
    )
