"""An index follows its files and folders."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saved_indexes import SAVED

import howfar as hf
from howfar.core import writing
from howfar.text import prose

NOTES = {"a.txt": "The lease of the pump.", "b.txt": "A pump for a year.", "c/d.md": "No pump."}


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder)


def hits(corpus, query="pump"):
    return hf.search(corpus, query).to_polars().select("match", "score").rows()


def names(corpus, query="pump"):
    return sorted(name for name, _ in hits(corpus, query))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


FOLDERS = st.dictionaries(
    st.sampled_from(["a.txt", "b.txt", "s/a.txt", "t.py"]),
    st.sampled_from(["pump", "pump = hose", "a pump pump"]),
).map(lambda files: files | {"z.txt": "one pump"})


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(FOLDERS, FOLDERS)
def test_an_updated_index_answers_as_a_new_one(before, after):
    shutil.rmtree("notes", ignore_errors=True)
    hf.Index(write("notes", before)).save("notes.npz")
    for name in before.keys() - after.keys():
        Path("notes", name).unlink()
    write("notes", dict(after.items() - before.items()))
    with hf.Index.editing("notes.npz") as index:
        changes = index.update()
    assert hits("notes.npz") == hits("notes")
    assert changes.added - changes.removed == len(after) - len(before)


@pytest.mark.parametrize("read", [Path, hf.read, hf.Documents.read])
def test_only_what_changed_is_read_and_it_is_told(read, monkeypatch):
    folder = write("notes", NOTES | {"e.txt": "Gone pump.", "f.txt": "Same pump."})
    index = hf.Index(read(folder))
    write(folder, {"a.txt": "A new pump.", "g.txt": "Another pump."})
    (folder / "b.txt").rename(folder / "h.txt")
    (folder / "e.txt").unlink()
    with pytest.warns(hf.HowfarWarning, match="has changed"):
        hits(index)
    expected, seen = hits(folder), []
    monkeypatch.setitem(prose.READERS, ".txt", lambda raw, *_: seen.append(raw) or raw.decode())
    assert repr(index.update()) == "added 1, changed 1, renamed 1, removed 1"
    assert (len(seen), hits(index)) == (3, expected)
    snapshot = index.snapshot
    assert (index.update(), index.snapshot) == ((0, 0, 0, 0), snapshot)


def test_it_moves_with_its_folder_and_a_lost_folder_changes_nothing(howfar):
    write("old/notes", NOTES)
    howfar("index old/notes --stem english -o old/notes/i.npz")
    os.rename("old", "new")
    assert "nothing has changed" in howfar("index new/notes/i.npz --update").err
    os.rename("new/notes/i.npz", "new/i.npz")
    assert howfar("index new/i.npz --update new/notes").status == 0
    saved = Path("new/i.npz").read_bytes()
    os.rename("new/notes", "away")
    assert howfar("index new/i.npz --update").fails_naming("notes", "as it was")
    os.mkdir("new/notes")  # as a drive that is not mounted leaves it
    assert howfar("index new/i.npz --update").fails_naming("no documents")
    assert Path("new/i.npz").read_bytes() == saved
    assert len(howfar("search new/i.npz pumps").rows) == 3


def test_a_document_is_known_by_its_file(howfar):
    write(".", {"q1/report.txt": "Old pump.", "q2/report.txt": "Spring pump.", "x.txt": "A pump."})
    howfar("index q1 -o i.npz")
    write("q1", {"report.txt": "New pump."})
    assert howfar("index q2/../q1/report.txt --add-to i.npz").fails_naming("--replace")
    done = howfar(["index", Path("q1/report.txt").resolve(), "--add-to", "i.npz", "--replace"])
    assert "added 1 item, in the place of 1" in done.err
    assert b"Old" not in Path("i.npz").read_bytes()
    for source in ("q2", "x.txt", "./q2/report.txt", "."):
        assert howfar(f"index {source} --add-to i.npz --replace").status == 0
    labels = ["q2/report.txt", "report.txt", "x.txt"]
    assert names("i.npz") == labels
    assert "nothing has changed" in howfar("index i.npz --update").err
    assert names("i.npz") == labels


def test_items_from_no_file_stay_and_a_removed_one_leaves_no_name():
    index = hf.Index(write("notes", NOTES | {"secret.txt": "Hidden pump."}))
    index.add({"memo": "My pump."})
    index.remove("secret.txt")
    index.save("i.npz")
    assert b"secret" not in Path("i.npz").read_bytes()
    Path("notes/secret.txt").unlink()
    Path("notes/a.txt").unlink()
    index = hf.load("i.npz")
    assert index.update().removed == 1
    assert names(index) == ["b.txt", "c/d.md", "memo"]


def test_templates_stay_out():
    folder = write("notes", NOTES | {"task.txt": "The lease"})
    hf.Index(hf.read(folder, ignore=folder / "task.txt")).save("i.npz")
    write(folder, {"e.txt": "The lease of a pump"})
    index = hf.load("i.npz")
    assert index.update() == (1, 0, 0, 0)
    assert hits(index) == hits(hf.read(folder, ignore=folder / "task.txt"))


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_version_takes_its_folder_once(version, howfar):
    shutil.copy(SAVED / f"index-v{version}-documents.npz", "i.npz")
    write("notes", NOTES)
    assert howfar("index i.npz --update").fails_naming("folder", "once")
    assert howfar("index i.npz --update notes").status == 0
    write("notes", {"e.txt": "Two pumps."})
    assert "added 1" in howfar("index i.npz --update").err
    assert names("i.npz") == ["a.txt", "b.txt", "c/d.md", "e.txt"]


def test_a_search_takes_prose_and_programs_and_other_jobs_the_commoner(howfar):
    programs = {f"t{n}.py": f"def pump(x):\n    return x{' + x' * n}\n" for n in range(4)}
    folder = write("both", NOTES | programs)
    howfar("index both -o i.npz")
    with pytest.warns(hf.HowfarWarning, match="other kinds"):
        read = hf.read(folder)
    for corpus in (folder, "i.npz", hf.Index(folder), read):
        assert names(corpus) == sorted(NOTES | programs)
    assert howfar("search both pump").out == howfar("search i.npz pump").out
    assert howfar("nearest both -k 1").rows == howfar("nearest i.npz -k 1").rows


CLINICS = "id;lat;lon;open\nA;50;5;yes\nB;51;5;yes\nC;52;5;no\n"


def test_a_table_is_read_again_with_its_options(howfar):
    howfar("index c.csv --where open=yes --skip 1 -o i.npz", c_csv="x;y;z;w\n" + CLINICS)
    howfar("index d.csv --add-to i.npz", d_csv="id,lat,lon,open\nD,53,5,yes\n")
    Path("c.csv").write_text("x;y;z;w\nid;lat;lon;open\nA;50;5;no\nB;51;6;yes\nC;52;5;yes\n")
    assert "has changed" in howfar("nearest i.npz --at 50,5").err
    assert "added 1, changed 1, removed 1" in howfar("index i.npz --update").err
    assert howfar("nearest i.npz --at 50,5").column("match") == ["B", "C", "D"]


def test_a_row_that_no_longer_qualifies_leaves(howfar):
    howfar("index c.csv --where open=yes -o i.npz", c_csv=CLINICS)
    closed = "id,lat,lon,open\nA,50,5,no\n"
    assert howfar("index d.csv --add-to i.npz", d_csv=closed).fails_naming("'A'", "--replace")
    assert howfar("index d.csv --add-to i.npz --replace").status == 0
    assert howfar("nearest i.npz --at 50,5").column("match") == ["B"]


@pytest.mark.parametrize(
    "row", ["E,01067,33,", "E,10117,33,vip", "E,10117,33,2024-01-31", "E,1,3,7"]
)
def test_new_rows_may_show_what_a_column_holds(row, howfar):
    header, rows = "id,zip,age,note\n", "A,10115,30,\nB,,41,\nC,10117,52,\nD,80331,35,\n"
    howfar("index a.csv -o i.npz", a_csv=header + rows)
    assert howfar("index b.csv --add-to i.npz", b_csv=header + row).status == 0
    assert howfar("nearest i.npz").rows == howfar("nearest c.csv", c_csv=header + rows + row).rows


def test_rows_without_ids_do_not_double():
    table = pl.DataFrame({"age": [1.5, 2, 2], "plan": list("abb")})
    index = hf.Index(table)
    with pytest.warns(hf.HowfarWarning, match="passed over 3 rows"):
        index.add(pl.concat([table, table[2:]]))
    assert len(index) == 4


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_drive_without_locks(code, howfar, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(writing, "_SECONDS_FOR_WRITERS", 0.1)
    assert howfar("nearest c.csv -o out.csv", c_csv=CLINICS).status == 0
    howfar("index c.csv -o i.npz")
    assert howfar("index i.npz --remove A").status == 0
    assert sorted(os.listdir()) == ["c.csv", "i.npz", "out.csv"]
    Path(".i.npz.saving").touch()
    assert howfar("index i.npz --remove B").fails_naming("another writer", ".i.npz.saving")
    assert len(hf.load("i.npz")) == 2


def test_no_output_replaces_the_source_of_a_saved_index(howfar):
    table = "id,a,b\np,1,2\nq,2,5\nr,4,1\n"
    assert howfar("index t.csv -o i.npz", t_csv=table).status == 0
    assert howfar("nearest i.npz -o t.csv").fails_naming("inputs")
    with pytest.raises(hf.HowfarError, match="inputs"):
        hf.pairs(hf.load("i.npz"), top=1, out="t.csv")
    assert Path("t.csv").read_text() == table


def test_the_table_that_was_added_last_counts(howfar):
    rows = "id,lat,lon,open\nA,40,8,{}\nB,51,8,yes\n"
    howfar("index all.csv --where open=yes -o i.npz", all_csv=rows.format("yes"))
    howfar("index moved.csv --add-to i.npz --replace", moved_csv="id,lat,lon,open\nA,41,8,yes\n")
    howfar("index all.csv --add-to i.npz --replace", all_csv=rows.format("no"))
    assert "nothing has changed" in howfar("index i.npz --update").err
    assert howfar("nearest i.npz --at 40,8").column("match") == ["B"]


def test_a_row_that_left_its_table_is_not_kept_in_silence(howfar):
    howfar("index a.csv -o i.npz", a_csv="id,lat,lon\nA,50,8\nB,51,8\n")
    howfar("index a.csv --add-to i.npz", a_csv="id,lat,lon\nB,51,8\nCD,53,8\n")
    assert "has changed" in howfar("nearest i.npz --at 50,8").err
    howfar("index b.csv --add-to i.npz --replace", b_csv="id,lat,lon\nB,52,8\n")
    assert "b.csv has the ids of 1 earlier item" in howfar("index i.npz --update").err


def test_a_folder_of_programs_may_gain_prose(tmp_path):
    (tmp_path / "a.py").write_text("print(1)")
    index = hf.Index(tmp_path)
    assert hf.search(index, "print", k=1).indices == hf.search(tmp_path, "print", k=1).indices == 0
    (tmp_path / "b.txt").write_text("plums")
    assert index.update().added == 1
    assert hf.search(index, "plums", k=1).to_polars()["match"].to_list() == ["b.txt"]


def test_a_document_that_was_added_by_its_path_is_missed(howfar):
    write(".", {"notes/a.txt": "Old pump.", "x.txt": "A pump."})
    howfar("index notes -o i.npz")
    howfar("index x.txt --add-to i.npz")
    Path("x.txt").unlink()
    assert "x.txt is gone" in howfar("search i.npz pump").err
    os.rename("notes", "away")  # as when the index has travelled
    assert names("i.npz") == ["a.txt", "x.txt"]
    os.rename("away", "notes")
    howfar("index i.npz --remove x.txt")
    assert names("i.npz") == ["a.txt"]


def test_a_table_that_was_added_is_not_missed(howfar):
    howfar("index c.csv -o i.npz", c_csv=CLINICS)
    howfar("index d.csv --add-to i.npz", d_csv="id,lat,lon,open\nD,53,5,yes\n")
    Path("d.csv").unlink()
    assert "gone" not in howfar("nearest i.npz --at 50,5").err


@pytest.mark.parametrize("flags", ["", "-m balanced"])
def test_an_update_picks_a_default_measure_again(flags, howfar):
    plain = "id,beds,open\nA,5,yes\nB,9,yes\nC,6,no\n"
    howfar(f"index c.csv -o i.npz {flags}", c_csv=plain)
    for table in ("id,beds,lat,lon\nA,5,50,5\nB,9,51,5\nC,6,58,5\n", plain):
        Path("c.csv").write_text(table)
        assert howfar("index i.npz --update").status == 0
        assert howfar("nearest i.npz").rows == howfar(f"nearest c.csv {flags}").rows


@pytest.mark.parametrize("opened", [str, hf.read])
def test_an_index_made_from_a_saved_one_keeps_its_measure(tmp_path, opened):
    (table := tmp_path / "t.csv").write_text("id,a,b\nx,1,2\ny,3,5\n")
    hf.Index(table, "manhattan").save(tmp_path / "i.npz")
    index = hf.Index(opened(tmp_path / "i.npz"))
    table.write_text("id,a,b\nx,1,2\ny,3,5\nz,4,4\n")
    assert index.update(table).added == 1
    assert index.measure.name == "manhattan"
