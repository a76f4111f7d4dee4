"""`hf.copying`: a verdict on answer sheets, essays or programs."""

from collections.abc import Sequence
from typing import Any, cast

from howfar.catalogue.measure import Measure
from howfar.core.resources import whole_number
from howfar.io.dataset import Dataset, TextDataset
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import resolve
from howfar.prepare.preparing import prepare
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
    top, constraints = whole_number("top", top), PairConstraints(same)
    return verdict_on([answers], top, constraints, {}, key=key, version=version, archive=archive)


def verdict_on(
    sources: Sequence[Any], top: int | None, constraints: PairConstraints, limits: Any, **uses: Any
) -> Any:
    """The verdict of `copying`, within the limits of `pairs`. A second source is only searched."""
    plan = prepare(sources, None, Purpose.COPYING, constraints, **uses)
    if isinstance(plan.x, Documents):
        from howfar.jobs.copying.texts import examine_texts  # loads Numba

        return examine_texts(plan, top, len(sources) > 1, limits)
    from howfar.jobs.copying.examining import examine_sheets  # loads SciPy

    return examine_sheets(plan.x, uses["version"] is False, cast(int, top), plan.notes)


def are_submissions(datasets: Sequence[Dataset], measure: Measure, may_be_cells: bool) -> bool:
    """Whether these are essays or programs, for which no option and no index has set a measure.

    Texts in a table's cells count only with `may_be_cells`.
    """
    first, last = datasets[0], datasets[-1]
    are_texts = isinstance(first, TextDataset) and (may_be_cells or not first.options.text)
    for_a_measure = last.options.given("model", "weighting", "normalize", "normalize_each")
    return are_texts and not (for_a_measure or measure.options or resolve(measure, last).name)
