"""Copied exams: the statistic against its naive twin, and who must never be accused."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

import howfar as hf

SHARES = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.98])


def honest_class(rng, people=40, questions=50):
    key, odds = rng.integers(0, 4, questions), np.exp(rng.normal(0.3, 1, (people, 1)))
    wrong = (key + rng.choice([1, 2, 3], (people, questions), p=[0.6, 0.3, 0.1])) % 4
    return np.where(rng.random(wrong.shape) < odds / (1 + odds), key, wrong), key


def as_table(answers):
    letters = np.array([*"ABCD", None])[answers]
    return pd.DataFrame(letters, columns=[f"q{at + 1}" for at in range(answers.shape[1])])


def naive_chances(answers, key):
    right = ((answers == key).sum(1) + 0.5) / ((answers >= 0).sum(1) + 1)
    ability = np.log(right / (1 - right))
    design = np.column_stack([np.ones(len(ability)), (ability - ability.mean()) / ability.std()])
    chances = np.empty((*answers.shape, 4))
    for question, given in enumerate(answers.T):

        def loss(weights, given=given):
            logs = log_softmax(design @ weights.reshape(2, 4), axis=1)
            return weights @ weights / 8 - logs[given >= 0, given[given >= 0]].sum()

        weights = minimize(loss, np.zeros(8), tol=1e-9).x.reshape(2, 4)
        chances[:, question] = np.exp(log_softmax(design @ weights, axis=1))
    for own, given in zip(chances, answers, strict=True):
        last = [
            np.eye(4)[given[at - 1]] if at and given[at - 1] >= 0 else own[at]
            for at in range(len(own))
        ]
        mixes = [(1 - habit) * own + habit * np.array(last) for habit in (0, 0.3, 0.6, 0.9)]
        own[:] = max(mixes, key=lambda mix: np.log(mix[given >= 0, given[given >= 0]]).sum())
    return chances


def naive_log10_ratio(answers, chances, pair):
    both = np.flatnonzero((answers[pair] >= 0).all(0))
    agree, logs = answers[pair[0], both] == answers[pair[1], both], []
    for copier in pair:
        own = chances[copier, both, answers[copier, both]]
        logs += [np.log(1 - share + agree * share / own).sum() for share in SHARES]
    return (logsumexp(logs) - np.log(16)) / np.log(10)


def test_the_statistic_is_that_of_its_naive_twin(rng):
    answers, key = honest_class(rng, 70, 20)
    answers[1, :15], answers[5, ::2] = answers[0, :15], answers[5, 1::2]
    answers[rng.random(answers.shape) < 0.05] = -1
    chances, everyone = (
        naive_chances(answers, key),
        hf.copying(as_table(answers), np.array(list("ABCD"))[key], top=10**6),
    )
    pairs = np.column_stack([everyone.left, everyone.right])
    assert len(pairs) == 70 * 69 // 2
    assert_allclose(
        everyone.log10_ratio,
        [naive_log10_ratio(answers, chances, pair) for pair in pairs],
        atol=1e-4,
    )
    assert_allclose(everyone.p_value, np.minimum(1, len(pairs) / 10**everyone.log10_ratio))
    both = (answers[pairs] >= 0).all(1)
    assert_allclose(
        everyone.expected_same, (chances[pairs].prod(1).sum(2) * both).sum(1), atol=1e-4
    )
    agree = both & (answers[everyone.left] == answers[everyone.right])
    assert_array_equal(everyone.same_wrong, (agree & (answers[everyone.left] != key)).sum(1))
    with hf.config(threads=3, memory="1MB"):  # a short list lets the bound skip tiles
        few = hf.copying(as_table(answers), np.array(list("ABCD"))[key], top=5)
    assert_array_equal(few.log10_ratio, everyone.log10_ratio[:5])


@pytest.mark.parametrize("with_key", [True, False])
def test_a_copier_stands_out_and_honest_classes_do_not(with_key, rng):
    for people in (12, 40, 150):
        answers, key = honest_class(rng, people, 80)
        assert "no pair stands out" in repr(hf.copying(answers, key if with_key else None))
    source = (answers == key).sum(1).argmin()
    answers[source - 1, :60] = answers[source, :60]
    found = hf.copying(answers, key if with_key else None)
    assert found.stands_out.sum() == 1
    assert source in (found.left[0], found.right[0])


@pytest.mark.parametrize("habit", ["blank", "one option", "out of time", "0", "-"])
def test_a_shared_habit_is_no_copying(habit, rng):
    answers, key = honest_class(rng, 30, 170)
    answers, key = (answers + 1).astype(object), key + 1
    if habit in ("blank", "one option"):
        answers[:2] = None if habit == "blank" else 3
    else:
        answers[:2, 125:] = 3 if habit == "out of time" else habit
        answers[:2, :125:4] = answers[:2, :125:4] if habit == "out of time" else habit
    for found in (hf.copying(answers, key), hf.copying(answers)):
        assert not found.stands_out.any()
        if habit in ("blank", "one option"):
            assert re.search(f"2 sheets.*{habit}.*0, 1", found.notes[0])


def test_it_says_when_there_is_too_little(rng):
    assert "class of 4 is too small" in hf.copying(*honest_class(rng, 4, 50)).notes[0]
    assert "5 questions is too small" in hf.copying(*honest_class(rng, 90, 5)).notes[0]
    assert not hf.copying(*honest_class(rng)).notes


def test_rooms_only_lower_the_number_of_pairs(rng):
    answers, _ = honest_class(rng)
    answers[1] = answers[0]
    whole = hf.copying(as_table(answers))
    rooms = pickle.loads(
        pickle.dumps(hf.copying(as_table(answers).assign(hall=np.arange(40) // 10), same="hall"))
    )
    assert rooms.p_value[0] == pytest.approx(whole.p_value[0] * 180 / 780, rel=1e-9, abs=0)
    assert (rooms.left // 10 == rooms.right // 10).all()


@pytest.mark.parametrize("style", ["letters", "numbers", "worded"])
def test_ids_rooms_and_scores_are_no_answers(style, rng):
    answers, key = honest_class(rng, 14, 15)
    table = (
        as_table(answers) if style == "letters" else pd.DataFrame(answers + 1).add_prefix("Part ")
    )
    if style == "worded":
        table = pd.DataFrame(
            {
                f"Which name has the {word}?": [f"{word} {a}" for a in own]
                for word, own in zip("abcdefghijklmno", answers.T, strict=True)
            }
        )
    others = {
        "Matrikel": range(700, 714),
        "Room": rng.choice(list("AB"), 14),
        "Total": (answers == key).sum(1),
        "Q1 points": 1,
    }
    if style != "worded":
        others |= {"Saal": table.iloc[:, 0], "Exam 1": rng.integers(50, 99, 14)}
    found = hf.copying(table.assign(**others))
    assert found.questions == list(table.columns)
    assert "Matrikel, Room, Total" in repr(found)


KEYS = {
    "across": "q1,q2,q3,q4\nA,B,C,D\n",
    "shuffled, with a label": "seat;Q4;Q3;Q2;Q1\nkey;d;c;b;a\n",
    "down": "question,answer\nq1,A\nq2,B\nq3,C\nq4,D\n",
    "numbered, with points": "No,Points,Correct answer\n1,2,A\n2,2,B\n3,1,C\n4,1,D\n",
    "bare": "A,B,C,D\n",
    "one word": "ABCD\n",
    "a column": "key\nA\nB\nC\nD\n",
}
SHEETS = "seat,q1,q2,q3,q4\ns1,A,B,A,A\ns2,a,B,A,C\ns3,D,C,C,D\n"


@pytest.mark.parametrize("form", KEYS)
def test_keys_as_people_write_them(form, howfar):
    first = howfar("exam s.csv --key k.csv", s_csv=SHEETS, k_csv=KEYS[form]).rows[0]
    assert list(first.values())[:4] == ["s1", "s2", "3", "1"]


def test_a_key_among_the_sheets(howfar):
    found = howfar("exam s.csv", s_csv=SHEETS + "KEY,A,B,C,D\n")
    assert (len(found.rows), found.rows[0]["same_wrong"]) == (3, "1")


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("ABC\n", "3 answers"),
        ("q1,q2,q3\nA,B,C\n", "no answer to q4"),
        ("q1,q2,q3,q4,q5\nA,B,C,D,A\n", "sheets lack: q5"),
        ("q1,q2,q3,q4\n1,2,3,4\n", "in the same way"),
        ("q1,q2,q3,q4\nA,,C,D\n", "blank for q2"),
    ],
)
def test_a_key_that_does_not_fit(key, words, howfar):
    assert howfar("exam s.csv --key k.csv", s_csv=SHEETS, k_csv=key).fails_naming(words)


def test_a_key_in_the_wrong_order_is_noticed(rng):
    answers, key = honest_class(rng)
    with pytest.warns(hf.HowfarWarning, match="is it the key to this test"):
        hf.copying(answers, (key + 2) % 4)


@pytest.mark.parametrize("copied", [True, False])
def test_the_report_highlights_only_what_stands_out(copied, howfar, rng):
    answers, key = honest_class(rng)
    if copied:
        answers[1] = answers[0] = np.where(np.arange(50) % 2, key, (key + 3) % 4)
    table = as_table(answers).rename(index={0: "<b>x"}).to_csv(index_label="id")
    found = howfar(
        "exam s.csv --key k.txt --report r.html",
        s_csv=table,
        k_txt="".join("ABCD"[at] for at in key),
    )
    page = BeautifulSoup(Path("r.html").read_text("utf-8"), "html.parser")
    assert ("no pair stands out" in found.err, "no pair stands out" in page.h1.text) == (
        not copied,
    ) * 2
    assert [len(page.select(f".cells > .{kind}")) for kind in ("wrong", "right")] == [
        25 * copied
    ] * 2
    assert ("<b>x scored 25 of 50" in " ".join(page.text.split())) == copied
    assert "a lead, not proof" in page.text


def test_an_empty_column_and_labels_in_last_place(howfar):
    sheets = "room,q1,q2,q3,q4,note,seat\nn,A,B,A,,,s1\nn,A,B,A,,,s2\nn,D,C,C,,,s3\n"
    assert list(howfar("exam s.csv", s_csv=sheets).rows[0].values())[:3] == ["s1", "s2", "3"]


def test_a_sheet_that_was_copied_from_the_other_version():
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 4, (2, 50)).repeat(25, axis=0)
    answers = np.where(rng.random(keys.shape) < 0.6, keys, rng.integers(0, 4, keys.shape))
    answers[49] = answers[0]
    found = hf.copying(np.array(list("ABCD"))[answers], version=np.repeat(["x", "y"], 25))
    assert (found.left[found.stands_out].tolist(), found.right[found.stands_out].tolist()) == (
        [0],
        [49],
    )
    assert "49: the answers fit another version" in " ".join(found.notes)


def standing_out(found):
    return {*found.left[found.stands_out].tolist(), *found.right[found.stands_out].tolist()}


@pytest.mark.parametrize(("people", "ring"), [(12, 5), (30, 12), (30, 16)])
def test_a_ring_does_not_make_its_mistakes_usual(people, ring):
    answers, key = honest_class(np.random.default_rng(1), people)
    answers[:ring] = np.where(np.arange(50) % 4, key, (key + 2) % 4)
    assert standing_out(hf.copying(answers, key)) == set(range(ring))


@pytest.mark.parametrize("mistakes", [0, 2])
@pytest.mark.parametrize("with_key", [True, False])
def test_equal_sheets_that_are_nearly_perfect_are_innocent(mistakes, with_key):
    answers, key = honest_class(np.random.default_rng(1), 20)
    answers[:6] = (key + (np.arange(50) < mistakes)) % 4
    assert not hf.copying(answers, key if with_key else None).stands_out.any()


def test_many_who_copy_one_sheet_of_the_other_version():
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 4, (2, 40)).repeat(15, axis=0)
    answers = np.where(rng.random(keys.shape) < 0.55, keys, rng.integers(0, 4, keys.shape))
    answers[23:] = answers[0]
    letters = np.array(list("ABCD"))
    both = list(map("".join, letters[keys[[0, -1]]]))
    found = hf.copying(letters[answers], both, version=np.repeat(["x", "y"], 15))
    assert standing_out(found) == {0, *range(23, 30)}
    assert found.notes[0].startswith("23, 24")
