"""Files from other programs and countries give the clean result, or a message."""

import datetime
import io
import json
import math
import zipfile

import docx
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import howfar as hf
from howfar.io.formats import delimited

DEGREE = math.radians(1) * 6371.0088
BODY = "north,1,5\nsouth,4,9\neast,40,90\nwest,50,70\n"
TABLE = "region,a,b\n" + BODY


def closest(outcome):
    row = outcome.rows[0]
    return row["left"], row["right"], pytest.approx(float(row["distance"]))


@pytest.mark.parametrize(
    "content",
    [
        '"Source","Office",\n\n"Updated","2026-01-05",\n\n' + TABLE.replace("\n", ",\n"),
        "Source,Office,\nYear,2026,\n,,\n" + TABLE,
        "Survey\nSpring, 2026\n\n" + TABLE + "\nSource: the office\nAll rights reserved\n",
        "# it's \"free, to use, and so on\n#\n" + TABLE,
        "# made by NumPy\n# " + TABLE,
        TABLE.replace("east", "# checked again\neast"),
        "region\t\ta\tb\nnorth\t\t\t1\t5\nsouth\t4\t\t9\neast\t40\t90\n",
        "region\t\ta\tb\nnorth\t\t1\t5\nsouth\t4\t\t9\neast\t\t40\t90\n",
        TABLE.replace("west", '"' + "w\n" * 100_000 + '"'),
        TABLE.replace("west", '5" west'),
    ],
    ids=range(10),
)
def test_the_table_is_found(howfar, content):
    assert closest(howfar("pairs a.csv --top 1 -m l2", a_csv=content)) == ("north", "south", 5)


@pytest.mark.parametrize("quoted", [[], ['"x,y"', '"p\nq"', '"say ""hi"""', '""']])
@pytest.mark.parametrize("widths", [(1, 5), (3, 4)])
def test_all_ways_of_splitting_agree(quoted, widths, rng):
    pieces = ["a", "", " b", "é", *quoted]
    for _ in range(150):
        rows = [
            ",".join(rng.choice(pieces, rng.integers(*widths))) for _ in range(rng.integers(1, 6))
        ]
        text = delimited.squeezed("\n".join(rows) + rng.choice(["\n", ""]), ",").text
        quick, plain = (
            delimited._split_regular(text, ","),
            delimited._split_irregular(delimited.squeezed(text, ","), ",", ""),
        )
        filled = [
            [(line, cells.row(at)) for at, line in enumerate(cells.lines) if any(cells.row(at))]
            for cells in (quick, plain)
        ]
        assert filled[0] == filled[1]


def test_text_that_starts_like_a_compressed_file(howfar):
    assert howfar("nearest t.csv -k 1", t_csv="x^2,y\n1,2\n4,3\n9,5\n").rows[0]["match"] == "2"


def test_a_short_row_and_a_long_one_do_not_pass_for_whole():
    rows = ["id,a,b", *(f"r{at},1,2" for at in range(250))]
    rows[100], rows[-1] = "# note, checked", "last,1,2,"
    sheet = delimited.read_delimited("\n".join(rows), "t", delimited.Layout())
    assert len(sheet) == 249
    assert "left out line 101" in sheet.notes[0]


SURVEY = "id,q1,q2\nWho?,Like it?,Again?\n" + "".join(
    f"p{at},yes,{'ab'[at % 2]}\n" for at in range(9)
)


@pytest.mark.parametrize(
    ("content", "named", "way_out"),
    [
        ("region,a,b\n,kg,m\n" + BODY, "--skip 2", "--skip 2"),
        ("region,a,b\n,kg,kg\n" + BODY, "--skip 2", "--skip 2"),
        (SURVEY, "--skip 2", "--header"),
        ("id,q,p,p\nx,1,2,3\ny,4,5,6\n", "--exclude", "--exclude p"),
        ("id,born\nx,14/03/45\ny,20/06/85\n", "--latest-year", "--latest-year 2026"),
        ("id,v\nx,$5\ny,€6\n", "one currency", "--nominal v"),
        ("id,t\nx,08:00\ny,09:10\nz,noon\n", "'noon'", "--na noon"),
        (
            'id,location\nx,"[7.4, 46.9]"\ny,"[7.5, 47.0]"\n',
            "--point-order",
            "--point-order lonlat",
        ),
        ("id,lat,lon\nx,10,20\ny,11,20\nz,10,-888\n", "--na=-888", "--na=-888"),
        ("id,lat,lon\nx,10 E,20 N\ny,11 E,20 N\n", "no latitude", "--measure smc"),
    ],
)
def test_a_doubt_names_its_option(howfar, content, named, way_out):
    assert howfar("pairs a.csv", a_csv=content).fails_naming(named)
    assert howfar(f"pairs a.csv {way_out}").status == 0


