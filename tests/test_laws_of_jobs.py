"""Laws 4 and 5 of the defaults, on generated classes and lists. docs/library.md states them."""

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import howfar as hf

law = settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
generators = st.integers(0, 10**6).map(np.random.default_rng)
SYLLABLES = [start + vowel for start in "bdgklmnprstvz" for vowel in "aeiou"]


def words(rng, count, syllables=3):
    return ["".join(word) for word in rng.choice(SYLLABLES, (count, syllables))]


def prose(rng, count=200):
    return " ".join(words(rng, count, 2))


def answer_sheets(rng, people, questions=50):
    key, skill = rng.integers(0, 4, questions), rng.uniform(0.45, 0.85, (people, 1))
    wrong = (key + rng.choice([1, 2, 3], (people, questions), p=[0.6, 0.3, 0.1])) % 4
    return np.where(rng.random(wrong.shape) < skill, key, wrong), key


def people(rng, count):
    born = (np.datetime64("1940-01-01") + rng.integers(0, 20_000, count)).astype(str)
    streets = [f"{rng.integers(1, 200)} {name} road" for name in words(rng, count)]
    names = {"first name": words(rng, count), "surname": words(rng, count)}
    return pd.DataFrame({**names, "birthday": born, "street": streets})


def with_slips(table, rng):
    def retyped(cell):
        at = rng.integers(len(cell))
        return cell[:at] + cell[at + 1 :] if rng.random() < 0.1 else cell

    return table.map(retyped)


def named(verdict):
    return {*verdict.left[verdict.stands_out], *verdict.right[verdict.stands_out]}


@law
@given(generators, st.integers(20, 40), st.integers(2, 9))
def test_more_who_copy_a_sheet_give_no_cleaner_verdict(rng, size, ring):
    answers, key = answer_sheets(rng, size)
    answers[:ring] = np.where(np.arange(len(key)) % 3, key, (key + rng.integers(1, 4, 50)) % 4)
    assert named(hf.copying(answers, key)) == set(range(ring))


@law
@given(generators, st.integers(20, 30), st.integers(2, 9))
def test_more_who_copy_an_essay_give_no_cleaner_verdict(rng, size, ring):
    source = prose(rng, 150)
    essays = [f"{prose(rng, 60)} {source if at < ring else prose(rng, 150)}" for at in range(size)]
    assert named(hf.copying(hf.Documents(essays))) == set(range(ring))


@law
@given(generators, st.integers(1, 30))
def test_more_rows_for_one_customer_give_no_fewer_links(rng, times):
    customers = people(rng, 80)
    orders = with_slips(customers.iloc[[0] * times + list(range(1, 50))], rng)
    found = hf.link(orders.reset_index(drop=True), customers)
    assert sorted(found.left[found.right == 0]) == list(range(times))


@law
@given(generators, st.integers(6, 20), st.integers(40, 300))
def test_the_assignment_that_all_have_proves_nothing(rng, size, length):
    assignment = prose(rng, length)
    essays = [f"{assignment}. {prose(rng)}" for _ in range(size)]
    assert not named(hf.copying(hf.Documents(essays)))


@law
@given(generators, st.integers(2, 5))
def test_a_source_links_no_two_of_those_who_copied_it(rng, copiers):
    source = prose(rng, 100)
    essays = {f"s{at}": f"{prose(rng)} {source if at < copiers else ''}" for at in range(12)}
    verdict = hf.copying(hf.Documents(essays), archive=hf.Documents({"source": source}))
    leads = verdict.to_polars().filter(verdict.stands_out).select("left", "right").rows()
    assert set(leads) == {(f"s{at}", "source") for at in range(copiers)}


@law
@given(generators, st.integers(2, 40), st.booleans())
def test_a_shared_address_links_nobody(rng, residents, is_one_table):
    everyone = people(rng, 120)
    everyone.loc[rng.permutation(120)[:residents], "street"] = "1 harbour road"
    assert not len(hf.link(everyone) if is_one_table else hf.link(everyone[:60], everyone[60:]))
