"""Compare an estimator with scikit-learn's, profile it, or trace its iterations.

Each function takes an unfitted `KMeans`, `PCA` or `TSNE` and the data, and runs a copy of it.
"""

from scratch.study.comparison import Comparison, compare
from scratch.study.data import load
from scratch.study.profiling import Profile, Sweep, profile, sweep
from scratch.study.tracing import Trace, trace

__all__ = [
    "Comparison",
    "Profile",
    "Sweep",
    "Trace",
    "compare",
    "load",
    "profile",
    "sweep",
    "trace",
]
