"""Gower's distance, for tables whose columns are of different kinds."""

from howfar.catalogue.measure import RowMeasure
from howfar.encoding.mixed import Mixed, MixedPair
from howfar.kernels.expr import Expr, minimum, where


def _distance(pair: MixedPair) -> Expr:
    return where(pair.counted > 0, minimum(pair.total_gap / pair.counted, 1), 0)


def _similarity(pair: MixedPair) -> Expr:
    alike = pair.counted - minimum(pair.total_gap, pair.counted)
    return where(pair.counted > 0, alike / pair.counted, 1)


MEASURES = (
    RowMeasure(
        name="gower",
        family="records",
        formula="the mean over columns of abs(x - y) / range, or of 0 or 1 for categories",
        suits="tables that mix numbers, dates and categories",
        encoder=Mixed,
        distance=_distance,
        similarity=_similarity,
        term=lambda pair: pair.term(pair.gap),
        range=(0, 1),
        triangle=True,
    ),
)
