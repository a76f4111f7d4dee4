"""The CPU that kernels are compiled for, and the tile that fits its registers."""

import os
from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite
import numpy
from llvmlite import binding

CACHE_LINE = 64
BYTES_AHEAD = 2048  # how far a pass over memory asks for its data in advance


@dataclass(frozen=True)
class Cpu:
    """The processor that kernels are compiled for."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.listed_columns

    @cached_property
    def listed_columns(self) -> frozenset[str]:
        return frozenset(self.features.split(","))

    @property
    def register_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def cache_bytes(self) -> int:
        """How much of the second-level cache to count on. CPUs with AVX-512 have 1 MB or more."""
        return 540_000 if self.has("avx512f") else 200_000

    @property
    def vectors_per_row(self) -> int:
        """Four rows of this many accumulators take half of the registers: 32, or else 16."""
        return 4 if self.has("avx512f") or self.triple.startswith(("aarch64", "arm64")) else 2

    @property
    def has_byte_sums(self) -> bool:
        return self.has("avx512vnni" if self.has("avx512f") else "avxvnni")

    @property
    def byte_levels(self) -> int | None:
        """How far from its middle the unsigned factor of a byte product may lie, if there is one.

        Without VNNI, two products meet in 16 bits, and would saturate if it used all eight.
        """
        if self.has_byte_sums:
            return 127
        return 63 if self.has("avx512bw" if self.has("avx512f") else "avx2") else None


@cache
def target() -> Cpu:
    """The host, unless Numba's variables name another CPU: both compilers then follow them."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return Cpu(binding.get_process_triple(), name, features)


def arithmetic() -> str:
    """What can change the last bits of a result between two machines."""
    cpu = target()
    fused = "" if cpu.has("fma") or not cpu.triple.startswith("x86") else " without FMA"
    vectors = f"{cpu.triple.partition('-')[0]}, {8 * cpu.register_bytes}-bit vectors{fused}"
    return f"{vectors}, NumPy {numpy.__version__}, llvmlite {llvmlite.__version__}"