def test_guesses_can_be_overridden(howfar):
    assert len(howfar("matrix a.csv", a_csv=TABLE + "Total,1,1\n").rows) == 4
    assert len(howfar("matrix a.csv --all-lines").rows) == 5
    assert len(howfar("matrix a.csv --skip 2,4-5 --all-lines").rows) == 2
    assert howfar("matrix a.csv --skip 3-2").fails_naming("1,3-5")
    assert closest(howfar("pairs a.csv -m l2 --separator :", a_csv=TABLE.replace(",", ":")))[2] == 5
    assert closest(howfar("pairs a.csv --numeric v", a_csv="id,v\nx,007\ny,010\n"))[2] == 3
    assert (
        closest(howfar("pairs -m gower a.csv --not-na NA", a_csv="id,c,p\nx,NA,1\ny,ZA,1\n"))[2]
        == 0.5
    )
    table = "id,Q1,Q2,Q*,z\nx,0,0,0,0\ny,3,4,12,99\n"
    assert closest(howfar("pairs a.csv -m l2 --columns q?", a_csv=table))[2] == 13
    assert closest(howfar("pairs a.csv --columns Q*"))[2] == 12
    assert closest(howfar("pairs a.csv --exclude Q[0-9],z"))[2] == 12


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("lat,lon", "10°30'00\"S,20°15'W", "11°30'00\"S,20°15'W"),
        ("lat,lon", "S 10 30,W 20 15", "-11.5,-20.25"),
        ("lat,lon", "10:30:00S,020:15:00W", "11d30m,-20d15m".replace("11", "-11")),
        ("u,v", "20.25 W,10.5 S", "20.25 W,11.5 S"),
        ("lon,other", "-20.25,-10.5", "-20.25,-11.5"),
        ("Längengrad,Breitengrad", "-20.25,-10.5", "-20.25,-11.5"),
        ("Długość geograficzna,Szerokość geograficzna", "-20.25,-10.5", "-20.25,-11.5"),
        ("Долгота,Широта", "-20.25,-10.5", "-20.25,-11.5"),
        ("POINT_X,POINT_Y,z", "-20.25,-10.5,3", "-20.25,-11.5,4"),
        ("where", '"-10.5,-20.25"', '"-11.5,-20.25"'),
        ("lnglat", '"[-20.25, -10.5]"', '"[-20.25, -11.5]"'),
        ("gps", "10°30'S 20°15'W", "11°30'S 20°15'W"),
        ("wkt", "SRID=4326;POINT Z (-20.25 -10.5 3)", "Point(-20.25 -11.5)"),
    ],
)
@pytest.mark.filterwarnings("ignore:not compared. z")
def test_places(howfar, names, first, second):
    table = f"name,{names}\nA,{first}\nB,{second}\n"
    found = howfar("nearest a.csv --at=-10.5,-20.25", a_csv=table).column("distance", float)
    assert found == pytest.approx([0, DEGREE], abs=1e-9)
    frame = pd.read_csv(io.StringIO(table), index_col=0)
    assert hf.pairwise([(-10.5, -20.25)], frame, "great_circle")[0] == pytest.approx(
        found, abs=1e-9
    )


def test_length_and_width_are_no_place(howfar):
    assert "balanced on" in howfar("pairs a.csv", a_csv="id,Länge,Breite\nx,1,5\ny,4,9\n").err


def test_geojson(howfar):
    def collection(*geometries):
        features = [
            {"type": "Feature", "properties": {"name": "ABC"[at], "lat": 0}, "geometry": geometry}
            for at, geometry in enumerate(geometries)
        ]
        return json.dumps({"type": "FeatureCollection", "bbox": [0, 0, 1, 1], "features": features})

    points = [{"type": "Point", "coordinates": [120, latitude, 5]} for latitude in (10, 11)]
    assert closest(howfar("pairs a.geojson", a_geojson=collection(*points, None))) == (
        "A",
        "B",
        DEGREE,
    )
    area = {
        "type": "Polygon",
        "coordinates": [[[119, 11], [121, 11], [121, 13], [119, 13], [119, 11]]],
    }
    assert closest(howfar("pairs a.geojson", a_geojson=collection(points[0], area)))[2] == DEGREE


