"""Essays and programs, as they are handed in, through to a verdict."""

import io
import json
import re
import zipfile
from pathlib import Path

import docx
import numpy as np
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

import howfar as hf
from howfar.text import listing
from howfar.text.code import code_tokens


def prose(seed, words=200):
    rng = np.random.default_rng(seed)
    return " ".join(map("".join, rng.choice(list("aeocpxtn"), (words, 3))))


PLEDGE = prose(99, 40) + ". "


@pytest.fixture
def essays():
    texts = {f"s{at}": prose(at) for at in range(6)}
    return texts | {"s5": f"{texts['s5']} {' '.join(texts['s0'].split()[50:110])}"}


def leads(found):
    return found.to_polars().filter(found.stands_out).select("left", "right").rows()


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_the_assignment_is_set_aside_and_the_words_are_counted(essays):
    found = hf.copying(hf.Documents({name: PLEDGE + text for name, text in essays.items()}))
    assert leads(found) == [("s0", "s5")]
    assert found.shared[0] == 60
    assert found.set_aside == [PLEDGE[:-2]]


def test_two_of_three_are_no_class(essays):
    assert leads(hf.copying(hf.Documents([essays["s0"], essays["s1"], essays["s0"]]))) == [(0, 2)]


def test_a_source_that_most_have_copied_is_no_assignment(essays):
    texts = {name: prose(ord(name[1])) + " " + PLEDGE * (name < "s4") for name in essays}
    found = hf.copying(hf.Documents(texts), archive=hf.Documents({"source": PLEDGE}))
    assert {left for left, right in leads(found) if right == "source"} == {"s0", "s1", "s2", "s3"}


def test_quotations_and_references_are_no_copying(essays):
    for name in ("s1", "s2"):
        essays[name] += f" \u201c{prose(50, 40)}\u201d {name}\nReferences\n{prose(51, 40)} 1999"
    assert leads(hf.copying(hf.Documents(essays))) == [("s0", "s5")]


def test_lookalike_letters_hide_nothing(essays):
    essays["s5"] = essays["s5"].translate(
        str.maketrans("aeocpx", "\u0430\u0435\u03bf\u0441\u0440\u0445")
    )
    assert hf.copying(hf.Documents(essays)).shared[0] == 60


def test_a_chapter_in_a_thesis(howfar, tmp_path):
    theses = {f"t{at}.txt": prose(at, 60_000) for at in range(3)}
    theses["t2.txt"] += " " + theses["t0.txt"][100_000:108_000]
    written(tmp_path / "all", theses | {"a.txt": prose(7, 9), "b.txt": prose(7, 9)})
    done = howfar("pairs all --report r.html --cases cases")
    assert [row["stands_out"] for row in done.rows[:2]] == ["true", "false"]
    page = Path("cases/case-01.html").read_text()
    assert len(page) < 20_000
    assert set(re.findall(r"t\d\.txt", page)) == {"t0.txt", "t2.txt"}


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}/{part}.txt",
        "course/week 1/{name}/{part}.txt",
        "{name}_1{number}_assignsubmission_file_{part}.txt",
        "Essay_{name}_attempt_2026-02-02-14-58-23_{part}.txt",
    ],
)
def test_one_persons_files_are_one_submission(essays, tmp_path, pattern):
    files = {
        pattern.format(name=name, number=name[1], part=part): text
        for name, text in essays.items()
        for part in ("draft", "final")
    }
    for source in (
        written(tmp_path / "all", files),
        written(tmp_path, {"a.zip": zipped(files)}) / "a.zip",
    ):
        ((left, right),) = leads(hf.copying(source))
        assert "s0" in left
        assert "s5" in right


def test_the_folders_of_two_classes_are_no_people(essays, tmp_path):
    files = {
        f"{'ab'[name in ('s0', 's5', 's1')]}/{name}.txt": text for name, text in essays.items()
    }
    assert leads(hf.copying(written(tmp_path, files))) == [("b/s0.txt", "b/s5.txt")]


