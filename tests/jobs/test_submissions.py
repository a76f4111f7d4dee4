"""Essays and programs: templates, archives, code, and what the report shows."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose

import howfar as hf

EXAMPLES = Path(__file__).parents[2] / "examples"


def naive_shingles(text, template, ngram):
    words, known = text.split(), template.split()
    known = {tuple(known[at : at + ngram]) for at in range(len(known) - ngram + 1)}
    kept = list(words)
    for at in range(len(words) - ngram + 1):
        if tuple(words[at : at + ngram]) in known:
            kept[at : at + ngram] = ["|"] * ngram
    runs = [run.split() for run in " ".join(kept).split("|")]
    whole = {tuple(run[at : at + ngram]) for run in runs for at in range(len(run) - ngram + 1)}
    return whole or {tuple(run) for run in runs if run}


@pytest.mark.filterwarnings("ignore::howfar.HowfarWarning")
@pytest.mark.parametrize("ngram", [1, 2, 3])
def test_templates_against_their_naive_twin(ngram, rng):
    texts = [" ".join(rng.choice(list("abcde"), rng.integers(0, 25))) for _ in range(50)]
    template = " ".join(rng.choice(list("abc"), 14))
    sets = [naive_shingles(text, template, ngram) for text in texts]
    expected = [[len(a & b) / len(a | b) if a and b else np.nan for b in sets] for a in sets]
    documents = hf.Documents(texts, ngram=ngram, ignore=[template])
    assert_allclose(hf.pairwise(documents, measure="jaccard", similarity=True), expected)
    assert_allclose(
        hf.pairwise(texts, pickle.loads(pickle.dumps(documents)), "jaccard", similarity=True),
        expected,
    )


def test_a_text_with_nothing_left_is_undefined():
    documents = hf.Documents(["do this task", "do this task now"], ngram=3, ignore="Do this task.")
    with pytest.warns(hf.HowfarWarning, match="row 0"):
        assert not len(hf.pairs(documents, measure="jaccard", top=1))


SAME = {
    "java": (
        "class A { int f(int[] xs) { int t = 0; for (int x : xs) t += x; "
        'System.out.println("sum"); return t; } }',
        "/** Mine. */\r\nclass Other\r\n{\r\n  int g(int[] v)\r\n  {\r\n"
        "    int acc=0; // start\r\n    for(int e:v) acc+=e;\r\n"
        '    System.out.println( "sum" ) ;\r\n    return acc;\r\n  }\r\n}',
    ),
    "c": (
        "int main(){int n=3;while(n>0){n--;}return n;}",
        "int main ( )\n{ /* go */ int k = 3 ;\n while ( k > 0 ) { k -- ; }\n return k ; }",
    ),
    "python": (
        "def f(a):\n    return [len(b) for b in a if b not in 'xy']",
        'def g(items):\n    """Mine."""\n    return [\n'
        '        len(z) for z in items\n        if z not in "xy"\n    ]',
    ),
    "javascript": (
        "function f(a){return a.map(b=>b*2);}",
        "function twice(list) {\n  return list.map( x => x * 2 ) ; // mine\n}",
    ),
}


@pytest.mark.parametrize("language", SAME)
def test_names_layout_and_comments_change_nothing(language):
    first, second = SAME[language]
    programs = hf.Documents(
        [first, second, first.replace("return", "return -")],
        ngram=5,
        token="code",
        language=language,
    )
    alike = hf.pairwise(programs, measure="jaccard", similarity=True)[0]
    assert alike[1] == 1 > alike[2]


def page_of(path):
    return BeautifulSoup(Path(path).read_text("utf-8"), "html.parser")


def test_a_template_is_noticed_and_then_greyed(howfar):
    shutil.copytree(EXAMPLES / "homework", "work")
    assert "Explain in your own words" in howfar("pairs work").err.partition("--ignore")[0]
    shutil.copy(EXAMPLES / "assignment.txt", "work")
    found = howfar("nearest work -k 1 --ignore work/assignment.txt --report r.html")
    assert "--ignore" not in found.err
    assert found.column("match")[2:4] == ["S04.txt", "S03.txt"]
    assert page_of("r.html").select(".ignored")[0].text.startswith("Explain in your")
    assert "Explain" not in "".join(mark.text for mark in page_of("r.html")("mark"))
    assert "a lead, not proof" in page_of("r.html").text


def test_two_copies_are_no_template(howfar):
    assert "--ignore" not in howfar(["pairs", str(EXAMPLES / "essays")]).err


def test_an_archive_inside_the_folder_is_not_compared_with_itself(howfar):
    shutil.copytree(EXAMPLES / "homework", "work")
    shutil.copytree(EXAMPLES / "last_year", "work/old")
    found = howfar("pairs work --archive work/old --top 99")
    assert len(found.rows) == 10 + 5 * 2
    assert not any("old" in label for label in found.column("left"))


def test_a_submission_of_several_files(howfar):
    first, second = ((EXAMPLES / f"programs/S0{at}.py").read_text() for at in (1, 4))
    files = {
        "ann/a.py": first,
        "ann/src/b.py": second,
        "bo/x.py": second,
        "bo/y.py": first,
        "cy/a.py": "print(1)",
        "cy/bad.py": "\0\0\0",
        "cy/notes.md": "mine",
    }
    for name, text in files.items():
        Path("work", name).parent.mkdir(parents=True, exist_ok=True)
        Path("work", name).write_text(text)
    assert howfar("pairs work").column("left")[0] == "ann"
    assert howfar("pairs work --no-by-folder").column("left")[0].startswith("ann/")
    found = howfar("pairs work --by-folder --report r.html")
    assert list(found.rows[0].values())[:4] == ["ann", "bo", "0.0", "1.0"]
    assert "unread: cy/bad.py" in found.err
    titles = [title.text for title in page_of("r.html").select(".texts small")]
    assert titles[:2] == ["ann/a.py lines 1 to 23", "bo/y.py lines 1 to 23"]


def test_starter_code_is_a_template():
    programs = hf.Documents.read(EXAMPLES / "programs", ngram=5, ignore=[EXAMPLES / "starter.py"])
    alike = hf.pairs(programs, measure="jaccard", top=2).similarities
    assert alike[0] == 1
    assert alike[1] < 0.1


def test_programs_saved_as_text(howfar):
    Path("work").mkdir()
    for path in (EXAMPLES / "programs").iterdir():
        shutil.copy(path, f"work/{path.stem}.txt")
    assert howfar("pairs work --language python").column("similarity", float)[0] == 1
    assert howfar("pairs work --token code").fails_naming("--language")
    assert howfar("pairs work --language pyton").fails_naming("did you mean 'python'")


def test_the_report_opens_with_people_and_passages_and_its_counts_agree(howfar):
    starter = EXAMPLES / "starter.py"
    howfar(["pairs", EXAMPLES / "programs", "--ignore", starter, "--report", "r.html"])
    page = page_of("r.html")
    row = [cell.text for cell in page.select(".people td")[:4]]
    assert row == ["S01.py", "40%, or 46 of 114 tokens", "60%", "S03.py"]
    assert "46 of the 114 tokens of S01.py" in page.text
    assert page.text.index("Both in full") < page.text.index("jaccard")
