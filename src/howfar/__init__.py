"""How alike are these? Exact, fast distances and similarities.

The names in `__all__` are the public interface. They load on first use, so importing is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howfar.catalogue.measure import Measure as Measure
    from howfar.catalogue.registry import measure as measure
    from howfar.catalogue.registry import measures as measures
    from howfar.errors import HowfarError as HowfarError
    from howfar.errors import HowfarWarning as HowfarWarning
    from howfar.index.loading import load as load
    from howfar.index.store import Index as Index
    from howfar.items.features import one_hot as one_hot
    from howfar.jobs.copying.job import copying as copying
    from howfar.jobs.groups.screen import screen as screen
    from howfar.jobs.groups.segments import segments as segments
    from howfar.jobs.groups.two_sample import two_sample as two_sample
    from howfar.jobs.search import search as search
    from howfar.normalizers.matching import Gaussianize as Gaussianize
    from howfar.normalizers.matching import MatchDistribution as MatchDistribution
    from howfar.normalizers.matching import Rank as Rank
    from howfar.normalizers.methods import normalize as normalize
    from howfar.normalizers.rowwise import TfIdf as TfIdf
    from howfar.normalizers.rowwise import UnitLength as UnitLength
    from howfar.normalizers.scaling import LinearScale as LinearScale
    from howfar.normalizers.scaling import Standardize as Standardize
    from howfar.reader.pointsets import Clustering as Clustering
    from howfar.reader.pointsets import PointSet as PointSet
    from howfar.results import Explanation as Explanation
    from howfar.results import Hits as Hits
    from howfar.results import Matrix as Matrix
    from howfar.results import Neighbors as Neighbors
    from howfar.results import Pairs as Pairs
    from howfar.results import Screening as Screening
    from howfar.results import Transport as Transport
    from howfar.results.copying import Copying as Copying
    from howfar.results.groups import Segments as Segments
    from howfar.results.groups import TwoSample as TwoSample
    from howfar.runtime.settings import config as config
    from howfar.text.documents import Documents as Documents
    from howfar.verbs import distance as distance
    from howfar.verbs import explain as explain
    from howfar.verbs import match as match
    from howfar.verbs import nearest as nearest
    from howfar.verbs import paired as paired
    from howfar.verbs import pairs as pairs
    from howfar.verbs import pairwise as pairwise
    from howfar.verbs import similarity as similarity
    from howfar.verbs import transport as transport
    from howfar.verbs.transformer import NeighborsTransformer as NeighborsTransformer

__version__ = "0.1.0"

_PUBLIC = {
    "results.groups": ["Segments", "TwoSample"],
    "jobs.groups.two_sample": ["two_sample"],
    "jobs.groups.segments": ["segments"],
    "verbs.transformer": ["NeighborsTransformer"],
    "index.store": ["Index"],
    "jobs.search": ["search"],
    "text.documents": ["Documents"],
    "normalizers.rowwise": ["TfIdf", "UnitLength"],
    "normalizers.matching": ["Gaussianize", "MatchDistribution", "Rank"],
    "normalizers.scaling": ["LinearScale", "Standardize"],
    "normalizers.methods": ["normalize"],
    "index.loading": ["load"],
    "jobs.copying.job": ["copying"],
    "results.copying": ["Copying"],
    "jobs.groups.screen": ["screen"],
    "reader.pointsets": ["Clustering", "PointSet"],
    "catalogue.measure": ["Measure"],
    "catalogue.registry": ["measure", "measures"],
    "items.features": ["one_hot"],
    "errors": ["HowfarError", "HowfarWarning"],
    "results": ["Hits", "Screening", "Transport", "Explanation", "Matrix", "Neighbors", "Pairs"],
    "runtime.settings": ["config"],
    "verbs": [
        "transport",
        "match",
        "distance",
        "explain",
        "nearest",
        "paired",
        "pairs",
        "pairwise",
        "similarity",
    ],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("compat", "experimental"):
            return import_module(f"howfar.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'howfar' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"howfar.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