def test_the_limits_of_archives(essays, tmp_path, monkeypatch):
    deep = zipped({"x.txt": "deep"})
    for _ in range(3):
        deep = zipped({"inner.zip": deep})
    files = {"../../a.txt": essays["s0"], "b.zip": zipped({"b.txt": essays["s5"]}), "c.zip": deep}
    path = written(tmp_path, {"all.zip": zipped(files)}) / "all.zip"
    with pytest.warns(hf.HowfarWarning, match="only 3 deep"):
        assert hf.Documents.read(path).labels.tolist() == ["a.txt", "b.zip/b.txt"]
    monkeypatch.setattr(listing, "MOST_UNPACKED_BYTES", 1500)
    with pytest.raises(hf.HowfarError, match="limit for archives"):
        hf.Documents.read(path)


def test_a_link_does_not_lead_out_of_the_folder(tmp_path):
    folder = written(tmp_path, {"secret.txt": "secret", "all/a.txt": "work"}) / "all"
    (folder / "b.txt").symlink_to(tmp_path / "secret.txt")
    with pytest.warns(hf.HowfarWarning, match="leads out"):
        assert hf.Documents.read(folder).texts == ["work"]


def program(seed, lines=14):
    rng = np.random.default_rng(seed)
    forms = [
        "v = v {} {}",
        "while v {} {}: f(v)",
        "w = [v {} {} for v in w]",
        "assert f(v {} {}, w)",
    ]
    return "".join(
        rng.choice(forms).format(rng.choice(list("+-*<>%")), rng.integers(9)) + "\n"
        for _ in range(lines)
    )


@pytest.mark.parametrize("kind", ["py", "ipynb", "qmd"])
def test_projects_with_starter_code(tmp_path, kind):
    files = {}
    for at in range(6):
        code = program(50, 30) + program(at % 5).replace("w ", "other " if at == 5 else "w ")
        cells = [
            {"cell_type": "markdown", "source": PLEDGE},
            {"cell_type": "code", "source": [code]},
        ]
        forms = {
            "py": code,
            "ipynb": json.dumps({"cells": cells}),
            "qmd": f"{PLEDGE}\n```{{python}}\n{code}```\n",
        }
        files |= {f"s{at}/work.{kind}": forms[kind], f"s{at}/timestamp.txt": "2026"}
    assert leads(hf.copying(written(tmp_path, files))) == [("s0", "s5")]


def tokens(text, language):
    return [token for token, _, _ in code_tokens(text, language)]


@pytest.mark.parametrize(
    ("language", "one", "other", "are_alike"),
    [
        ("sql", "SELECT a FROM t ORDER BY c", "select x from u order by z", True),
        (
            "java",
            "int n; int f() { return this.n + p.x; }",
            "int k; int g() { return this.k + p.y; }",
            True,
        ),
        ("python", "xs.append(1)", "xs.extend(1)", False),
        ("c", "#define F(a) (a + 1)\n", "#define G(b) (b + 1)\n", True),
        ("c", "#define F(a) (a + 1)\n", "#define F(a) (a * a)\n", False),
        ("python", 'f(\n"""a\\n b"""\n)', "f('a\\n b')", True),
        ("python", 'def f():\n    """Doc."""\n    pass', "def g():\n    pass", True),
    ],
)
def test_what_a_copier_changes(language, one, other, are_alike):
    assert (tokens(one, language) == tokens(other, language)) == are_alike


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        ("a.pl", "parent(tom, bob).\nkin(X) :- parent(X, _).\n", "prolog"),
        ("a.pl", "use strict;\nprint(1);\n", "perl"),
        ("a.m", "#import <Foundation/Foundation.h>\n", "objective-c"),
        ("a.m", "x = 1; % one\n", "matlab"),
        ("a.fs", "let f x = x + 1\n", "fsharp"),
        ("a.vue", "<template><p>{{ a }}</p></template>\n<script>let a = 1</script>\n", "vue"),
    ],
)
def test_endings_that_languages_share(tmp_path, name, text, language):
    assert hf.Documents.read(written(tmp_path, {name: text})).language == language


