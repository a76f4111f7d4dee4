"""Exams in several versions, and as platforms export them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import howfar as hf

QUESTIONS = 50
KEY = np.random.default_rng(1).choice(list("ABCD"), QUESTIONS)


def sheets(size, seed=0, copier=True):
    """People who work alone, of whom the second has copied the first, who is weak."""
    rng = np.random.default_rng(seed)
    ability = np.append(-1, rng.normal(0.5, 0.6, size - 1))
    knows = rng.logistic(size=(size, QUESTIONS)) < ability[:, None] + np.linspace(-1, 1, QUESTIONS)
    answers = np.where(knows, KEY, rng.choice(list("ABCD"), knows.shape))
    if copier:
        answers[1, 2:] = answers[0, 2:]
    names = [f"s{at:02}" for at in range(size)]
    return pd.DataFrame(answers, names, [f"q{at + 1}" for at in range(QUESTIONS)])


def with_second_version(room, count):
    order = np.random.default_rng(5).permutation(QUESTIONS)
    room.iloc[-count:] = room.to_numpy()[-count:, order]
    return room, KEY[order]


def leads(found):
    return found.to_polars().filter(found.stands_out).select("left", "right").rows()


@pytest.mark.parametrize("count", [2, 5, 25])
def test_a_version_is_no_ring(count):
    assert leads(hf.copying(with_second_version(sheets(55), count)[0])) == [("s00", "s01")]
    assert not leads(hf.copying(with_second_version(sheets(55, 1, False), count)[0]))


def test_versions_by_their_column_or_their_keys(howfar):
    room, second = with_second_version(sheets(50), 20)
    expected = hf.copying(room, ["".join(KEY), "".join(second)])
    assert leads(expected) == [("s00", "s01")]
    assert expected.same_wrong[0] == (room.iloc[0] != KEY)[room.iloc[0] == room.iloc[1]].sum()
    text = room.assign(colour=np.repeat(["red", "blue"], [30, 20])).to_csv(index_label="id")
    files = {"t_csv": text, "a_csv": "".join(KEY), "b_csv": "".join(second)}
    done = howfar("exam t.csv --version colour --key a.csv --key b.csv", **files)
    assert done.column("same_wrong", int)[0] == expected.same_wrong[0]
    assert sum(p < 0.05 for p in done.column("p_value", float)) == 1


def test_a_group_that_may_be_a_version_is_named_and_not_accused():
    room = with_second_version(sheets(45, copier=False), 4)[0]
    found = hf.copying(room)
    assert not leads(found)
    assert "'s41', 's42', 's43', 's44'" in "".join(found.notes)
    assert not hf.copying(room, version=False).notes


def test_a_whole_ring_is_listed():
    room = sheets(150)
    room.iloc[1:8] = room.iloc[0]
    assert len(leads(hf.copying(room, top=3))) == 28


def export(room, about, columns):
    rows = [
        [
            *about(name).items(),
            *(c for at in range(QUESTIONS) for c in columns(at + 1, sheet[at], KEY[at])),
        ]
        for name, sheet in zip(room.index, room.to_numpy(), strict=True)
    ]
    return pd.DataFrame(
        [[cell for _, cell in row] for row in rows], columns=[n for n, _ in rows[0]]
    )


EXPORTS = {
    "scanner": (
        lambda name: {"Quiz": "Final", "StudentID": name, "Key Version": "A"},
        lambda n, given, right: [(f"Stu{n}", given), (f"PriKey{n}", right), (f"Points{n}", 1)],
    ),
    "points beside each wording": (
        lambda name: {"name": "N", "id": name, "attempt": 1},
        lambda n, given, right: [(f"{700 + n}: Why?", f"as {given}"), ("1.0", int(given == right))],
    ),
    "form": (
        lambda name: {"Timestamp": f"2026/05/04 10:{name[1:]}:00", "Username": name},
        lambda n, given, right: [
            (f"Which {'very ' * n}thing?", given),
            (f"Which {'very ' * n}thing? [Score]", f"{given == right:.2f} / 1"),
            (f"Which {'very ' * n}thing? [Feedback]", ""),
        ],
    ),
}


@pytest.mark.parametrize("layout", [*EXPORTS, "long", "shuffled", "points", "several", "attempts"])
def test_every_layout_gives_the_same_evidence(howfar, layout):
    room, key = sheets(40), ""
    expected, named = hf.copying(room, KEY), room.rename_axis("id").reset_index()
    if layout in EXPORTS:
        table = export(room, *EXPORTS[layout])
    elif layout in ("long", "shuffled"):
        table = named.melt("id", var_name="Question", value_name="Answer")
        table["Correct Answer"] = KEY.repeat(40)
        if layout == "shuffled":
            table = table.sample(frac=1, random_state=0)
            table = table.assign(at=table.groupby("id").cumcount() + 1).pivot(
                index="id", columns="at"
            )
            table = table.set_axis(
                [f"{name} {at}" for name, at in table.columns], axis=1
            ).reset_index()
    else:
        key, table = "--key k.csv", named
        if layout == "points":
            points = pd.DataFrame([["Points", *[1, 2] * 25]], columns=named.columns)
            table = pd.concat([points, named])
        elif layout == "several":
            table = named.assign(
                q9=[f"{one};F" if at % 2 else f"F, {one}" for at, one in enumerate(named.q9)]
            )
        else:
            table = pd.concat([named, named[5:15]])
    right = [f"{one};F" if layout == "several" and at == 8 else one for at, one in enumerate(KEY)]
    key_file = "question,key\n" + "".join(f"q{at + 1},{one}\n" for at, one in enumerate(right))
    done = howfar(f"exam t.csv {key}", t_csv=table.to_csv(index=False), k_csv=key_file)
    first = done.rows[0]
    assert (first["left"], first["right"]) == ("s00", "s01")
    assert (int(first["same_answers"]), int(first["same_wrong"])) == (
        expected.same_answers[0],
        expected.same_wrong[0],
    )
    assert sum(p < 0.05 for p in done.column("p_value", float)) == 1


def test_pages_name_only_the_people_of_their_cases(howfar):
    room = sheets(40)
    room.iloc[8], room.iloc[9], room.iloc[20] = sheets(2, 9).iloc[0], sheets(2, 9).iloc[1], ""
    done = howfar("exam t.csv --cases cases --report all.html", t_csv=room.to_csv(index_label="id"))
    assert "s20" in done.err

    def named(page):
        return sorted(set(re.findall(r"\bs\d\d\b", re.sub('base64,[^"]*', "", page.read_text()))))

    assert sorted(map(named, Path("cases").iterdir())) == [["s00", "s01"], ["s08", "s09"]]
    assert named(Path("all.html")) == ["s00", "s01", "s08", "s09"]
    howfar("exam t.csv --cases cases", t_csv=sheets(40).to_csv(index_label="id"))
    assert len(list(Path("cases").iterdir())) == 1
