"""python -m benchmarks.quality FOLDER [WORD ...]: every job's accuracy on real data, with floors.

docs/methods.md says which public collections the folder holds. One that is not there is skipped.
"""

import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import howfar as hf

DATA = Path(sys.argv[1])
GAINS = 1 / np.log2(np.arange(2, 12))
chances, truths = [], []


def read(name, **options):
    return pd.read_csv(DATA / name, dtype=str, **options)


def link_f1(left, right, true, share=1.0):
    left, right = left.sample(frac=share, random_state=1), right.sample(frac=share, random_state=2)
    true = {(a, b) for a, b in true if a in left.index and b in right.index}
    found = hf.link(left, right)
    are_true = [
        pair in true for pair in zip(left.index[found.left], right.index[found.right], strict=True)
    ]
    chances.extend(found.chance)
    truths.extend(are_true)
    return 2 * sum(are_true) / (len(true) + len(found))


def shops(folder, names, share):
    sides = (read(f"{folder}/{name}.csv", index_col="id") for name in names)
    return link_f1(*sides, map(tuple, read(f"{folder}/matches.csv").to_numpy()), share)


def by_key(left, right, key, share=1.0):
    true = left[[key]].reset_index().merge(right[[key]].reset_index(), on=key).iloc[:, [0, 2]]
    return link_f1(
        left.drop(columns=key), right.drop(columns=key), map(tuple, true.to_numpy()), share
    )


def entity_f1(rows, key):
    def together(*columns):
        sizes = pd.DataFrame(np.column_stack(columns)).value_counts()
        return (sizes * (sizes - 1)).sum()

    found, true = hf.link(rows.drop(columns=key)).entities, rows[key].factorize()[0]
    return 2 * together(found, true) / (together(found) + together(true))


def people(is_later, share=1.0):
    rows = read("people/records.csv", index_col="id")
    turns = rows.groupby("person").cumcount()
    return by_key(rows[is_later(turns)], rows[turns == 0], "person", share)


def febrl(name):
    rows = read(f"febrl/dataset{name}.csv", skipinitialspace=True)
    columns = ["given_name", "surname", "date_of_birth", "suburb"]
    return rows[columns].assign(person=rows.rec_id.str.split("-").str[1])


def overstated():
    """By how much the chances in the middle pass the share of their links that are true."""
    if not chances:
        raise FileNotFoundError
    is_middle = np.array(chances) < 0.9
    return np.mean(np.subtract(chances, truths)[is_middle])


@cache
def exam():
    sheets = pd.read_csv(DATA / "exams/credential.csv", index_col="id").drop(columns="centre")
    flagged = sheets.index.isin(read("exams/credential_flagged.csv").id)
    return sheets, read("exams/credential_key.csv"), flagged


def flagged_pairs(only_leads):
    sheets, key, flagged = exam()
    found = hf.copying(sheets, key)
    return (
        flagged[found.left] & flagged[found.right] & (found.stands_out | (not only_leads))
    ).sum()


def honest_rooms(is_online):
    sheets, key, flagged = exam()
    honest = sheets[~flagged]
    if is_online:
        honest, key = pd.read_csv(DATA / "exams/iqitems.csv").replace(0, np.nan), None
    rooms = [honest.sample(size, random_state=seed) for size in (12, 30, 200) for seed in range(40)]
    return sum(hf.copying(room, key).stands_out.any() for room in rooms)


@cache
def short_answers():
    """How many answers of each label stand out against their source, and pairs of honest ones."""
    labels = read("plagiarism/labels.csv", index_col="File")
    counts = {"copied": 0, "honest": 0, "honest pairs": 0}
    for _, task in labels.groupby("Task"):
        files = task.index[task.Category != "orig"], task.index[task.Category == "orig"]
        answers, source = (
            hf.Documents.read([DATA / "plagiarism/texts" / name for name in own]) for own in files
        )
        found = hf.copying(answers, archive=source)
        is_honest = np.append(task.Category[files[0]] == "non", False)
        left, right = found.left[found.stands_out], found.right[found.stands_out]
        counts["copied"] += (~is_honest[left[right == len(answers)]]).sum()
        counts["honest"] += is_honest[left[right == len(answers)]].sum()
        counts["honest pairs"] += (is_honest[left] & is_honest[right]).sum()
    return counts


def by_howfar(texts):
    found = hf.copying(hf.Documents(texts, token="code", language="java"))
    return set(zip(found.left[found.stands_out], found.right[found.stands_out], strict=True))


def by_copydetect(texts):
    """With the defaults of its command."""
    from copydetect import CodeFingerprint, compare_files

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.java") for at in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        prints = [CodeFingerprint(str(path), 25, 1) for path in paths]
    ends = zip(*np.triu_indices(len(texts), 1), strict=True)
    return {(a, b) for a, b in ends if max(compare_files(prints[a], prints[b])[1]) > 0.33}


@cache
def classes(tool, level):
    """The share of copies that stand out, and the honest pairs that do, in classes with one copy.

    Two of the third task's honest programs are nearly the same, and are not counted.
    """
    results = []
    for task in sorted(DATA.glob("programs/task*")):
        honest, alike = sorted(task.glob("honest/*")), {(14, 16)} if task.name == "task3" else set()
        for copy in sorted(task.glob(f"copies/L{level}*")):
            found = tool(
                [path.read_text("latin1") for path in (task / "original.java", copy, *honest)]
            )
            results.append([(0, 1) in found, sum(1 not in pair for pair in found - alike)])
    if not results:
        raise FileNotFoundError
    return np.mean(results, axis=0)