def test_a_pdf_with_accents_as_glyphs_and_a_scan_with_a_stamp(tmp_path):
    page = Canvas(str(tmp_path / "tex.pdf"))
    for x, text in ((100, "caf"), (116.5, "\u00b4"), (116, "e noir")):
        page.drawString(x, 700, text)
    page.save()
    page = Canvas(str(tmp_path / "scan.pdf"))
    page.drawImage(ImageReader(Image.new("L", (9, 9))), 0, 0, 500, 700)
    page.drawString(400, 20, "Received 4 May")
    page.save()
    with pytest.warns(hf.HowfarWarning, match=r"unread: scan\.pdf"):
        assert [text.strip() for text in hf.Documents.read(tmp_path).texts] == ["café noir"]


def test_word_files_that_are_strict_or_lack_a_picture(tmp_path):
    document = docx.Document()
    document.add_paragraph("the red hen")
    document.save(saved := io.BytesIO())
    parts = {name: zipfile.ZipFile(saved).read(name) for name in zipfile.ZipFile(saved).namelist()}
    usual, strict = (
        rb"schemas\.openxmlformats\.org/(officeDocument|wordprocessingml)/2006",
        rb"purl.oclc.org/ooxml/\1",
    )
    link = b'<Relationship Id="r9" Type="http://x/image" Target="../NULL"/></Relationships>'
    files = {
        "strict.docx": zipped({name: re.sub(usual, strict, part) for name, part in parts.items()}),
        "broken.docx": zipped(
            {name: part.replace(b"</Relationships>", link) for name, part in parts.items()}
        ),
    }
    assert hf.Documents.read(written(tmp_path, files)).texts == ["the red hen\n"] * 2


@pytest.mark.parametrize("copies", [2, 4, 6, 7, 12])
@pytest.mark.parametrize("token", ["word", "code"])
def test_more_copiers_give_no_cleaner_verdict(copies, token):
    make, language = (prose, None) if token == "word" else (program, "python")
    texts = [make(0 if at < copies else at) + f"\n# {at}" for at in range(max(7, copies + 3))]
    found = hf.copying(hf.Documents(texts, token=token, language=language))
    assert found.stands_out.sum() == copies * (copies - 1) // 2
    assert found.right[found.stands_out].max() == copies - 1


def test_handing_in_the_template_is_no_finding():
    starter = program(50, 30)
    texts = [starter + (program(at) if at > 2 else "") for at in range(9)]
    assert not hf.copying(hf.Documents(texts, token="code", language="python")).stands_out.any()


def test_short_programs_with_one_structure_go_by_their_surface(howfar, tmp_path):
    def solution(seed):
        a, b, *words = prose(seed, 9).split()
        return f"# {' '.join(words)}\n{a} = int(input())\n{b} = {a} * 2\nprint({b})\n"

    texts = [*map(solution, range(9)), solution(3).replace("\n", "\n\n")]
    assert leads(hf.copying(hf.Documents(texts, token="code", language="python"))) == [(3, 9)]
    written(tmp_path / "all", {f"s{at}.py": f"import sys\n{text}" for at, text in enumerate(texts)})
    assert howfar("pairs all --report r.html").status == 0
    page = Path("r.html").read_text()
    assert page.count("names or comments alone") == 2
    assert re.findall("<mark>(.+?)</mark>", page) == solution(3).splitlines() * 2


@pytest.mark.parametrize("token", ["word", "code"])
def test_what_a_source_explains_links_no_two_students(token):
    make, language = (prose, None) if token == "word" else (program, "python")
    texts = [make(99) if at < 3 else make(at) for at in range(9)]
    new, source = (
        hf.Documents(own, token=token, language=language) for own in (texts, {"web": make(99)})
    )
    found = hf.copying(new, archive=source)
    assert leads(found) == [(at, "web") for at in range(3)]
    assert found.people()["share"].to_list() == [1, 1, 1]


