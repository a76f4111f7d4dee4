"""howfar exam"""

from pathlib import Path
from typing import Annotated

import howfar as hf
from howfar.cli.keywords import read_files
from howfar.cli.options import Cases, Choosing, Many, Output, Reading, Show, argument, option
from howfar.cli.verdicts import deliver_verdict


def exam(
    file: Annotated[Path, argument("The answers, as they were exported.", "FILE")],
    key: Annotated[
        list[Path] | None, option("FILE", "The right answers, for each version.")
    ] = None,
    version: Annotated[
        str | None, option("COLUMN", "Which version of the test each sheet is.")
    ] = None,
    no_version: Annotated[bool, option("--no-version", "All sat the same test.")] = False,
    cases: Cases = None,
    same: Annotated[Many, option("COLUMN", "Only pairs of one room.")] = None,
    top: Annotated[int, option("N", "How many to list; all that stand out are.")] = 20,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """Pairs of answer sheets that are too alike to be chance, if there are any.

    Example: howfar exam answers.csv --key key.csv --same room --report copied.html
    """
    from howfar.prepare.answers.layouts import with_row_of_points

    answers = with_row_of_points(
        lambda **options: read_files([file], choosing, reading, show=show, **options)[0]
    )
    verdict = hf.copying(answers, key or None, same, top, version=False if no_version else version)
    deliver_verdict(verdict, output, cases)
