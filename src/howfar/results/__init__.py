"""What the verbs return."""

from howfar.results.base import Columns, Question, Result, cell_text
from howfar.results.explanation import Explanation
from howfar.results.found import Hits, Neighbors, Pairs
from howfar.results.matrix import Matrix
from howfar.results.screened import Screening
from howfar.results.transport import Transport

__all__ = [
    "Columns",
    "Explanation",
    "Hits",
    "Matrix",
    "Neighbors",
    "Pairs",
    "Question",
    "Result",
    "Screening",
    "Transport",
    "cell_text",
]
