"""howfar matrix, and howfar measures"""

from typing import Annotated

import polars as pl

import howfar as hf
from howfar.catalogue import registry
from howfar.cli.delivery import deliver, pictures, write_all
from howfar.cli.keywords import measure_of, read_files, sides
from howfar.cli.options import Comparing, File, Other, Output, option
from howfar.cli.terminal import say, show


def matrix(
    file: File,
    other: Other = None,
    similarity: Annotated[
        bool, option("--similarity", "Give similarities, not distances.")
    ] = False,
    *,
    comparing: Comparing,
    output: Output,
) -> None:
    """The distance from every row to every other. A .npy file may be larger than memory.

    Example: howfar matrix cities.csv --unit mi -o miles.csv
    """
    datasets = read_files([file, other], comparing)
    path, measure = output.output, measure_of(comparing.measuring, datasets[-1])
    out = path if path is not None and path.suffix.lower() == ".npy" else None
    result = hf.pairwise(*sides(datasets), measure, similarity=similarity, out=out, labeled=True)
    if out is None:
        deliver(result.to_polars(), output, result)
        return
    say("wrote {:,} by {:,} values to {}, in the files' order".format(*result.values.shape, out))
    write_all(pictures(result.to_polars() if output.report else pl.DataFrame(), output, result))


def measures() -> None:
    """The measures, and when to use which.

    Example: howfar measures
    """
    table = registry.measures().to_polars()
    show(table, summary=table.select("measure", "family", "suits"))
