import numpy as np
import pandas as pd

import howfar as hf

POINTS = pd.DataFrame({"v": [0, 0, 5, 6, 20]}, index=["a", "<b>", "c", "d", "e"])


def test_neighbors_as_tables():
    found = hf.nearest(POINTS[:1], POINTS[1:3], k=3)
    assert found.to_polars().rows() == [("a", 1, "<b>", 0), ("a", 2, "c", 5)]
    assert found.to_pandas().columns.tolist() == ["query", "rank", "match", "distance"]
    assert found.to_sparse().data.tolist() == [0, 5]
    assert "&lt;b&gt;" in found._repr_html_()
    assert repr(found).splitlines()[2].split() == ["a", "1", "<b>", "0"]


def test_pairs_as_groups_and_sparse():
    found = hf.pairs(POINTS, within=1)
    assert found.groups() == [[0, 1], [2, 3]]
    assert (found.to_sparse().nnz, found.to_sparse(symmetric=True).nnz) == (2, 4)
    assert hf.pairs(POINTS[:2], POINTS, within=0).groups() == [[0, 1, 2, 3]]
    assert hf.pairs(POINTS[3:], within=1).groups() == []
    assert len(hf.pairs(POINTS, within=5, top=3)) == 3
    assert len(hf.pairs(POINTS, within=0, top=3)) == 1


def test_a_labeled_matrix_with_repeated_labels():
    found = hf.pairwise(POINTS.set_axis(["", "a", "a", "label", "e"]), labeled=True)
    assert found.to_polars().columns == ["label", " (2)", "a", "a (2)", "label (2)", "e"]
    assert found.to_pandas().loc["label", "e"] == 14
    assert np.asarray(found).shape == (5, 5)


def test_out_is_filled():
    out = np.zeros((5, 5))
    assert hf.pairwise(POINTS, out=out) is out
    assert out[4, 0] == 20