@pytest.mark.parametrize(
    ("cells", "share"),
    [
        ("8:00 AM|12:30 pm|5:00 p.m.", 1 / 2),
        ("0:30:00|36:30:00|144:30:00", 1 / 4),
        ("30 min|1h 30m|PT4H30M", 1 / 4),
        ("0 days 12:00:00|1 day, 12:00:00|4 days 12:00:00", 1 / 4),
        ("59:30.0|59:45.5|60:01.0", 1 / 2),
        ("Jan 2026|February 2026|Mar-26", 31 / 59),
        ("01/2026|02/2026|03/2026", 31 / 59),
        ("Q1 2026|2026-Q2|2026Q3", 90 / 181),
        ("January|February|May", 1 / 4),
        ("1 000,50 zł|1 001,50 zł|1 004,50 zł", 1 / 4),
        ("CHF 10.-|CHF 11.-|CHF 14.-", 1 / 4),
        ("($1,000.00)|$ -|$3,000.00", 1 / 4),
        ("₹1,00,000|₹2,00,000|₹5,00,000", 1 / 4),
        ("SKU 1|SKU 2|SKU 9", 1),
        ("2018-19|2019-20|2024-25", 1),
    ],
)
def test_ordered_values(howfar, cells, share):
    table = "id,v\n" + "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells.split("|")))
    assert howfar("matrix a.csv -m gower", a_csv=table).column("1", float)[0] == pytest.approx(
        share
    )


def test_short_years_and_given_orders(howfar):
    table = "id,d\nx,31/12/68\ny,01/01/69\nz,04/01/69\n"
    assert closest(howfar("pairs -m gower a.csv --latest-year 2000", a_csv=table)) == (
        "x",
        "y",
        1 / 4,
    )
    sizes = "id,size\nx,S\ny,m\nz,XL\n"
    assert closest(howfar("pairs -m gower a.csv --ordinal size=S,M,L,XL", a_csv=sizes))[2] == 1 / 3
    assert closest(howfar("pairs a.csv --ordinal size=S,M,L,XL --where size>S -m l1"))[2] == 2
    assert howfar("pairs a.csv --ordinal size=S,M").fails_naming("line 4", "'XL'")


def test_durations_in_a_workbook(howfar):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["id", "x", "y", "z"])
        sheet.write_column("B1", ["took", 0, 25.5, 102], book.add_format({"num_format": "[h]:mm"}))
    done = howfar("pairs -m gower a.xlsx --show took --columns took", a_xlsx=buffer.getvalue())
    assert (closest(done)[2], done.rows[0]["right_took"]) == (1 / 4, "612:00:00")


def test_parquet_from_pandas(howfar, tmp_path):
    sizes = pd.Categorical(["L", "S", "M"], ["S", "M", "L"], ordered=True)
    pd.DataFrame({"size": sizes}, index=pd.Index([7, 90, 3], name="ward")).to_parquet(
        tmp_path / "a.parquet"
    )
    assert closest(howfar("pairs -m gower a.parquet")) == ("7", "3", 0.5)
    assert hf.pairs(tmp_path / "a.parquet", measure="gower", top=1).to_polars().row(0) == (
        7,
        3,
        0.5,
        0.5,
    )
    times = [datetime.time(8), datetime.time(9), datetime.time(12)]
    pl.DataFrame({"at": times}).write_parquet(tmp_path / "b.parquet")
    assert closest(howfar("pairs -m gower b.parquet"))[2] == 1 / 4


def test_a_folder_of_parquet(tmp_path):
    folder = tmp_path / "run=5/table"
    for name, value in [
        ("g=1/part.10", 2),
        ("g=1/part.2", 1),
        ("g=1/.part", 9),
        ("_temporary/a", 9),
        ("g=4/a", 6),
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"v": [value]}).write_parquet(folder / f"{name}.parquet")
    origin = pl.DataFrame({"v": [0], "g": [0]})
    assert hf.pairwise(origin, folder, "manhattan").tolist() == [[2, 3, 10]]


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def test_what_word_shows(tmp_path):
    body = (
        f"<w:p>{run('a ')}<w:ins>{run('b ')}</w:ins><w:moveFrom>{run('gone ')}</w:moveFrom>"
        f"<w:del><w:r><w:delText>gone</w:delText></w:r></w:del><w:smartTag>{run('c')}</w:smartTag></w:p>"
        f"<w:sdt><w:sdtContent><w:p>{run('d')}<w:r><w:tab/></w:r>{run('e')}</w:p></w:sdtContent></w:sdt>"
    )
    docx.Document().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(tmp_path / "a.docx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<w:body>", b"<w:body>" + body.encode()))
    assert hf.Documents.read(tmp_path).texts[0].split() == list("abcde")


@pytest.mark.parametrize("stem", [None, "turkish"])
def test_spellings_of_one_text(stem):
    texts = ["istanbul \u0131\u015f\u0131k kitap", "\u0130STANBUL I\u015eIK ki\u00ad\u200btap"]
    documents = hf.Documents(texts, stem=stem, ngram=3)
    assert hf.explain(documents[1], documents[0], "jaccard").passages == [texts[1]]


def test_a_page_in_its_declared_encoding(tmp_path):
    (tmp_path / "a.html").write_bytes('<meta charset="iso-8859-2"><p>łódź</p>'.encode("iso-8859-2"))
    assert hf.Documents.read(tmp_path).texts[0].strip() == "łódź"
