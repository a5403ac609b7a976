"""K-means, PCA and t-SNE, written by hand in NumPy and Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scratch.kmeans import KMeans
    from scratch.pca import PCA
    from scratch.tsne import TSNE

__version__ = "0.1.0"
__all__ = ["PCA", "TSNE", "KMeans"]


def __getattr__(name: str) -> Any:
    """Import an algorithm on first use, so that `scratch --help` does not wait for Numba."""
    if name in __all__:
        return getattr(import_module(f"scratch.{name.lower()}"), name)
    raise AttributeError(f"module 'scratch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
