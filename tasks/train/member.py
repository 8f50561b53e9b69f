"""One process of a team. torchrun starts it as `textmill job run`, and textmill as a program."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from torch import distributed

from textmill.errors import UserError
from textmill.models.team import Team
from textmill.models.threads import limit_library_threads
from textmill.progress import log
from textmill.tasks.train.devices import pick_device
from textmill.tasks.train.job_folder import read_job, write_result
from textmill.tasks.train.processes import REFUSED
from textmill.tasks.train.training import train

# The others wait while the leader fits a probe or evaluates.
_PATIENCE = timedelta(hours=6)


def torchrun_team() -> Team | None:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    rank, size, local = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    return Team(rank, size, local)


@contextmanager
def joined(team: Team, device: str, meeting: str = "env://") -> Iterator[None]:
    if team.size == 1:
        yield
        return
    if not team.leads:
        log.setLevel(logging.WARNING)
    backend = (
        "cpu:gloo,cuda:nccl" if pick_device(device, team.local_rank).type == "cuda" else "gloo"
    )
    distributed.init_process_group(backend, meeting, _PATIENCE, team.size, team.rank)
    yield
    # After a fault, this would wait for the others.
    distributed.destroy_process_group()


def take_part(folder: Path, output: Path, team: Team, meeting: str = "env://") -> None:
    limit_library_threads()
    job, described = read_job(folder)
    with joined(team, job.settings.device, meeting):
        trained = train(job, output, team, described.trial)
    if team.leads:
        write_result(output, described.fingerprint, trained)


def _main(folder: str, output: str, meeting: str, rank: str, size: str) -> None:
    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    try:
        take_part(
            Path(folder),
            Path(output),
            Team(int(rank), int(size), int(rank)),
            Path(meeting).as_uri(),
        )
    except UserError as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        os._exit(REFUSED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