def test_groups_are_the_cases_and_no_line_clears_what_was_set_aside(howfar, tmp_path, essays):
    written(tmp_path / "all", {f"{name}.txt": PLEDGE + text for name, text in essays.items()})
    assert howfar("pairs all --groups").column("member") == ["s0.txt", "s5.txt"]
    (tmp_path / "all/s5.txt").unlink()
    assert "clears nobody" in howfar("pairs all --report r.html").err
    assert "no reason to suspect" not in Path("r.html").read_text()


@pytest.mark.parametrize(
    "pattern",
    [
        "lee_1{at}0_{part}00_a.txt",
        "lee_LATE_1{at}0_{part}00_a.txt",
        "anon_x{at}Y_{part}00_a.txt",
        "team-3_1{at}0_{part}00_a.txt",
        "de_la_cruz_ana_1{at}0_{part}00_a.txt",
        "lab_team_3_LATE_1{at}0_{part}00_a.txt",
    ],
)
def test_canvas_goes_by_the_users_id(essays, tmp_path, pattern):
    files = {
        pattern.format(at=name[1], part=part): text
        for name, text in essays.items()
        for part in (1, 2)
    }
    assert len(leads(hf.copying(written(tmp_path, files)))) == 1


def test_a_number_that_several_names_have_is_no_canvas_id(essays, tmp_path):
    files = {f"essay_{'ab'[at % 5 > 0]}_2026_10{at}_final.txt": essays[f"s{at}"] for at in range(6)}
    assert len(leads(hf.copying(written(tmp_path, files)))) == 1


def test_text_boxes_and_latex_are_read_as_prose(tmp_path):
    receipt = "Name: A\n\nSubmission Field:\n{}\n\nComments:\nNone\n"
    files = {
        "E_a_attempt_2026-03-01-10-00-00.txt": receipt.format("<p>red hen</p>"),
        "E_b_attempt_2026-03-01-10-00-00.txt": receipt.format("There is no student submission."),
        "c.tex": "\\usepackage{x}\\begin{document}red \\emph{hen} % no\n\\end{document}",
    }
    assert [text.split() for text in hf.Documents.read(written(tmp_path, files)).texts] == [
        ["red", "hen"]
    ] * 2


def test_odd_notebooks(tmp_path):
    code = "%time\n!ls\nx = (1\n%two\n!= 3)"
    cells = [{"cell_type": "code", "source": code}]
    files = {
        "a.ipynb": json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": "odd"}}}),
        "b.Rmd": "```{css}\np { color: red; margin: 0 }\n```\n```{r}\nx <- 1\n```\n",
    }
    read = hf.Documents.read(written(tmp_path, files))
    assert [text.split() for text in read.texts] == [code.split()[2:], ["x", "<-", "1"]]
    assert [files[0].language for files in read.stretches] == ["python", "r"]


def test_renaming_hides_nothing_in_any_language_but_these():
    from pygments.lexers import get_all_lexers

    from howfar.text.files import language_of

    def sums(stem):
        return "".join(f"{stem}{at} = {stem}{at // 2} + {at};\n" for at in range(4))

    patterns = [pattern for _, _, own, _ in get_all_lexers() for pattern in own]
    languages = {language_of(Path(pattern.replace("*", "a"))) for pattern in patterns} - {None}
    fooled = {
        name for name in languages if tokens(sums("total"), name) != tokens(sums("amount"), name)
    }
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text("utf-8")
    assert len(languages) > 300
    assert {name for name in fooled if f"`{name}`" not in manual} == set()


def as_python(texts):
    return hf.Documents(texts, token="code", language="python")


def renamed(text, seed):
    return re.sub(r"\b[vwf]\b", rf"\g<0>{seed}", text)


