"""Inputs that take a way of their own, each against the usual way to the same answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import howfar as hf
from howfar.prepare.preparing import prepare

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["jaccard", "russellrao", "yule"])
def test_a_column_with_hundreds_of_values_counts_as_if_each_had_a_bit(name, rng):
    towns = [f"t{at}" if at % 50 else None for at in rng.integers(0, 450, 700)]
    table = pd.DataFrame({"kind": rng.choice(list("abc"), 700), "town": towns})
    by_floats = hf.measure(name, weights={"kind": 1, "town": 1})
    assert_allclose(hf.pairwise(table, measure=name), hf.pairwise(table, measure=by_floats))


def test_an_index_of_mixed_rows_without_names_is_changed_and_saved(tmp_path):
    index = hf.Index([[1, "a"], [2, "b"], [5, "a"]], "gower")
    index.add([[9, "c"]])
    index.remove(1)
    index.save(tmp_path / "i.npz")
    found = hf.nearest([[1, "a"]], hf.load(tmp_path / "i.npz"), k=3)
    assert_array_equal(found.indices, [[0, 2, 3]])
    assert_allclose(found.distances, [[0, 0.25, 1]])


def test_the_documents_of_an_archive_are_not_paired_with_each_other(tmp_path):
    for path in ("new/a.txt", "old/b.txt", "old/c.txt"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("the same few words in each of them")
    found = hf.pairs(tmp_path / "new", archive=tmp_path / "old", top=9).to_polars()
    assert found["left"].to_list() == ["a.txt"] * 2
    assert [Path(label).name for label in found["right"]] == ["b.txt", "c.txt"]


def test_weights_by_position_beside_a_place(rng):
    degrees = {"lat": rng.uniform(40, 50, 9), "lon": rng.uniform(5, 15, 9)}
    table = pd.DataFrame({"beds": np.arange(9) ** 2, **degrees})
    listed, named = (
        hf.pairwise(table, measure=hf.measure("balanced", weights=weights))
        for weights in ([3, 1, 1], {"beds": 3, "place": 1})
    )
    assert_allclose(listed, named)


def test_a_plan_prints_what_was_decided():
    printed = repr(prepare([EXAMPLES / "customers.csv"]))
    assert "by measure('balanced')" in printed
    assert "'customer_id': 'label', 'joined': 'date'" in printed
