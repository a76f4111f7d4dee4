"""Reaches a cluster, and checks that its workers will give the same answers as this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from howfar.core.messages import HowfarError, install_hint, listing, warn

PATIENCE, _ADAPTIVE_PATIENCE = 10, 900  # seconds; a batch queue may be slow to give a worker


@contextmanager
def connected(address: str, workers: int) -> Iterator[Any]:
    """A client of the scheduler at an address, or with "local", of a new cluster on loopback."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise HowfarError(f"a cluster needs {install_hint('cluster')}") from None
    with ExitStack() as stack:
        scheduler: Any = address
        if address == "local":
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(local)
        try:
            client = Client(
                scheduler,
                timeout=PATIENCE / 2,
                set_as_default=False,
                direct_to_workers=address == "local",  # remote workers may be behind a firewall
            )
        except (OSError, ValueError) as error:
            raise HowfarError(
                f"cannot reach a Dask scheduler at {address} ({error}); give an address such as "
                "tcp://HOST:8786, or local"
            ) from None
        yield stack.enter_context(client)


def threads_of(client: Any) -> dict[str, int]:
    """By worker."""
    if client.status != "running":
        raise HowfarError("the Dask client is closed, or has lost its scheduler")
    is_adaptive = getattr(client.cluster, "_adaptive", None) is not None
    try:
        client.wait_for_workers(1, timeout=_ADAPTIVE_PATIENCE if is_adaptive else PATIENCE)
    except TimeoutError:
        raise HowfarError("the cluster has no workers; start some with: dask worker") from None
    return dict(client.nthreads())


def check_workers(client: Any) -> None:
    def describe() -> tuple[str, Any]:  # nested, so that it travels to workers without howfar
        try:
            import howfar
            from howfar.engine.kernels.jit import arithmetic
        except ImportError:
            return "no howfar", None
        return f"howfar {howfar.__version__}", arithmetic()

    threads_of(client)
    version, arithmetic = describe()
    workers = client.run(describe, on_error="ignore")
    for address, (theirs, _) in workers.items():
        if theirs != version:
            raise HowfarError(
                f"the worker at {address} has {theirs}, and this machine has {version}; install "
                "the same version everywhere"
            )
    if others := {address: own for address, (_, own) in workers.items() if own != arithmetic}:
        warn(
            f"the last bits of results may differ from this machine's ({arithmetic}), since the "
            f"workers at {listing(list(others), 3)} have {listing(sorted(set(others.values())))}"
        )
