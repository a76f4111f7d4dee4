"""howfar pairs"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import howfar as hf
from howfar.cli.delivery import deliver, deliver_pairs, table_of_groups
from howfar.cli.evidence import evidence_page
from howfar.cli.keywords import measure_of, read_files, sides, typed_flags
from howfar.cli.options import Cases, Comparing, File, Other, Output, Ruling, Show, option
from howfar.cli.terminal import say
from howfar.cli.verdicts import deliver_verdict
from howfar.core.messages import HowfarError, counted
from howfar.io.formats.write import BATCH_SUFFIXES
from howfar.jobs.copying.job import are_submissions, verdict_on
from howfar.prepare.constraints import PairConstraints

_DEFAULT_TOP = 20


def pairs(
    file: File,
    other: Other = None,
    top: Annotated[int | None, option("N", "The N closest pairs.")] = None,
    at_least: Annotated[float | None, option("S", "Pairs this similar, or more.")] = None,
    within: Annotated[float | None, option("D", "Pairs this close, or closer.")] = None,
    groups: Annotated[bool, option("--groups", "List groups of linked items, not pairs.")] = False,
    archive: Annotated[
        list[Path] | None, option("FOLDER", "Earlier work, which is not compared with itself.")
    ] = None,
    *,
    comparing: Comparing,
    ruling: Ruling,
    output: Output,
    show: Show = None,
    cases: Cases = None,
) -> None:
    """The pairs that are most alike. Of essays or programs, it says which stand out.

    Example: howfar pairs essays/ --ignore assignment.txt --report copied.html
    """
    if groups and other is not None:
        raise HowfarError("--groups finds families within one file or folder; leave out the second")
    datasets = read_files([file, other], comparing, show=show, apart=archive)
    measure = measure_of(comparing.measuring, datasets[-1], within=within)
    has_no_limit = (top, at_least, within) == (None, None, None)
    top = _DEFAULT_TOP if has_no_limit else top
    has_own_limit = groups and not has_no_limit  # which says what makes a group
    thresholds = {"within": within, "at_least": at_least}
    limits = {name: limit for name, limit in thresholds.items() if limit is not None}
    rules = typed_flags(ruling)
    if are_submissions(datasets, measure, cases is not None) and not has_own_limit:
        verdict = verdict_on(datasets, top, PairConstraints(**rules), limits, archive=archive)
        deliver_verdict(verdict, output, cases, groups)
        return
    if cases is not None:
        raise HowfarError(
            "--cases is for essays and programs, with no --measure, or limit on --groups"
        )
    if has_no_limit:
        say(f"listing the top {top}; --top, --at-least or --within picks others")
    options = {"top": top, "archive": archive, **limits, **rules}
    find: Any = partial(hf.pairs, *sides(datasets), measure, **options)
    path, is_plain = output.output, not (groups or output.plot or output.report)
    if path is not None and path.suffix.lower() in BATCH_SUFFIXES and is_plain:
        say(f"wrote {counted(find(out=path), 'row')} to {path}")
        return
    result = find()
    if groups and has_no_limit and len(result):  # or a family of equal items would be cut
        result = find(top=None, within=float(result.distances[-1]))
    if not len(result):
        say("no pair qualifies")
    if not groups:
        deliver_pairs(result, output)
        return
    table = table_of_groups(result.groups(), result.question)
    deliver(table, output, result, partial(evidence_page, result))
