"""Trains from a job folder. As a program, it is one of the helpers of such a training."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from textmill.models.team import Team
from textmill.models.threads import limit_library_threads
from textmill.tasks.train import processes
from textmill.tasks.train.devices import count_processes
from textmill.tasks.train.job_folder import TRAINED, read_job, write_result
from textmill.tasks.train.training import train


def run_job(folder: Path, devices: int | None = None) -> str | None:
    """The leader's summary. A job that was interrupted carries on."""
    limit_library_threads()
    job, described = read_job(folder)
    settings = job.settings.model_copy(update={"devices": devices or job.settings.devices})
    forming: AbstractContextManager[Team] = nullcontext(Team())
    if processes.is_under_torchrun():
        forming = processes.torchrun_team(settings.device)
    elif (size := count_processes(settings)) > 1:
        forming = processes.leading_helpers(folder, settings.device, size)
    with forming as team:
        trained = train(job, folder / TRAINED, team)
    if not team.leads:
        return None
    write_result(folder / TRAINED, described.fingerprint, trained)
    return trained.summary


def _help(folder: Path, meeting: Path, rank: int, size: int) -> None:
    limit_library_threads()
    job, described = read_job(folder)
    with processes.helping(meeting, job.settings.device, rank, size) as team:
        train(job, meeting, team, described.trial)


if __name__ == "__main__":
    _help(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