@pytest.mark.parametrize(("copiers", "editions"), [(1, 1), (5, 1), (8, 1), (1, 4), (6, 2)])
def test_many_who_paste_an_archived_program(copiers, editions):
    texts = [program(99, 16) * (at < copiers) + program(at, 20) for at in range(10)]
    archive = {f"web{at}": program(99, 16) + program(50 + at) * at for at in range(editions)}
    found = hf.copying(as_python(texts), archive=as_python(archive))
    assert sorted(leads(found)) == [(at, name) for at in range(copiers) for name in archive]


@pytest.mark.parametrize(("people", "ring"), [(7, 3), (30, 10)])
def test_a_ring_that_renames(people, ring):
    texts = [renamed(program(99 if at < ring else at, 18), at) for at in range(people)]
    found = hf.copying(as_python(texts))
    assert found.stands_out.sum() == ring * (ring - 1) // 2
    assert found.right[found.stands_out].max() == ring - 1


def test_a_ring_hides_no_other_pair():
    texts = [renamed(program(seed, 18), at) for at, seed in enumerate([0, 0, 0, 0, 1, 1, 2])]
    assert hf.copying(as_python(texts)).stands_out.sum() == 6 + 1


def test_a_structure_that_the_task_dictates_is_no_ring():
    texts = [renamed(program(99, 18), at) for at in range(12)]
    assert not hf.copying(as_python(texts)).stands_out.any()


@pytest.mark.parametrize(
    ("new", "archived", "is_a_source"),
    [(6, 2, True), (1, 3, True), (9, 1, True), (10, 2, False), (7, 3, False), (2, 8, False)],
)
def test_a_source_or_last_years_assignment(new, archived, is_a_source):
    texts = hf.Documents([PLEDGE * (at < new) + prose(at) for at in range(10)])
    archive = hf.Documents({f"old{at}": PLEDGE + prose(20 + at) for at in range(archived)})
    found = hf.copying(texts, archive=archive)
    expected = {(at, name) for at in range(new) for name in archive.labels if is_a_source}
    assert set(leads(found)) == expected
    assert not any("give that in archive" in note for note in found.public_notes)


@pytest.mark.parametrize(
    "pattern",
    [
        "essay_202{half}_10{at}_{name}.txt",
        "{course}_101_2023{at}_{name}.txt",
        "essay_class_10{half}_2045{at}_final.txt",
        "group{half}/{name}.py",
    ],
)
def test_names_that_only_look_like_a_persons(tmp_path, pattern):
    make, files = program if pattern.endswith("py") else prose, {}
    for at, name in enumerate(["ann", "bo", "cy", "di", "ed", "flo"]):
        path = pattern.format(at=at, name=name, half=at // 3, course=["ART", "LAW"][at // 3])
        files[path] = make(max(at, 1))
    assert leads(hf.copying(written(tmp_path, files))) == [tuple(files)[:2]]


def test_a_folder_for_each_task(tmp_path):
    files = {
        f"task{task}/s{at}.py": program(10 * task + max(at, 1))
        for task in range(3)
        for at in range(6)
    }
    assert leads(hf.copying(written(tmp_path, files))) == [("s0.py", "s1.py")]


def test_no_all_clear_when_one_persons_files_may_be_two_peoples(howfar, tmp_path):
    files = {f"{'abcde'[at // 2]}/s{at}.txt": prose(max(at, 1)) for at in range(10)}
    written(tmp_path / "all", files)
    said = howfar("pairs all").err
    assert "a/s0.txt and a/s1.txt" in said
    assert "clears nobody" in said


def test_a_receipt_in_another_language_is_named(tmp_path):
    files = {
        f"E_{name}_attempt_2026-03-01-10-00-00.txt": "Campo de envío:\n<p>red hen</p>\n"
        for name in "ab"
    }
    files["E_b_attempt_2026-03-01-10-00-00_work.txt"] = "work"
    with pytest.warns(hf.HowfarWarning, match=r"unread: E_a_attempt\S+ \("):
        assert hf.Documents.read(written(tmp_path, files)).texts == ["work"]
