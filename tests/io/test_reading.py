"""Files as people save them."""

import contextlib
import datetime
import gzip
import io
import json
import random

import pytest
import xlsxwriter

import howfar as hf
from howfar.core.messages import HowfarError

CLEAN = "name,height,weight\nZoë,1.5,50\nJosé,4.5,54\nAl,1.5,1050\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons": EUROPEAN.encode("cp1252"),
    "points for thousands": EUROPEAN.replace("1050", "1.050"),
    "commas for thousands": CLEAN.replace("1050", '"1,050"'),
    "currency": CLEAN.replace(",50", ",$50").replace("1050", '"$1,050.00"'),
    "utf-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "stray spaces": CLEAN.replace(",", " , "),
    "quoted after spaces": CLEAN.replace("Al,1.5", '"Al", "1.5"'),
    "title": ("Class of 2026,,\n,,\n" + CLEAN + ",,\n\n").encode("utf-8-sig"),
    "bare title with a comma": "Heights, spring\n\n" + CLEAN,
    "title over semicolons": "Heights, spring\n\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_table_gives_the_same_result(howfar, form):
    assert (
        howfar("matrix b.csv", b_csv=SAVED[form]).rows == howfar("matrix a.csv", a_csv=CLEAN).rows
    )


@pytest.mark.parametrize(
    "dates",
    [
        "01/02/2026 14/02/2026 27/03/2026",
        "2/1/26 2/14/26 3/27/26",
        "01.02.2026 14.02.2026 27.03.2026",
        "1-Feb-2026 14-Feb-2026 27-Mar-2026",
        "Feb_1,_2026 February_14,_2026 Mar_27,_2026",
        "2026-02-01T01:00:00+01:00 2026-02-14T00:00:00Z 2026/03/27_00:00",
    ],
)
def test_dates(howfar, dates):
    cells = [cell.replace("_", " ") for cell in dates.split()]
    table = "id,day\n" + "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells))
    assert howfar("matrix a.csv -m gower", a_csv=table).column("1", float)[0] == pytest.approx(
        13 / 54
    )


def test_case_and_spaces_in_answers(howfar):
    table = "id,q1,q2\nx,Yes,b\ny,yes ,B.\nz,No,c\n"
    assert howfar("pairs a.csv --top 1", a_csv=table).column("similarity") == ["1.0"]


def test_one_column(howfar):
    assert howfar("pairs a.csv --top 1", a_csv="v\n1,5\n2\n9,25\n").column("distance") == ["0.5"]


@pytest.mark.parametrize(
    ("content", "named", "way_out"),
    [
        (CLEAN.replace("54", "5x4"), ["line 3", "'weight'", "5x4"], "--na 5x4"),
        ("a,b\n1,2\n2x,3\n4,5\n", ["line 3", "'2x'"], "--nominal a"),
        ("id;v\na;1.050\nb;2\n", ["1.05", "1050", "--decimal"], "--decimal ,"),
        ("id,d\na,01/02/2026\nb,03/04/2026\n", ["line 2", "--dates"], "--dates dmy"),
        ("1,5\n4,9\n", ["--no-header"], "--no-header"),
        (CLEAN.encode("utf-16-le"), ["--encoding"], "--encoding utf-16-le"),
        (CLEAN.replace(",54", ""), ["line 3", "2 cells"], None),
        (CLEAN.replace(",54", ",54,7"), ["line 3", "4 cells"], None),
        (CLEAN.replace("José", '"José'), ["line 3", "never closed"], None),
        (CLEAN.replace("weight", "height"), ["columns 2 and 3", "'height'"], None),
        ("", ["a.csv is empty"], None),
        ("a,b\n", ["no rows"], None),
        (b"PAR1 and no more", ["Parquet"], None),
    ],
)
def test_an_unclear_file_is_refused(howfar, content, named, way_out):
    assert howfar("matrix a.csv", a_csv=content).fails_naming(*named)
    assert way_out is None or howfar(f"matrix a.csv {way_out}").status == 0


def workbook(rows, *more_sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "d/m/yy"}) as book:
        for own in (rows, *more_sheets):
            sheet = book.add_worksheet()
            for at, row in enumerate(own):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()


ROWS = [["name", "height", "weight"], ["Zoë", 1.5, 50], ["José", 4.5, 54], ["Al", 1.5, 1050]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
FORMATS = {
    "xlsx": workbook([["Class of 2026"], [], *ROWS, ["Total", 7.5, 1154]]),
    "json": json.dumps({"count": 3, "people": RECORDS}),
    "jsonl": "\n".join(map(json.dumps, RECORDS)),
    "JSON": json.dumps(ROWS),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_other_formats(howfar, suffix):
    found = howfar(f"matrix b.{suffix}", **{f"b_{suffix}": FORMATS[suffix]})
    assert found.rows == howfar("matrix a.csv", a_csv=CLEAN).rows


def test_a_workbook_keeps_digits_labels_and_dates(howfar):
    days = [datetime.date(2026, 1, 2), datetime.date(2026, 1, 4)]
    book = workbook([["x"]], [["id", "v", "day"], ["007", 1e-12, days[0]], [8, 1 / 3, days[1]]])
    done = howfar("pairs a.xlsx --sheet sheet2 --columns v --show day", a_xlsx=book)
    assert done.rows[0]["left"] + done.rows[0]["right_day"] == "0072026-01-04"
    assert done.column("distance", float) == [pytest.approx(1 / 3 - 1e-12, rel=1e-15)]
    assert howfar("pairs a.xlsx --sheet shet2").fails_naming("'Sheet2'")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "json", "jsonl", "xlsx", "npy"])
def test_what_is_written_reads_back(howfar, suffix):
    assert howfar(f"normalize a.csv --method rank -o b.{suffix}", a_csv=CLEAN).status == 0
    assert howfar(f"pairs b.{suffix} -m l2").column("distance", float)[0] == pytest.approx(
        2**0.5 / 3
    )


def test_limits(howfar, monkeypatch):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1), sheet.write("XFD1048576", 1)
    assert howfar("pairs a.xlsx", a_xlsx=buffer.getvalue()).fails_naming("XFD", "limit")
    nested = "[" + '{"a":' * 9999 + "1" + "}" * 9999 + "]"
    assert howfar("pairs a.json", a_json=nested).fails_naming("nested")
    assert howfar("pairs a.csv", a_csv=("a," * 100_001 + "\n") * 2).fails_naming("limit")
    monkeypatch.setattr("howfar.core.reading.MOST_BYTES", 10_000)
    assert howfar("pairs a.gz", a_gz=gzip.compress(b"0" * 99_999)).fails_naming("limit")


def test_damaged_files_raise_only_our_error(tmp_path):
    rng, path = random.Random(1), tmp_path / "table"
    dated = 'id;day;v\n1;"3/14/2026 10:00";1.050,5\n2;5 Jan 26;(3%)\n'
    seeds = [
        s if isinstance(s, bytes) else s.encode()
        for s in [dated, *SAVED.values(), *FORMATS.values()]
    ]
    read = 0
    for _ in range(1500):
        raw = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(raw) + 1)
            raw[at : at + rng.choice([0, 1, 9])] = rng.choices(
                b',;\t"\n\r .-/0129e{}[]:\xff\0', k=rng.randint(0, 3)
            )
        path.write_bytes(raw)
        with contextlib.suppress(HowfarError):
            read += bool(hf.read(path, header=rng.choice([None, True, False])).roles)
    assert read > 100
