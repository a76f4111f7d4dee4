"""python -m benchmarks [WORD ...]: the workloads whose group or title has one of the words."""

import sys

import threadpoolctl

from benchmarks import (
    documents,
    groups,
    harness,
    linking,
    matching,
    normalizers,
    real,
    released,
    rows,
    search,
    sentences,
    transport,
    wide,
)
from howfar.core.resources import current
from howfar.engine.kernels.jit import target

WORKLOADS = [
    *real.WORKLOADS,
    *rows.WORKLOADS,
    *wide.WORKLOADS,
    *search.WORKLOADS,
    *sentences.WORKLOADS,
    *matching.WORKLOADS,
    *linking.WORKLOADS,
    *transport.WORKLOADS,
    *released.WORKLOADS,
    *groups.WORKLOADS,
    *normalizers.WORKLOADS,
    *documents.WORKLOADS,
]


def main(words):
    print(
        f"{target().name}, {target().register_bytes * 8}-bit vectors, {current().threads} threads"
    )
    for library in threadpoolctl.threadpool_info():
        if library["user_api"] == "blas":  # an old BLAS kernel in a peer would flatter us
            owner = library["filepath"].replace("\\", "/").split("/")[-2]
            print(f"BLAS of {owner}: {library.get('architecture', library['internal_api'])}")
    print(f"\n| {' | '.join(harness.HEADINGS)} |\n|{'---|' * len(harness.HEADINGS)}")
    missed = 0
    for workload in WORKLOADS:
        if not words or any(word in f"{workload.group} {workload.title}" for word in words):
            row, met = harness.run(workload)
            print(f"| {' | '.join(row)} |", flush=True)
            missed += not met
    return 1 if missed else 0


sys.exit(main(sys.argv[1:]))
