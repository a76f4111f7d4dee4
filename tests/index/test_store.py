"""An index holds people's data: it loses none, and keeps none that was removed."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import howfar as hf

PEOPLE = pd.DataFrame(
    {"id": [2, 1, 30], "age": [20, 35, 99], "town": ["Ayr", "Bude", "Secretville"]}
)


def test_removal_goes_by_id_and_leaves_no_trace(tmp_path):
    index, path = hf.Index(hf.read(PEOPLE)), tmp_path / "people.npz"
    with pytest.raises(hf.HowfarError, match="id 0"):
        index.remove([1, 0])
    index.remove(30)
    assert (hf.pairwise(PEOPLE[:1], index)[:, :2] == hf.pairwise(PEOPLE[:1], PEOPLE[:2])).all()
    index.save(path)
    assert b"Secret" not in path.read_bytes()
    assert len(hf.load(path)) == 2


def test_an_id_that_comes_again():
    index = hf.Index(PEOPLE)
    index.add(PEOPLE)
    with pytest.raises(hf.HowfarError, match="replace=True"):
        index.add(PEOPLE.assign(age=50))
    index.add(PEOPLE[:1].assign(age=50), replace=True)
    assert len(index) == 3
    assert hf.nearest(PEOPLE[:1].assign(age=50), index, k=1).distances[0, 0] == 0


WRITER = """
import sys, howfar as hf
for number in range(5):
    with hf.Index.editing(sys.argv[1]) as index:
        index.add({f"{sys.argv[2]}{number}": [number]})
        if sys.argv[2] == "stuck":
            print(flush=True), sys.stdin.read()
"""


def test_writers_take_turns_and_one_that_is_killed_blocks_nobody(tmp_path):
    path = tmp_path / "rows.npz"
    hf.Index({"first": [0]}).save(path)
    stale, command = hf.load(path), [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(
        [*command, "stuck"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as stuck:
        stuck.stdout.readline()
        writers = [subprocess.Popen([*command, name]) for name in "ab"]
        stuck.kill()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(hf.load(path)) == 11
    with pytest.raises(hf.HowfarError, match="another writer"):
        stale.save(path)


def test_every_verb_takes_an_index():
    rows = hf.read("examples/customers.csv")
    index, half = hf.Index(rows), rows.take(slice(0, 10))
    assert hf.transport(half, index).cost == pytest.approx(hf.transport(half, rows).cost)
    assert (
        hf.two_sample(half, index, shuffles=9).p_value
        == hf.two_sample(half, rows, shuffles=9).p_value
    )
    assert hf.screen(index, "left").feature.tolist() == hf.screen(rows, "left").feature.tolist()


@pytest.mark.parametrize(
    ("folder", "template"), [("programs", "starter.py"), ("homework", "assignment.txt")]
)
def test_queries_ignore_the_templates_of_the_index(howfar, folder, template):
    examples = Path(__file__).parents[2] / "examples"
    folder, ignoring = examples / folder, ["--ignore", examples / template]
    howfar(["index", folder, *ignoring, "-o", "saved.npz"])
    for command in ("nearest", "pairs"):
        expected = howfar([command, folder, folder, *ignoring, "-m", "dice"])
        assert expected.status == 0
        assert howfar([command, folder, "saved.npz", "-m", "dice"]).out == expected.out
    assert hf.nearest(folder, "saved.npz", k=1).distances.max() == 0
