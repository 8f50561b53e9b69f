"""Scoring on Dask. Workers read and write the warehouse, and only references pass the scheduler."""

import threading
import time
from collections.abc import Generator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from socket import gethostname

import distributed

from textmill.errors import PassingError, TextmillError, UserError
from textmill.files import sync
from textmill.models.choice import Candidates
from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INFO_FILE
from textmill.models.scorer import Scorer
from textmill.tasks.context import OpenCluster
from textmill.tasks.score.work import Computer, Pending
from textmill.warehouse.database import Connection, connect
from textmill.warehouse.locks import is_claimed
from textmill.warehouse.manifest import Unchecked
from textmill.warehouse.sharing import no_locks

# Many shards even out the workers' ends. Small ones have few rows of one length to batch.
_SHARDS_PER_THREAD, _LEAST_ROWS, _MOST_ROWS = 16, 256, 32_768
_SECONDS_WITHOUT_WORKERS, _SECONDS_BETWEEN_LOOKS = 300, 5.0
_MODELS_ON_A_WORKER = 2

_loading = threading.Lock()
_loaded: dict[object, Computer] = {}


@dataclass(frozen=True)
class Shard:
    textmill: str
    """The version of the package."""
    model: Path
    candidates: Candidates
    pending: Pending
    rows: range


def on_cluster(
    open_cluster: OpenCluster, model: Path, candidates: Candidates, pending: Pending
) -> Generator[Unchecked, None, None]:
    """Parts in the folder of `pending`. Dask gives a dead worker's shards to another."""
    try:
        with open_cluster() as client:
            _wait_for_a_worker(client)
            share = pending.rows // (_SHARDS_PER_THREAD * max(sum(client.nthreads().values()), 1))
            size, version = min(max(share, _LEAST_ROWS), _MOST_ROWS), metadata.version("textmill")
            shards = [
                Shard(version, model, candidates, pending, range(start, start + size))
                for start in range(0, pending.rows, size)
            ]
            done = distributed.as_completed(
                client.map(score_shard, shards, pure=False), loop=client.loop
            )
            looked_at = time.monotonic()
            while not done.is_empty():
                yield from client.gather(finished := done.next_batch(block=False))
                time.sleep(0 if finished else 0.02)
                if time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS:
                    _wait_for_a_worker(client)
                    looked_at = time.monotonic()
    except distributed.KilledWorker:
        raise TextmillError("Several workers died on one shard. Give them more memory.") from None
    except (CancelledError, distributed.comm.CommClosedError) as error:
        raise PassingError(f"The connection to the Dask scheduler was lost: {error}") from None


def _wait_for_a_worker(client: distributed.Client) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
    except TimeoutError:
        raise PassingError(
            f"The Dask cluster has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds."
        ) from None
    except OSError as error:
        raise distributed.comm.CommClosedError(error) from None


def score_shard(shard: Shard) -> Unchecked:
    """On a worker. Each try writes a file of its own, and the committer takes one."""
    _require_fit(shard)
    with connect(threads="1") as connection, connection.cursor() as reader:
        computer = _computer(shard, reader)
        computed = list(computer.compute(reader, shard.pending, shard.rows))
        part = computer.write(connection, computed, folder := shard.pending.path.parent)
    sync(folder / part.name)
    return part


def _require_fit(shard: Shard) -> None:
    worker, scratch = f"The worker on {gethostname()}", shard.pending.path.parent
    if (own := metadata.version("textmill")) != shard.textmill:
        raise UserError(f"{worker} has textmill {own}, and this run {shard.textmill}.")
    if not shard.pending.path.exists():
        raise UserError(f"{worker} does not see {scratch}. Mount the warehouse at the same path.")
    if not is_claimed(scratch):
        raise no_locks(scratch, f"the worker on {gethostname()} does not see this run's lock")


def _computer(shard: Shard, connection: Connection) -> Computer:
    """A model is loaded once, and stays for the next night."""
    written_at = (shard.model / INFO_FILE).stat().st_ctime_ns
    key = shard.model, written_at, shard.candidates, shard.pending.rows >= LEAST_CHECK_ROWS
    with _loading:
        if key not in _loaded:
            # A shard may still use the oldest, so it is let go and not closed.
            for old in list(_loaded)[: max(len(_loaded) + 1 - _MODELS_ON_A_WORKER, 0)]:
                del _loaded[old]
            scorer = Scorer(shard.model, threads=distributed.get_worker().state.nthreads)
            _loaded[key] = Computer(scorer, shard.candidates, shard.pending, connection)
        return _loaded[key]
