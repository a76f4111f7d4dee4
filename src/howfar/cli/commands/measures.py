"""howfar measures"""

import sys

from howfar.catalogue import registry
from howfar.cli.options import Output
from howfar.cli.output.delivery import deliver


def measures() -> None:
    """The measures, and when to use which.

    Example: howfar measures
    """
    table = registry.measures().to_polars()
    deliver(table.select("measure", "family", "suits") if sys.stdout.isatty() else table, Output())
