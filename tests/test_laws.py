"""The laws of the defaults, on generated tables and folders. Laws 4 and 5 have their own file."""

import gzip
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import howfar as hf
from howfar.core import reading

law = settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
seeds = st.integers(0, 10**6)
KINDS = {
    "fee": lambda rng, count: rng.lognormal(3, 1, count),
    "age": lambda rng, count: rng.normal(40, 9, count),
    "calls": lambda rng, count: rng.integers(0, 9, count) * 1.0,
    "plan": lambda rng, count: rng.choice(["basic", "plus", "gold"], count, p=[0.6, 0.3, 0.1]),
}


@st.composite
def tables(draw, numbers_only=False):
    """Two columns of measurements, and perhaps counts, categories and blanks."""
    rng, count = np.random.default_rng(draw(seeds)), draw(st.integers(24, 50))
    more = draw(st.sets(st.sampled_from(["calls"] if numbers_only else ["calls", "plan"])))
    table = pd.DataFrame({name: KINDS[name](rng, count) for name in ["fee", "age", *sorted(more)]})
    if not numbers_only and draw(st.booleans()):
        table["age"] = table.age.mask(rng.random(count) < 0.2)
    return table


def halves(table):
    return table[table.index < 12], table[table.index >= 12]


def in_groups(table):
    return hf.read(table.assign(group=table.index % 3), by="group")


# Each gives numbers that do not depend on positions. A row keeps its label wherever it stands.
ANSWERS = {
    "pairwise": lambda table: np.sort(hf.pairwise(table), axis=None),
    "nearest": lambda table: np.sort(hf.nearest(table, k=3).distances, axis=None),
    "pairs": lambda table: hf.pairs(table, top=9).distances,
    "match": lambda table: hf.match(*halves(table)).distances.sum(),
    "index": lambda table: np.sort(
        hf.nearest(halves(table)[0], hf.Index(table)).distances, axis=None
    ),
    "graph": lambda table: np.sort(hf.NeighborsTransformer(2).fit_transform(table).data),
    "sets": lambda table: hf.distance(*halves(table), "similarity_distance"),
    "groups": lambda table: np.sort(
        hf.pairwise(in_groups(table.select_dtypes("number"))), axis=None
    ),
    "two_sample": lambda table: hf.two_sample(*halves(table)).similarity_distance,
}
FORMS = {
    "rows": lambda table, rng: table.iloc[rng.permutation(len(table))],
    "columns": lambda table, rng: table.iloc[:, ::-1],
    "unit": lambda table, rng: table.assign(fee=table.fee * 1000 + 5),
    "counters": lambda table, rng: table.set_axis(
        [f"V{at + 1}" for at in range(table.shape[1])], axis=1
    ),
}