def ndcg(search):
    documents, queries = (
        read(f"cranfield/{name}.csv", keep_default_na=False) for name in ("documents", "queries")
    )
    relevant = read("cranfield/relevant.csv").groupby("query").document.agg(set)
    indices = search(hf.Documents(documents.text, stem="english"), list(queries.text)).indices
    scores = [
        GAINS @ [label in relevant[query] for label in found] / GAINS[: len(relevant[query])].sum()
        for query, found in zip(queries.id, np.append(documents.id, None)[indices], strict=True)
        if query in relevant
    ]
    return np.mean(scores)


def searching(**options):
    return partial(ndcg, partial(hf.search, **options))


def at_least(floor):
    return f"at least {floor}", lambda figure: figure >= floor


def at_most(ceiling):
    return f"at most {ceiling}", lambda figure: figure <= ceiling


ANY, ABT, AMAZON = ("", lambda _: True), ("abt", "buy"), ("amazon", "google")
ROWS = {
    "link, F1: Abt-Buy": (partial(shops, "products", ABT, 1), at_least(0.96)),
    "link, F1: 60% of each": (partial(shops, "products", ABT, 0.6), at_least(0.89)),
    "link, F1: Amazon-Google": (partial(shops, "software", AMAZON, 1), at_least(0.61)),
    "link, F1: 60% of both": (partial(shops, "software", AMAZON, 0.6), at_least(0.55)),
    "link, F1: people's second records and their first": (
        partial(people, lambda turns: turns == 1),
        at_least(0.95),
    ),
    "link, F1: 60% of those": (partial(people, lambda turns: turns == 1, 0.6), at_least(0.91)),
    "link, F1: FEBRL 4, 60% of each": (
        lambda: by_key(febrl("4a"), febrl("4b"), "person", 0.6),
        at_least(0.96),
    ),
    "link: how far chances under 0.9 overstate, in those": (overstated, at_most(0.1)),
    "link, F1: people's later records and their first": (
        partial(people, lambda turns: turns > 0),
        at_least(0.9),
    ),
    "link, F1: people in one table": (
        lambda: entity_f1(read("people/records.csv", index_col="id"), "person"),
        at_least(0.9),
    ),
    "link, F1: Cora": (
        lambda: entity_f1(read("citations/cora.csv", index_col="id"), "paper"),
        at_least(0.8),
    ),
    "link, F1: FEBRL 3 in one table, not tuned on": (
        lambda: entity_f1(febrl("3"), "person"),
        at_least(0.96),
    ),
    "link: links among the Titanic's passengers": (
        lambda: len(hf.link(read("people/passengers.csv"))),
        at_most(15),
    ),
    "link: links among customers who all differ": (
        lambda: len(hf.link(read("churn/Telco-Customer-Churn.csv"))),
        at_most(25),
    ),
    "exam: of the top 20 pairs, those that the vendor flagged": (
        partial(flagged_pairs, False),
        at_least(12),
    ),
    "exam: of those, pairs that stand out": (partial(flagged_pairs, True), at_least(4)),
    "exam: of 120 honest rooms, those with a lead": (partial(honest_rooms, False), at_most(2)),
    "exam: the same, of an online test": (partial(honest_rooms, True), at_most(2)),
    "essays: of 57 copied answers, those that stand out": (
        lambda: short_answers()["copied"],
        at_least(45),
    ),
    "essays: of 38 honest ones": (lambda: short_answers()["honest"], at_most(0)),
    "essays: pairs of honest ones": (lambda: short_answers()["honest pairs"], at_most(3)),
    "programs: share of copies with new comments and layout": (
        lambda: classes(by_howfar, 1)[0],
        at_least(0.6),
    ),
    "programs: with new names too": (lambda: classes(by_howfar, 2)[0], at_least(0.3)),
    "programs: honest pairs in a class, of 120": (lambda: classes(by_howfar, 1)[1], at_most(0.1)),
    "programs, by copydetect: share of the first copies": (
        lambda: classes(by_copydetect, 1)[0],
        ANY,
    ),
    "programs, by copydetect: honest pairs in a class": (lambda: classes(by_copydetect, 1)[1], ANY),
    "search, nDCG@10: TF-IDF": (searching(ranking="tfidf"), at_least(0.35)),
    "search, nDCG@10: BM25": (searching(), at_least(0.37)),
    "search, nDCG@10: reranked by transport": (
        searching(rerank="similarity_distance"),
        at_least(0.39),
    ),
    "meaning, nDCG@10: BM25 and all-MiniLM-L6-v2": (
        searching(model="Xenova/all-MiniLM-L6-v2"),
        at_least(0.43),
    ),
}


def main(words):
    warnings.simplefilter("ignore")
    print("| job | figure | floor |\n|---|---|---|")
    missed = 0
    for title, (measure, (floor, is_met)) in ROWS.items():
        if words and not any(word in title for word in words):
            continue
        try:
            figure = float(measure())
        except FileNotFoundError:
            print(f"| {title} | its data is not there | {floor} |")
            continue
        missed += not is_met(figure)
        print(
            f"| {title} | {round(figure, 3):g} | {floor}{'' if is_met(figure) else ' MISSED'} |",
            flush=True,
        )
    return int(missed > 0)


sys.exit(main(sys.argv[2:]))
