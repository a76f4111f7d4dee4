"""Speed, error and memory beside the fastest peers. `python -m benchmarks` runs them."""

import os

from howfar.engine.kernels.jit import target

# faiss ships an OpenBLAS that falls back to a kernel of 2004 on CPUs that it does not know.
# That would flatter us several times over, so the right kernel is named before faiss loads.
if target().has("avx2"):
    os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if target().has("avx512f") else "Haswell")
