"""Trains from a job folder: alone, in a team on this machine, or under torchrun."""

import shutil
from pathlib import Path

from textmill.files import replacing
from textmill.models.team import Team
from textmill.spec.schema import Spec
from textmill.tasks.train.devices import count_processes
from textmill.tasks.train.job_folder import TRAINED, describe_job, read_result
from textmill.tasks.train.member import take_part, torchrun_team
from textmill.tasks.train.processes import run_team


def run_job(folder: Path, devices: int | None = None) -> str | None:
    """The leader's summary. A job that was interrupted carries on."""
    described, output, team = describe_job(folder), folder / TRAINED, torchrun_team()
    settings = Spec.model_validate(described.spec).train
    assert settings
    if not team or team.leads:
        _clear_anothers(output, described.fingerprint)
    wanted = settings.model_copy(update={"devices": devices or settings.devices})
    if not team and (size := count_processes(wanted)) > 1:
        run_team(folder, output, size)
    else:
        take_part(folder, output, team or Team())
    return read_result(output).trained.summary if not team or team.leads else None


def _clear_anothers(output: Path, fingerprint: str) -> None:
    """A job that was copied over an earlier one must not resume that one's checkpoint."""
    if not (owner := output / "job.txt").exists() or owner.read_text() != fingerprint:
        shutil.rmtree(output, ignore_errors=True)
        with replacing(owner) as draft:
            draft.write_text(fingerprint)
