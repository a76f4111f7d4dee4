"""A search means what was typed."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reportlab.pdfgen.canvas import Canvas

import howfar as hf

NOTES = [
    "The lease gives no warranty, and a patent is not granted.",
    "A warranty covers the pump for a year.",
    "The patent office is closed; no claim of retaliation was made.",
    "Patent retaliation ends the licence.",
]


def found(corpus, query, **options):
    return [at for at in hf.search(corpus, query, **options).indices[0].tolist() if at >= 0]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"patent retaliation"', {3}),
        ("\u201cpatent retaliation\u201d pump", {3}),
        ("warranty NOT patent", {1}),
        ("warranty AND NOT patent", {1}),
        ("warranty AND patent", {0}),
        ('patent NOT "patent office"', {0, 3}),
        ('"the pump" OR "the licence"', {1, 3}),
        ("patent AND lease OR office", {0, 2}),
        ("(patent AND lease) OR pump", {0, 1}),
        ("patent NOT (lease OR office)", {3}),
        ('"granted a warranty"', set()),  # it would span two documents
        ("warranty not patent", {0, 1, 2, 3}),
        ('pump 15" lease 17"', {0, 1}),
        ("pump NOT", {0, 1}),
        ("pump) AND (year", {1}),
    ],
)
def test_phrases_and_operators(query, expected):
    assert set(found(NOTES, query)) == expected


WORDS = st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(" ".join)


@given(st.lists(WORDS, min_size=1, max_size=8), WORDS, st.sampled_from(["bm25", "tfidf"]))
def test_conditions_only_strike_hits_from_the_plain_ranking(texts, phrase, ranking):
    texts = [*texts, "a b c d"]
    plain = found(texts, f"{phrase} a", ranking=ranking)
    expected = [at for at in plain if re.search(phrase, texts[at]) and "d" not in texts[at]]
    assert found(texts, f'"{phrase}" a NOT d', ranking=ranking) == expected


def test_a_long_text_as_a_query_has_no_operators():
    assert set(found(NOTES, 'pump "such phrase" NOT year' + " lease" * 40)) == {0, 1}


@pytest.mark.parametrize("stem", [None, "english", "french"])
@pytest.mark.parametrize("query", ["creme brulee", "CRÈME BRÛLÉE", '"creme brulee"', "oeufs"])
def test_accents_need_not_be_typed(query, stem):
    texts = ["Des pneus.", "Une crème brûlée aux œufs.", "Un livre."]
    assert found(hf.Documents(texts, stem=stem), query) == [1]


def test_a_stemmer_still_sees_the_accents():
    assert found(hf.Documents(["un livre", "des eaux polluées"], stem="french"), "polluer") == [1]


def test_languages_keep_their_signs():
    adverts = ["We need C.", "We need C#, for billing", "We need C++17 for games", "a#b c+d"]
    assert [found(adverts, query) for query in ("C#", "c++", "C")] == [[1], [2], [0, 3]]


def test_a_compound_that_a_pdf_breaks_at_its_hyphen(tmp_path):
    page = Canvas(str(tmp_path / "a.pdf"))
    lines = ["We fear pollu-", "tion, and want a cost-", "effective cure, well-", "known", "to all"]
    for at, line in enumerate([*lines, "as is well and widely known"]):
        page.drawString(50, 700 - 14 * at, line)
    page.save()
    for query in ("pollution", "cost-effective", '"a cost-effective cure"', '"well known to"'):
        assert found(tmp_path, query) == [0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.rtf", r"{\rtf1\ansi{\fonttbl{\f0 Hidden;}}The {\b caf\'e9} shuts.}"),
        ("a.tex", r"\usepackage{hidden}\begin{document}The \emph{caf\'e} shuts.\end{document}"),
        (
            "a.tex",
            r"\maketitle\includegraphics{a}\texttt{The} \href{http://a.org}{caf\'e} shuts\cite{b}.",
        ),
        (
            "a.tex",
            "\\title{The}\n\\begin{document}\\verb|café| \\begin{verbatim}shuts.\\end{verbatim}",
        ),
        ("a.eml", "Subject: The\nContent-Type: text/plain; charset=us-ascii\n\ncafé shuts."),
        (
            "a.eml",
            "To: hidden@example.org\nSubject: The\nContent-Type: text/html; charset=latin-1\n"
            "Content-Transfer-Encoding: quoted-printable\n\n<p id=3Dhidden>caf=E9 sh=\nuts.</p>",
        ),
    ],
)
def test_more_kinds_of_document(name, content, tmp_path):
    (tmp_path / name).write_text(content, "utf-8")
    assert hf.Documents.read(tmp_path).texts[0].split() == ["The", "café", "shuts."]


def test_a_file_of_hits_has_the_snippets(howfar):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("Filler. " * 30 + "Crème for C++ people.", "utf-8")
    assert howfar("search notes creme -o hits.csv").status == 0
    assert "...Crème for C++ people." in Path("hits.csv").read_text("utf-8")


def test_not_after_or_is_no_word():
    hits = hf.search(["a pump", "patent patent", "not a hose"], "pump OR NOT patent")
    assert hits.indices[hits.indices >= 0].tolist() == [0]
