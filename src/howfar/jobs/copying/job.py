"""`hf.copying`: a verdict on answer sheets, essays or programs."""

from typing import Any

import numpy as np

from howfar.compare.rules import Asked, Groups
from howfar.errors import HowfarError, Option
from howfar.index.reading import read_sides
from howfar.jobs.copying.examining import examine
from howfar.jobs.copying.exams import read_exam
from howfar.jobs.copying.layouts import read_answers
from howfar.reader.archives import labels_in_archive
from howfar.reader.dataset import Dataset, TextDataset
from howfar.reader.naming import column_names
from howfar.reader.opening import read_query
from howfar.reader.options import ReadOptions
from howfar.reader.texts import as_dataset
from howfar.results.copying import CopiedTexts
from howfar.runtime.arrays import Indices
from howfar.runtime.notes import Notes
from howfar.runtime.settings import whole_number
from howfar.text.documents import Documents


def copying(
    answers: Any,
    key: Any = None,
    same: Any = None,
    top: int = 20,
    *,
    version: Any = None,
    archive: Any = None,
) -> Any:
    """The pairs of answer sheets, essays or programs that are too alike, and the next most alike.

    Sheets give a `Copying`, and texts give `CopiedTexts`. Only a pair that `stands_out` is a lead.

    Args:
        answers: A table of answers as a platform exports it; or `Documents`, a folder or a zip.
            Ids, rooms and scores are left out; the result's `questions` are the columns used.
        key: The right answers: by question, in order, or as a text such as "BADC"; or a list with
            such a key for each version. Without it, the commonest answers stand in.
        same: Only pairs of one room: a column's name, or a label for each person.
        top: How many pairs to list. All those that stand out are listed, even if there are more.
        version: The column with each sheet's version of the test, or a label for each sheet, or
            False if there is just one. By default it is found by its name, or from the answers.
        archive: For texts: sources and earlier work, which are not compared with each other.

    >>> sheets = [list("ABCDAB"), list("ABDDCB"), list("CBCDAA"), list("ABCAAB")]
    >>> hf.copying(sheets, key="ABCDAB").stands_out.any()
    np.False_
    >>> hf.copying("examples/essays").to_polars().row(0)[:2]
    ('essay1.txt', 'essay3.txt')
    """
    dataset, top = _read(answers), whole_number("top", top)
    if isinstance(dataset, TextDataset):
        if key is not None or version is not None:
            raise HowfarError(Option("version" if key is None else "key"), " is for answer sheets")
        return copied_texts(dataset, top, Asked(same), archive)
    if archive is not None:
        raise HowfarError(Option("archive"), " is for essays and programs")
    notes = Notes()
    return examine(read_exam(dataset, key, same, version, notes), top, notes)


def _read(given: Any) -> Dataset:
    if isinstance(given, Documents):
        return as_dataset(given, "the documents", {})
    if isinstance(given, Dataset):
        return given
    return read_answers(lambda **options: read_sides([given], [ReadOptions(**options)])[0])


def copied_texts(
    dataset: Dataset,
    top: int | None,
    asked: Asked,
    archive: Any = None,
    other: Dataset | None = None,
    **limits: Any,
) -> CopiedTexts:
    """With `other`, only its pairs with the dataset count. `limits` are those of `pairs`."""
    from howfar.jobs.copying.texts import Submissions, examine_texts, one_for_each_person

    notes = Notes(dataset.log)

    def submissions(source: Dataset) -> Documents:
        documents = source.documents()
        is_open = source.options.by_folder is None and not source.options.text and asked.is_empty
        return one_for_each_person(documents, notes) if is_open else documents

    new, earlier = submissions(dataset), [] if other is None else [submissions(other)]
    for source in (
        archive if isinstance(archive, list | tuple) else [] if archive is None else [archive]
    ):
        read = (
            source
            if isinstance(source, Documents)
            else submissions(read_query(source, "the archive", dataset))
        )
        earlier.append(read.labelled(labels_in_archive(source, read)))
    documents = new.join(earlier) if earlier else new
    is_new = np.arange(len(documents)) < len(new)
    groups = (
        np.minimum(np.arange(len(documents)), len(new))
        if other is None
        else is_new.astype(np.int64)
    )
    rooms = np.zeros(len(documents), np.int64)
    if not asked.is_empty:
        if earlier:
            raise HowfarError(Option("archive"), " adds to one folder; leave out the rules")
        rooms, groups = _by_rules(dataset, asked, groups)
    shown = dataset.shown if len(documents) == len(dataset) and not earlier else None
    limits = {name: value for name, value in limits.items() if value is not None}
    return examine_texts(Submissions(documents, groups, rooms, is_new, shown), top, limits, notes)


def _by_rules(dataset: Dataset, asked: Asked, groups: Indices) -> tuple[Indices, Indices]:
    sheet = dataset.sheet
    for rule, names in asked.named().items():
        if len(names) != len(dataset) or sheet.found(names):
            columns = sheet.found(column_names(names, [sheet], rule))
            asked = asked.with_rule(rule, Groups(list(map(dataset.reader.categories, columns))))
    rules = asked.rules(dataset, dataset)
    assert rules is not None
    return rules.same[0], groups if rules.different is None else rules.different[0]
