"""Connects to the Dask cluster of `score.cluster`, or starts a local one, through prefect-dask."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any

from textmill.cores import usable_cores
from textmill.errors import PassingError, UserError
from textmill.models.gpu import gpu_for
from textmill.spec.load import PipelineFile
from textmill.spec.places import LOCAL

if TYPE_CHECKING:
    from distributed import Client

_LOOPBACK = "127.0.0.1"


@contextmanager
def open_cluster(file: PipelineFile) -> Iterator[Client]:
    """Shards are plain Dask tasks, so workers need neither the Prefect server nor its password."""
    from prefect_dask.task_runners import DaskTaskRunner

    assert file.spec.score and file.spec.score.cluster
    cluster = file.spec.score.cluster
    address = file.expand(cluster.address)
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(_without_main_script())
            runner = DaskTaskRunner(
                cluster_kwargs=_local_cluster(
                    cluster.workers or (1 if gpu_for(file.spec.score.device) else usable_cores())
                )
            )
        else:
            runner = DaskTaskRunner(address=address)
        runner.logger.setLevel(logging.WARNING)
        try:
            client = stack.enter_context(runner).client
        except OSError as error:
            raise PassingError(
                f"The Dask scheduler at {address} does not answer: {error}"
            ) from None
        except (TypeError, ValueError) as error:
            hint = " A tls:// address needs Dask's certificates." * address.startswith("tls")
            raise UserError(f"Cannot connect to {address}: {error}.{hint}") from None
        yield client


def _local_cluster(workers: int) -> dict[str, Any]:
    return {
        "n_workers": workers,
        "threads_per_worker": max(1, usable_cores() // workers),
        "memory_limit": 0,
        "host": _LOOPBACK,
        "dashboard_address": f"{_LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.ERROR,
        # A scheduler runs whatever it is sent. This keeps out the machine's other users.
        "security": True,
    }


@contextmanager
def _without_main_script() -> Iterator[None]:
    """A new worker would run the user's script again, and with it this pipeline."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
