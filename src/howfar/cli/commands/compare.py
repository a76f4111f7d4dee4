"""howfar compare"""

from typing import Annotated, Any

import polars as pl

import howfar as hf
from howfar.catalogue.sets import SetMeasure
from howfar.cli.delivery import deliver, is_on_screen
from howfar.cli.keywords import measure_of, read_files, sides
from howfar.cli.options import Comparing, File, Other, Output, option
from howfar.cli.terminal import print_table, say
from howfar.core.messages import HowfarError
from howfar.io.dataset import GroupedDataset, TableDataset
from howfar.jobs.groups.results import CLEAR, TwoSample
from howfar.results.explanation import SideBySide


def compare(
    file: File,
    other: Other = None,
    rows: Annotated[
        tuple[str, str] | None, option("ID ID", "Compare the rows with these labels.")
    ] = None,
    clusterings: Annotated[
        tuple[str, str] | None, option("COLUMN COLUMN", "Compare the clusters in two columns.")
    ] = None,
    shuffles: Annotated[
        int | None, option("N", "Test two tables against chance: 199 will do.")
    ] = None,
    *,
    comparing: Comparing,
    output: Output,
) -> None:
    """Two rows, two tables or two clusterings, by every measure that suits them, and why.

    Example: howfar compare patients.csv --rows 01 02
    """
    is_about_cells = any(
        (rows, clusterings, comparing.choosing.columns, shuffles, comparing.choosing.by)
    )
    datasets = read_files([file, other], comparing, may_be_text=not is_about_cells)
    measure = measure_of(comparing.measuring, datasets[-1])
    x, y = sides(datasets)
    if shuffles is not None:
        rows = _groups_to_test(datasets, rows, clusterings)
        if isinstance(measure, SetMeasure) and measure.name != "similarity_distance":
            say(f"the test has statistics of its own, so --measure {measure.name} has no effect")
        test = hf.two_sample(x, datasets[-1], _ground(measure), shuffles, rows=rows)
        _report_test(test, output)
    elif clusterings is not None:
        if measure.name not in ("", "cdistance"):
            say("--measure has no effect on clusterings; see --ground")
        ground = _ground(hf.measure("cdistance", **measure.options))
        _report(hf.compare_clusterings(x, y, ground, columns=clusterings), output)
    else:
        _report(hf.compare(x, y, measure, rows=rows), output)


def _ground(measure: hf.Measure) -> hf.Measure | None:
    """The measure between points: that of --ground, or a --measure that compares rows."""
    if not measure.name:
        measure = hf.measure("wasserstein", **measure.options)
    return measure.ground if isinstance(measure, SetMeasure) else measure


def _groups_to_test(datasets: list[hf.Dataset], rows: Any, clusterings: Any) -> Any:
    """The names of two groups, or None for two whole tables."""
    last = datasets[-1]
    are_tables = isinstance(last, TableDataset) and len(datasets) == 2 and rows is None
    if clusterings is not None or not (are_tables or isinstance(last, GroupedDataset)):
        raise HowfarError("--shuffles tests two tables, or two groups of --by")
    if rows is None and isinstance(last, GroupedDataset):
        if len(datasets) > 1 or len(last) != 2:
            raise HowfarError("say which two groups to compare, by their names in --rows")
        return list(last.groups)
    return rows


def _report_test(test: TwoSample, output: Output) -> None:
    say(
        f"{test.heading()}: the similarity distance is {test.similarity_distance:.3g}, and "
        f"random splits of the same rows give {test.expected:.3g}"
    )
    if test.p_value <= CLEAR:
        say("howfar screen says in which columns they differ")
    elif (1 + len(test.shuffled)) * CLEAR < 1:
        say("so few shuffles can never show a difference; give at least 19")
    deliver(test.to_polars(), output, test)


def _report(comparison: SideBySide, output: Output) -> None:
    first = comparison.explanations[0]
    deliver(comparison.to_polars(), output, first)
    if is_on_screen(output):
        print(f"\nBehind {first.measure}:")
        print_table(first.to_polars().head(30))
        if first.passages:
            print()
            print_table(pl.DataFrame({"shared passages": first.passages[:20]}))
