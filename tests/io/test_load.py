"""What reading costs follows the cells that are kept, and its shortcuts change no answer."""

import gzip
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howfar as hf
from howfar.io.formats import delimited
from howfar.io.formats import delimited as plain


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("blank", ["\n", "\r\n", ",,\n", " \n"])
@pytest.mark.parametrize(
    "shape",
    [
        "id,a,b\np,1,2\nq,3,5\n{}",
        "{}id,a,b\np,1,2\nq,3,5\n",
        "id,a,b\np,1,2\n{}q,3,5",
        '# made today\n{}id,a,b\n"p",1,2\nq,3,5\n',
        'id,a,b\np",1,2\n{}q,3,5\n',
    ],
)
def test_blank_lines_cost_no_more_than_their_text(tmp_path, shape, blank):
    text, path = shape.format(blank * 1_000_000), tmp_path / "blank.csv.gz"
    path.write_bytes(gzip.compress(text.encode(), 1))
    assert hf.pairwise(path, measure="manhattan")[0, 1] == 5
    # The unpacking reserves 17 MB, however little it gets.
    assert peak_bytes(lambda: hf.read(path, skip=2_000_000)) < 17_000_000 + 5 * len(text)


def test_lines_keep_their_numbers_and_cells_their_blank_lines(tmp_path):
    path = tmp_path / "gaps.csv"
    path.write_text('id,note,a\n\n\n\np,"x\n\n\n\ny",1\n,,\n,,\nq,z,2\n\n\nr,z,3\n\n\ns,z,oops\n')
    dataset = hf.read(path)
    assert dataset.sheet.lines.tolist() == [5, 12, 15, 18]
    assert dataset.sheet.cells("note")[0] == "x\n\n\n\ny"


@pytest.mark.parametrize("above", ["", "a,b\n" * 300])
@pytest.mark.parametrize("cell", ["1,", '"1",'])
def test_a_line_that_is_too_wide_is_refused_before_it_is_split(tmp_path, monkeypatch, above, cell):
    monkeypatch.setattr(delimited, "squeezed", None)
    (path := tmp_path / "wide.csv").write_text(above + cell * 200_000 + "1\n")
    with pytest.raises(hf.HowfarError, match="200,001 columns, and the limit is 100,000"):
        hf.read(path)


def test_short_rows_under_a_wide_header_are_not_filled_up(tmp_path):
    (path := tmp_path / "ragged.csv").write_text("a," * 50_000 + "a\n" + "1,2\n" * 50_000)
    with pytest.raises(hf.HowfarError, match="differ too much in length"):
        hf.read(path)


def plain_lines():
    rng = np.random.default_rng(0)
    rows = zip(rng.normal(size=1500), rng.integers(0, 9, 1500), strict=True)
    return ["id,size,count,zip,kind"] + [
        f"{at},{size:.4f},{count or ''},0{at % 7}1,{'ab'[at % 2]}"
        for at, (size, count) in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("line", "stays_plain"),
    [
        ("9000,1.50,3,011,a", True),
        ("9000,,,,", False),
        ("9000,nan,-999,011,é x", True),
        ("9000,1e3,+3,011,A", True),
        ("9000,1.5,03,011,a", False),
        ("9000,1.5,3.5,011,a", False),
        ("9000,NA,3,011,a", False),
        ("9000,1.5x,3,011,a", False),
        ("9000,1.5,3 4,011,a", False),
        ("9000, 1.5,3,011, a", False),
        ('9000,1.5,3,011,"a, b"', True),
        ('"9000","1.5","","011",""', True),
        ('9000,1.5,"03",011,a', False),
        ('9000,1.5,3,011," a"', False),
        ('9000,1.5,3,011,"a""b"', False),
        ('9000,1.5,3,011,5" disk', False),
        ('9000,1.5,3,011,"a\nb"', False),
        ("9000,1.5,3,011", False),
        ("9000,1.5,3,011,a,b", False),
        ("# a note,,,,", False),
        (",,,,", False),
        ("", False),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.filterwarnings("ignore:.*is undefined for row")
def test_a_plain_file_reads_as_by_the_usual_way(tmp_path, monkeypatch, line, stays_plain, ending):
    def outcome():
        try:
            dataset = hf.read(path, show="size")
            found = hf.nearest(dataset.take(np.arange(700, 900)), k=2).to_polars()
            return found, dataset.as_typed(), (dataset.roles, dataset.notes, dataset.recipe)
        except hf.HowfarError as error:
            return str(error)

    lines, path = plain_lines(), tmp_path / "plain.csv"
    path.write_bytes(ending.join([*lines[:800], line, *lines[800:], ""]).encode())
    expected = outcome()
    monkeypatch.setattr(plain, "_FEWEST_BYTES", 0)
    is_plain = plain.read_plain(path.read_bytes(), "plain", plain.Layout()) is not None
    assert is_plain == stays_plain
    if isinstance(found := outcome(), str):
        assert found == expected
        return
    assert_frame_equal(found[0], expected[0])
    assert_frame_equal(found[1], expected[1])
    assert found[2] == expected[2]


def test_a_plain_file_can_be_indexed_and_added_to(tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "_FEWEST_BYTES", 0)
    (path := tmp_path / "plain.csv").write_text("\n".join([*plain_lines(), ""]))
    hf.Index(hf.read(path, show="size")).save(tmp_path / "saved.npz")
    index = hf.load(tmp_path / "saved.npz")
    index.add(path)
    assert len(index) == 1500
    assert_frame_equal(
        hf.nearest(path, index).to_polars(),
        hf.nearest(path, hf.read(path, show="size")).to_polars(),
        check_column_order=False,
    )


def test_a_wide_table_takes_no_step_of_polars_for_each_column(tmp_path, monkeypatch):
    rng, steps, collect = np.random.default_rng(0), [], pl.DataFrame.select_seq
    columns = {f"g{at}x": rng.normal(size=30).round(4) for at in range(400)}
    columns |= {f"q{at}x": rng.choice(["low", "high"], 30) for at in range(400)}
    (table := pl.DataFrame(columns)).write_csv(path := tmp_path / "wide.csv")
    monkeypatch.setattr(pl.DataFrame, "select_seq", lambda *a: steps.append(1) or collect(*a))
    found = hf.pairwise(path)
    hf.screen(path, by="q0x"), hf.normalize(path)
    assert 0 < len(steps) < 400
    parts = [hf.pairwise(table[:, start : start + 50]) for start in range(0, 800, 50)]
    np.testing.assert_allclose(found, np.mean(parts, axis=0))
