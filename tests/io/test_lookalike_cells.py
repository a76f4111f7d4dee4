"""Cells that are easily taken for something else: prices, errors and codes for unknown."""

import numpy as np
import pandas as pd
import pytest

import howfar as hf


def gaps(source):
    return hf.pairwise(source, measure="manhattan")[0].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "price\n$ 0.99\n$ 1.99\n$ 5.99\n",
        "unit price\r\n0,99 €\r\n1,99 €\r\n5,99 €\r\n",
        "price\n$1,000.50\n$1,001.50\n$1,005.50\n",
    ],
)
def test_one_column_of_prices(text, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    assert gaps(path) == pytest.approx([0, 1, 5])


def test_prices_beside_another_column(tmp_path):
    (path := tmp_path / "a.csv").write_text("price,count\n$1,200\n$2,300\n")
    assert gaps(path) == [0, 101]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?"])
def test_a_spreadsheet_error_is_missing(error, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"a,b\n1,2\n2,{error}\n{error},4\n3,3\n")
    clean = pd.DataFrame({"a": [1, 2, None, 3], "b": [2, None, 4, 3]})
    assert (hf.pairwise(path) == hf.pairwise(clean)).all()


def test_each_code_for_unknown_in_a_column(rng):
    heights = rng.normal(15, 3, 50)
    coded = pd.DataFrame({"t": np.append(heights, [-999, -999, -9999]), "u": np.arange(53.0) % 7})
    assert (hf.pairwise(coded) == hf.pairwise(coded.mask(coded < 0))).all()