@pytest.mark.parametrize("answer", ANSWERS)
@law
@given(tables(), st.sampled_from(list(FORMS)), seeds)
def test_form_is_no_evidence(answer, table, form, seed):
    changed = FORMS[form](table, np.random.default_rng(seed))
    assert_allclose(ANSWERS[answer](changed), ANSWERS[answer](table), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("answer", ANSWERS)
@law
@given(tables())
def test_rounding_noise_is_no_evidence(answer, table):
    noise = np.random.default_rng(0).dirichlet([1, 1, 1], len(table)).sum(axis=1)
    assert_allclose(
        *(ANSWERS[answer](table.assign(total=total)) for total in (noise, 1.0)), rtol=1e-9
    )


@pytest.mark.parametrize("measure", ["balanced", "gower"])
@law
@given(tables(numbers_only=True))
def test_rounding_noise_is_no_evidence_in_an_array(measure, table):
    noise = np.random.default_rng(0).dirichlet([1, 1, 1], len(table)).sum(axis=1)
    noisy, clean = (table.assign(total=total).to_numpy() for total in (noise, 1.0))
    assert_allclose(hf.pairwise(noisy, measure=measure), hf.pairwise(clean, measure=measure))
    index = hf.Index(noisy[5:], measure)
    index.add(noisy[:5])
    assert_allclose(hf.nearest(noisy, index).distances, hf.nearest(clean, clean, measure).distances)


@pytest.mark.parametrize("method", ["standard", "linear", "rank", "gaussian"])
@law
@given(tables(numbers_only=True))
def test_no_normalizer_makes_rounding_noise_large(method, table):
    noise = np.random.default_rng(0).dirichlet([1, 1, 1], len(table)).sum(axis=1)
    noisy, clean = (table.assign(total=total) for total in (noise, 1.0))
    assert_array_equal(hf.normalize(noisy, method), hf.normalize(clean, method))
    assert_array_equal(hf.normalize(noisy.values, method), hf.normalize(clean.values, method))


@law
@given(tables())
def test_rounding_noise_tells_no_groups_apart(table):
    is_odd = table.index % 2 == 1
    found = hf.screen(table.assign(total=np.where(is_odd, 0.1 + 0.2, 0.3)), is_odd)
    assert found.to_polars().filter(feature="total")["hellinger"].item() == 0


@law
@given(tables(), seeds)
def test_the_order_of_rows_does_not_change_what_is_learned(table, seed):
    table = table.assign(left=table.fee > table.fee.median())
    measure = hf.measure("balanced", outcome="left")
    one, other = (
        hf.nearest(table.drop(columns="left"), side, measure).distances
        for side in (table, table.sample(frac=1, random_state=seed))
    )
    assert_allclose(one, other)


@law
@given(tables(), st.sampled_from([np.nan, -999.0]))
def test_the_unknown_is_as_far_as_a_usual_value(table, blank):
    usual = pd.concat([table[:1]] * len(table)).assign(fee=table.fee.to_numpy())
    others = table[1:]
    expected = hf.pairwise(usual, others, hf.measure("balanced", reference=table)).mean(axis=0)
    found = hf.pairwise(
        table[:1].assign(fee=blank), others, hf.measure("balanced", reference=table)
    )
    assert_allclose(found[0], expected, rtol=1e-9)


@pytest.mark.parametrize("kept", [lambda table: table, hf.Index])
@law
@given(
    tables(), st.lists(st.sampled_from([-999, -9999, -700, -99, 3, np.nan]), min_size=2, max_size=4)
)
def test_no_query_changes_another(kept, table, fees):
    asked, searched = table[: len(fees)].assign(fee=np.array(fees, float)), kept(table)
    alone = [hf.nearest(asked[at : at + 1], searched).distances[0] for at in range(len(asked))]
    assert_array_equal(alone, hf.nearest(asked, searched).distances)


@pytest.mark.parametrize(
    ("searched", "asked", "option"),
    [
        (["25/01/2020", "03/04/2020"], ["03/04/2020", "04/25/2020"], "dates"),
        (["1.5", "2.25"], ["1,250", "1,5"], "decimal"),
    ],
)
def test_no_query_overrules_the_side_searched(searched, asked, option):
    with pytest.raises(hf.HowfarError, match=option):
        hf.nearest(*(pd.DataFrame({"n": [1, 2], "cell": cells}) for cells in (asked, searched)))


@pytest.mark.parametrize("measure", ["wasserstein", "similarity_distance"])
@law
@given(tables())
def test_a_symmetric_measure_gives_the_same_both_ways(measure, table):
    a, b = halves(table)
    assert hf.distance(a, b, measure) == pytest.approx(hf.distance(b, a, measure), rel=1e-9)


@law
@given(tables(numbers_only=True))
def test_a_measure_that_promises_units_keeps_them(table):
    a, b = halves(table)
    assert hf.distance(a, b, "wasserstein") == pytest.approx(
        hf.distance(a.values, b.values, "wasserstein")
    )


EXTRAS = {
    "store_id": lambda count: np.arange(count) % 3,
    "remark": lambda count: np.resize(["a", "b"], count),
    "latitude": lambda count: np.linspace(40, 41, count),
}
TELLING = {
    "nearest": hf.nearest,
    "pairs": lambda table: hf.pairs(table, top=3),
    "match": lambda table: hf.match(*halves(table)),
    "euclidean": lambda table: hf.nearest(table, measure="euclidean"),
    "pairwise": hf.pairwise,
    "paired": lambda table: hf.paired(table, table),
}


@pytest.mark.parametrize("verb", TELLING)
@law
@given(tables(), st.sets(st.sampled_from(list(EXTRAS)), min_size=1))
def test_no_column_goes_in_silence(verb, table, extras):
    table = table.assign(id=table.index, **{name: EXTRAS[name](len(table)) for name in extras})
    table = table.assign(longitude=table.latitude / 5) if "latitude" in extras else table
    with warnings.catch_warnings(record=True, action="always") as caught:
        told = repr(result := TELLING[verb](table)) + str([str(one.message) for one in caught])
        if isinstance(result, np.ndarray):
            for name in table.columns.drop("id"):
                changed = table.assign(
                    **{name: table[name].sample(frac=1, random_state=0).to_numpy()}
                )
                is_used = not np.array_equal(hf.pairwise(changed), hf.pairwise(table))
                assert is_used or name in told
        else:
            assert all(name in told for name in table.columns)


def essays(count=6):
    rng = np.random.default_rng(0)
    return {
        f"s{at}.txt": " ".join(f"w{word}" for word in rng.integers(0, 999, 150))
        for at in range(count)
    }


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_no_file_of_a_zip_goes_in_silence(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "class.zip", "w") as archive:
        for name, text in [*essays().items(), ("s0.txt", "a second one"), ("trip.kml", "<kml/>")]:
            archive.writestr(name, text)
    with pytest.warns(hf.HowfarWarning, match="trip.kml"):
        assert {*hf.read(path).labels} == {*essays(), "s0 (2).txt"}


def test_a_column_that_an_index_lacks_is_named():
    index = hf.Index(pd.DataFrame({"fee": [1, 2], "age": [3, 5]}))
    with pytest.warns(hf.HowfarWarning, match="calls"):
        index.add(pd.DataFrame({"fee": [1], "age": [4], "calls": [2]}))


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame({"fee": [5.0, 6, 9, 2], "age": [30.0, 40, 35, 60]})
    for folder in ("class", "old", "parts"):
        Path(folder).mkdir()
    for name, text in essays().items():
        Path("class", name).write_text(text)
    for name in ("class/s9.html", "old/page.html", "task.html"):
        Path(name).write_text(f"<p>The only copy of {name}, in a few words</p>")
    table.write_csv("t.csv"), table.write_csv("u.csv")
    for part in "abc":
        table.write_parquet(f"parts/{part}.parquet")
    hf.Index("t.csv").save("i.npz")
    hf.Rank().fit(table).save("rank.npz")

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}

    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "pairs class --report class/s9.html",
        "pairs class --archive old --report old/page.html",
        "pairs class --ignore task.html --report task.html",
        "nearest parts -o parts/b.parquet",
        "nearest parts -o parts/new.parquet",
        "normalize t.csv --columns fee --method match --target u.csv -o u.csv",
        "normalize t.csv --method rank --save i.npz",
        "normalize t.csv --method rank --save t.csv",
        "index t.csv -o rank.npz",
        "match t.csv u.csv -o out.csv --unmatched ./out.csv",
        "search class --queries t.csv -o t.csv",
        *(
            f"{command} t.csv u.csv -o u.csv"
            for command in ("nearest", "pairs", "matrix", "match", "link", "screen", "compare")
        ),
        "segments t.csv -k 2 -o t.csv",
    ],
)
def test_a_command_replaces_nothing_that_it_reads(line, inputs, howfar):
    outcome = howfar(line)
    assert outcome.status != 0
    assert any(word in outcome.err for word in ("input", "another kind", "two outputs"))


