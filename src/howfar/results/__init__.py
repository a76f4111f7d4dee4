"""What the verbs return."""

from howfar.results.base import Columns, Indices, Question, Result, cell_text
from howfar.results.explanation import Explanation
from howfar.results.found import Hits, Neighbors, Pairs
from howfar.results.matrix import Matrix
from howfar.results.plan import Transport
from howfar.results.screened import Screening

__all__ = [
    "Columns",
    "Explanation",
    "Hits",
    "Indices",
    "Matrix",
    "Neighbors",
    "Pairs",
    "Question",
    "Result",
    "Screening",
    "Transport",
    "cell_text",
]
