"""Forms a team: from helpers that it starts on this machine, or from what torchrun started."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from textmill.cores import usable_cores
from textmill.errors import TextmillError
from textmill.models.team import Team
from textmill.progress import log
from textmill.tasks.train.devices import pick_device

# The others wait while the leader fits a probe or evaluates.
_PATIENCE = timedelta(hours=6)
_READY = b"ready\n"
_ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


@contextmanager
def _joined(team: Team, device: str, meeting: str) -> Iterator[Team]:
    on_gpu = pick_device(device, team.local_rank).type == "cuda"
    threads = torch.get_num_threads()
    if not team.leads:
        log.setLevel(logging.WARNING)
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if on_gpu else "gloo",
        meeting,
        _PATIENCE,
        world_size=team.size,
        rank=team.rank,
    )
    try:
        if not is_under_torchrun():
            torch.set_num_threads(max(1, min(threads, usable_cores() // team.size)))
        yield team
    finally:
        torch.set_num_threads(threads)
        distributed.destroy_process_group()


@contextmanager
def torchrun_team(device: str) -> Iterator[Team]:
    rank, size, local = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    with _joined(Team(rank, size, local), device, "env://") as joined:
        yield joined


@contextmanager
def leading_helpers(job: Path, device: str, size: int) -> Iterator[Team]:
    """This process leads. They meet through a file, so that no port is open to other machines."""
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in (each for each in _ON_LOOPBACK if each not in os.environ):
            os.environ[name] = _ON_LOOPBACK[name]
            stack.callback(os.environ.pop, name)
        helpers = {}
        for rank in range(1, size):
            line = [sys.executable, "-P", "-m", "textmill.tasks.train.run_job", job, meeting]
            errors = stack.enter_context((meeting / f"{rank}.log").open("w"))
            helper = subprocess.Popen(
                [*map(str, line), str(rank), str(size)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
            stack.callback((stack.enter_context(helper)).kill)
            helpers[meeting / f"{rank}.log"] = helper
        try:
            for helper in helpers.values():
                if not helper.stdout or _READY not in helper.stdout:
                    raise RuntimeError("a helper did not start")
            with _joined(Team(0, size), device, (meeting / "store").as_uri()) as team:
                yield team
        except RuntimeError as error:
            raise _first_failure(helpers) or error from error


def _first_failure(helpers: dict[Path, "subprocess.Popen[bytes]"]) -> TextmillError | None:
    for errors, helper in helpers.items():
        with suppress(subprocess.TimeoutExpired):
            if status := helper.wait(timeout=5):
                cause = errors.read_text(errors="replace").strip().rpartition("\n")[2]
                return TextmillError(
                    f"A training process ended with status {status}. {cause} "
                    "The next run carries on from the last checkpoint."
                )
    return None


@contextmanager
def helping(meeting: Path, device: str, rank: int, size: int) -> Iterator[Team]:
    def end_with_the_leader() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_the_leader, daemon=True).start()
    pick_device(device, rank)
    os.write(sys.stdout.fileno(), _READY)
    # No one reads it from here on.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with _joined(Team(rank, size, rank), device, (meeting / "store").as_uri()) as team:
        yield team
