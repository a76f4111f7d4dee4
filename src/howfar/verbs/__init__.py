"""The verbs. Each checks its arguments, binds the measure, runs the engine and wraps the result."""

from howfar.verbs.joins import pairs
from howfar.verbs.matching import match
from howfar.verbs.matrices import pairwise
from howfar.verbs.neighbors import nearest
from howfar.verbs.single import distance, explain, paired, similarity
from howfar.verbs.transporting import transport

__all__ = [
    "distance",
    "explain",
    "match",
    "nearest",
    "paired",
    "pairs",
    "pairwise",
    "similarity",
    "transport",
]
