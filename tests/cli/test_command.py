"""The command's decisions and output, on clean files."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

PEOPLE = "name,height,weight\nZoë,1.5,50\nJosé,4.5,54\nAl,1.5,1050\n"
TOWNS = "town,state,lon,lat\nA,x,0,0\nA,y,0,2\nB,y,,\n"
CLINICS = """ID,Name,Open,dme_latitude_deg,latitude_deg,longitude_deg
007,P,Y,9,1,0
0E8,Q,n,9,0,0
NA,R,y,9,4,0
"""


def test_nearest_places(howfar):
    done = howfar(
        "nearest t.csv c.csv --where open=y -k 9 --show name,state", t_csv=TOWNS, c_csv=CLINICS
    )
    assert done.column("match") == ["007", "NA", "007", "NA"]
    assert done.column("distance", float)[0] == pytest.approx(111.19508)
    assert list(done.rows[0]) == ["query", "query_state", "rank", "match", "match_Name", "distance"]
    for said in ("great_circle in km", "undefined for row 'B'", "several rows (A)", "keeps 2 of"):
        assert said in done.err


@pytest.mark.parametrize(
    ("table", "measure", "labels"),
    [
        ("userID,a,b\n7,1,2\n9,4,6\n", "balanced", ["7", "9"]),
        (",a,b\n0,1,2\n1,4,6\n", "balanced", ["0", "1"]),
        ("x,y\n1,2\n4,6\n", "euclidean", ["1", "2"]),
        ("paid,b\n1,2\n4,6\n", "balanced", ["1", "2"]),
        ("a,b\n1,x\n0,y\n", "balanced", ["1", "2"]),
        ("a,b\n7,x\n0,y\n", "balanced", ["1", "2"]),
        ("code,a\n01,2026-01-05\n02,2026-03-01\n", "balanced", ["01", "02"]),
    ],
)
def test_it_picks_measure_and_labels(howfar, table, measure, labels):
    done = howfar("pairs a.csv --top 1", a_csv=table)
    assert done.err.startswith(f"howfar: {measure} ")
    assert done.column("left") + done.column("right") == labels


def test_columns_for_each_file(howfar):
    files = {"a_csv": "n,x,y\na,0,0\n", "b_csv": "m,v,u,w\nb,4,3,9\n"}
    assert howfar("matrix a.csv b.csv --columns x,y --columns u,v", **files).rows == [
        {"label": "a", "b": "5.0"}
    ]
    assert howfar("matrix a.csv c.csv", c_csv="N,Y,X\nc,4,3\n").column("c") == ["5.0"]


def test_a_search_takes_its_corpus_first(howfar):
    files = {"c_csv": "id,body\na,red hen\nb,red fox\n", "q_csv": "id,ask\nx,red\ny,hen\n"}
    line = "search c.csv --queries q.csv --text body --text ask --where-first id=b"
    done = howfar(f"{line} --where-second id=x", **files)
    assert done.column("query") + done.column("match") == ["x", "b"]
    assert "--where-first keeps 1 of the 2 rows of c.csv" in done.err


def test_a_one_row_query_keeps_its_first_column(howfar):
    done = howfar(
        "nearest q.csv a.csv -k 1", q_csv="sex,age\nf,30\n", a_csv="sex,age\nm,30\nf,31\nf,60\n"
    )
    assert done.column("match") == ["2"]


def test_options_of_measures(howfar):
    def distance(options):
        return howfar(f"pairs a.csv --top 1 {options}", a_csv=PEOPLE).column("distance", float)[0]

    assert distance("--measure minkowski --p 1") == 7
    assert distance("-m l2 --weights Height=0") == distance("--exclude height") == 4
    assert distance("--measure gower --nominal height --ranges weight=8") == 0.5


def test_compare_gives_every_measure_that_suits(howfar):
    table = "id,Sex,Cough,Fever\n01,Female,Yes,No\n02,Male,Yes,Yes\n"
    found = {row["measure"]: row for row in howfar("compare a.csv --rows 01 02", a_csv=table).rows}
    assert found["jaccard"]["why"] == "M00=0, M01=1, M10=1, M11=1"
    assert float(found["smc"]["similarity"]) == 1 / 3
    assert "euclidean" not in found


def test_parquet_in_and_out(howfar):
    pl.DataFrame({"id": ["a", "b"], "v": [1.0, 3.5]}).write_parquet("in.parquet")
    assert howfar("pairs in.parquet --top 1 -o out.parquet").status == 0
    assert pl.read_parquet("out.parquet").rows() == [("a", "b", 2.5)]


def test_a_written_cell_is_never_a_formula(howfar):
    howfar("matrix a.csv -o out.csv", a_csv="id,v\n=1+1,1\n-5,2\n")
    assert Path("out.csv").read_text().splitlines()[:2] == ["label,'=1+1,-5", "'=1+1,0.0,1.0"]


def test_a_terminal_gets_a_table_of_plain_text(howfar, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    done = howfar("pairs a.csv --top 1", a_csv="id,lat,lon\n[red]a,0,0\nb\x1b[2J,0,1\n")
    assert all(text in done.out for text in ("[red]a", r"b\x1b[2J", "distance (km)", "111.195"))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("matrix a.csv --columns heigth", ["heigth", "'height'"]),
        ("matrix a.csv --measure jacard", ["'jaccard'"]),
        ("matrix a.csv --mesure smc", ["--measure"]),
        ("matrix a.csv --unit mi", ["--unit", "great_circle"]),
        ("matrix a.csv --similarity -m euclidean", ["no similarity"]),
        ("matrix a.csv --where name=Zoe", ["never holds", "Zoë"]),
        ("matrix a.csv --columns name,height -m euclidean", ["needs numbers", "'name'"]),
        ("matrix a.csv -o a.csv", ["one of the inputs"]),
        ("matrix a.csv -o nowhere/b.csv", ["no such folder"]),
        ("matrix b.csv", ["b.csv", "No such file"]),
        ("nearest a.csv -k 0", ["at least 1"]),
        ("pairs a.csv -m haversine --columns height,height", ["--columns"]),
        ("pairs t.csv -m haversine --within 5", ["--unit km"]),
        ("pairs a.csv --cases a.csv", ["cannot make the folder"]),
        ("pairs a.csv --cases new", ["essays and programs"]),
        ("screen a.csv --scheduler local", ["is for matrix"]),
        ("segments a.csv -k 2 --where-first name=Al", ["No such option"]),
        ("match a.csv a.csv -o b.csv --unmatched b.csv", ["two outputs"]),
        ("compare a.csv --rows Al Jose", ["'José'"]),
    ],
)
def test_a_mistake_is_one_sentence(howfar, line, named):
    assert howfar(line, a_csv=PEOPLE, t_csv=TOWNS).fails_naming(*named)
    assert Path("a.csv").read_text(encoding="utf-8") == PEOPLE


def test_as_a_module_from_standard_input():
    command = [sys.executable, "-m", "howfar", "pairs", "-", "--top", "1", "-m", "l2"]
    done = subprocess.run(command, input=PEOPLE.encode(), capture_output=True, check=True)
    assert done.stdout.decode() == "left,right,distance\nZoë,José,5.0\n"


def test_the_catalogue(howfar):
    assert "rare_match" in howfar("measures").column("measure")


GROUPS = "team,note,v,w\nRed,a,0,1\nred ,b,1,1\nBlue,c,0,3\nBlue,d,4,1\nBlue,e,,1\n"


def test_groups_of_rows_are_point_sets(howfar):
    done = howfar("pairs a.csv --by team --exclude w --top 1", a_csv=GROUPS)
    assert done.rows == [{"left": "Red", "right": "Blue", "distance": "0.75", "similarity": "0.25"}]
    assert "left out 1 row" in done.err
    done = howfar("nearest a.csv --by team --weight w -m emd --ground manhattan --show note")
    assert done.column("distance", float) == [1, 1]
    assert done.column("match_note") == ["c", "a"]
    assert howfar("matrix a.csv --by team -m cosine").fails_naming("--ground cosine")
    assert howfar("matrix a.csv -m emd").fails_naming("--by")


def test_compare_tables_and_clusterings(howfar):
    done = howfar("compare a.csv b.csv", a_csv="v\n0\n1\n", b_csv="v\n0\n4\n")
    assert done.column("measure") == ["wasserstein", "similarity_distance"]
    assert done.column("distance", float) == [1.5, 0.75]
    table = "v,one,two\n0,0,0\n1,0,1\n10,1,0\n11,1,1\n"
    done = howfar("compare c.csv --clusterings one two", c_csv=table)
    assert done.column("distance", float) == [pytest.approx(0.9)]


def test_hints_at_what_was_likely_not_meant(howfar):
    rows = "".join(f"{at},{at % 3},{at % 4 * 900},{'-ab'[at % 3]}\n" for at in range(12))
    table = f"Customer No,age,spend,answer\n{rows}"
    mixed = howfar("nearest a.csv", a_csv=table).err
    assert "labels are column 'Customer No'" in mixed
    assert "give --na=-" in mixed
    numbers = ["nearest", "a.csv", "--columns", "age,spend", "-m", "euclidean"]
    assert "'spend' has far larger numbers" in howfar(numbers).err
    assert "far larger" not in howfar([*numbers, "--normalize", "standard"]).err
    assert "--na" not in howfar("nearest a.csv --na=-").err
    assert "no neighbors" in howfar(["nearest", "a.csv", "--where", "Customer No=3"]).err


def test_reasons_say_what_they_are_shares_of(howfar):
    a, b = "name,lat,lon\nhome,1,1\n", "name,lat,lon\nwork,2,1\ngym,2,1\n"
    why = howfar("compare a.csv b.csv", a_csv=a, b_csv=b).column("why")[0]
    assert why == "distance from home to work 50%, home to gym 50%"
    assert "geodesic in km" in howfar("nearest a.csv b.csv --measure geodesic").err


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("pyproj", "nearest a.csv --measure geodesic", "geo"),
        ("distributed", "nearest a.csv --scheduler local", "cluster"),
        ("pypdfium2", "compare a.pdf a.pdf", "office"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(module, line, extra, howfar, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    outcome = howfar(line, a_csv="lat,lon\n1,2\n3,4\n", a_pdf="%PDF")
    assert outcome.fails_naming(f'pip install "howfar[{extra}]"')
