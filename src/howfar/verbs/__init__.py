"""The verbs. Each checks its arguments, binds the measure, runs the engine and wraps the result."""

from howfar.verbs.joins import pairs
from howfar.verbs.matrices import pairwise
from howfar.verbs.neighbors import nearest
from howfar.verbs.single import distance, explain, paired, similarity, transport

__all__ = [
    "distance",
    "explain",
    "nearest",
    "paired",
    "pairs",
    "pairwise",
    "similarity",
    "transport",
]
