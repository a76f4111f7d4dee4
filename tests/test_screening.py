import naive
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import howfar as hf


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
    assert found.p_value["amount"] == 0.001
    split = hf.screen(table[first].iloc[:, 1:], other=table[~first].iloc[:, 1:])
    assert split.hellinger == pytest.approx(screened.hellinger)


def test_noise_gives_five_percent_of_small_p_values(rng):
    noise = np.column_stack([rng.normal(size=(300, 400)), rng.integers(0, 6, (300, 400))])
    p_values = hf.screen(noise, by=rng.random(300) < 0.3).p_value
    assert 0.03 < (p_values < 0.05).mean() < 0.07
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


def test_a_pile_at_the_maximum_hides_nothing():
    values = np.r_[np.arange(30), np.full(970, 99)]
    assert hf.screen(values, by=np.arange(1000) < 30).hellinger[0] == 1


def test_the_command(howfar):
    table = "id,kind,v\n1,a,1\n2,A,1\n3,b,5\n4,c,1\n5,,1\n"
    done = howfar("screen a.csv --by kind", a_csv=table)
    assert list(done.rows[0].values())[:5] == ["b", "v", "number", "1.0", "4.0"]
    assert "left out 1 row with no group" in done.err
    drift = howfar("screen a.csv b.csv", b_csv="V,kind\n1,a\n1,a\n")
    assert drift.column("feature") == ["kind", "v"]
    assert howfar("screen a.csv --by knid").fails_naming("'kind'")
    assert howfar("screen b.csv --by kind").fails_naming("there are 1")