def test_standard_input_is_safe(inputs):
    with Path("t.csv").open() as stream:
        words = [sys.executable, "-m", "howfar", "nearest", "-", "-o", "t.csv"]
        assert "input" in subprocess.run(words, stdin=stream, capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda: hf.Index("t.csv").save("t.csv"),
        lambda: hf.Rank().fit(hf.read("t.csv")).save("t.csv"),
        lambda: hf.pairs(pl.scan_csv("t.csv"), within=1, out="t.csv"),
        lambda: hf.pairs(
            hf.read(pl.scan_parquet("parts/*.parquet")), within=1, out="parts/c.parquet"
        ),
        lambda: hf.pairs(hf.Index("t.csv"), within=1, out="t.csv"),
        lambda: hf.pairs(
            "t.csv", None, hf.measure("balanced", reference="u.csv"), within=1, out="u.csv"
        ),
    ],
)
def test_a_call_replaces_nothing_that_it_reads(call, inputs):
    with pytest.raises(hf.HowfarError, match=r"input|another kind"):
        call()


def test_our_own_page_is_no_input(tmp_path, howfar):
    for name, text in essays().items():
        (tmp_path / name).write_text(text)
    first, second = (howfar(["pairs", tmp_path, "--report", tmp_path / "r.html"]) for _ in range(2))
    assert first.out == second.out
    assert "r.html" in second.err


def test_a_removed_row_leaves_no_ordered_category_and_its_place_stays(tmp_path):
    grades = pd.Categorical(["low", "secret", "high"], ["low", "secret", "high"], ordered=True)
    table = pd.DataFrame({"id": list("abc"), "grade": grades, "fee": [1, 2, 4]})
    index = hf.Index(table)
    index.remove("b")
    index.save(path := tmp_path / "i.npz")
    assert b"secret" not in path.read_bytes()
    index = hf.load(path)
    assert_array_equal(
        hf.nearest(table, index, k=2).distances, hf.nearest(table, table[::2], k=2).distances
    )
    index.add(table[1:2])
    assert_array_equal(
        hf.nearest(table, index, k=3).distances, hf.nearest(table, table, k=3).distances
    )


def test_a_gzip_past_the_limit_is_refused_before_it_is_kept(tmp_path, monkeypatch):
    import tracemalloc

    monkeypatch.setattr(reading, "MOST_BYTES", 50_000_000)
    monkeypatch.setattr(reading, "_UNPACKED_UNSEEN", 1_000_000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 13_000_000, 1))
    tracemalloc.start()
    with pytest.raises(hf.HowfarError, match="limit"):
        reading.read_bytes(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
