"""The names of the measures as a type, so that an editor completes them."""

from typing import Literal, TypeAlias

from howfar.catalogue.measure import Measure

MeasureName: TypeAlias = Literal[
    "balanced",
    "smc",
    "hamming",
    "jaccard",
    "dice",
    "overlap",
    "rare_match",
    "rogerstanimoto",
    "russellrao",
    "sokalsneath",
    "yule",
    "gower",
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "dot",
    "angular",
    "correlation",
    "canberra",
    "braycurtis",
    "seuclidean",
    "mahalanobis",
    "great_circle",
    "haversine",
    "geodesic",
    "hellinger",
    "total_variation",
    "jensenshannon",
    "levenshtein",
    "jaro_winkler",
    "wasserstein",
    "similarity_distance",
    "cdistance",
]
MeasureLike: TypeAlias = MeasureName | str | Measure | None
"""Any other string may be an alias, or a name in capitals. None is the measure that suits."""
