"""Registers a pipeline's flows, schedules and triggers on a Prefect server."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from textmill.errors import UserError
from textmill.flows import events, pipelines
from textmill.flows.automations import TAG, Trigger, notice_dead_runs, remove_orphans, set_triggers
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.telemetry import TELEMETRY_OFF


@dataclass(frozen=True)
class Workers:
    train_pool: str
    score_pool: str
    job_variables: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Deployed:
    name: str
    """As `prefect deployment run` takes it."""
    pool: str
    schedule: str | None

    def __str__(self) -> str:
        when = f"at {self.schedule} and on events" if self.schedule else "on events"
        return f"{self.name} runs on the pool {self.pool}, {when}"


def deploy(files: Sequence[PipelineFile], workers: Workers, only: bool = False) -> list[Deployed]:
    """With `only`, the deployments of other pipelines are removed."""
    with get_client(sync_client=True) as client:
        tagged = DeploymentFilter.model_validate({"tags": {"all_": [TAG]}})
        before = list(_all_deployments(client, tagged))
        _refuse_clashes(files, [] if only else before)
        for pool in {workers.train_pool, workers.score_pool}:
            # Prefect's own command would have the server fetch this template from GitHub.
            template = ProcessWorker.get_default_base_job_template()
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(
                    WorkPoolCreate(name=pool, type="process", base_job_template=template)
                )
        notice_dead_runs(client)
        applied = dict(each for file in files for each in _apply(client, file, workers))
        names, paths = {file.spec.name for file in files}, {str(file.path) for file in files}
        for old in before:
            if old.id not in applied and (
                only or old.name in names or old.parameters.get("path") in paths
            ):
                client.delete_resource_owned_automations(f"prefect.deployment.{old.id}")
                client.delete_deployment(old.id)
        remove_orphans(client)
    return list(applied.values())


def _all_deployments(
    client: SyncPrefectClient, which: DeploymentFilter
) -> Iterator[DeploymentResponse]:
    offset = 0
    while page := client.read_deployments(deployment_filter=which, offset=offset):
        yield from page
        offset += len(page)


def _refuse_clashes(files: Sequence[PipelineFile], deployed: list[DeploymentResponse]) -> None:
    paths = {each.name: Path(each.parameters.get("path", "")) for each in deployed}
    for file in files:
        other = paths.get(file.spec.name, file.path)
        if other.is_file() and not other.samefile(file.path):
            raise UserError(
                f"{other} and {file.path} are both named {file.spec.name!r}, and a server tells "
                "pipelines apart by name. Rename one, or delete its deployments."
            )
        paths[file.spec.name] = file.path


def _apply(
    client: SyncPrefectClient, file: PipelineFile, workers: Workers
) -> Iterator[tuple[UUID, Deployed]]:
    spec, rules = file.spec, file.spec.retrain
    on = partial(Trigger, resource=events.resource_id(spec.name))
    wanted = []
    if spec.score:
        wanted.append(
            (pipelines.score, workers.score_pool, spec.score.schedule, [on(events.VERSION_LIVE)])
        )
    if spec.train:
        requests = [on(events.RETRAINING_REQUESTED)]
        if rules and rules.event:
            requests.append(Trigger(rules.event))
        schedule = rules.schedule if rules else None
        wanted.append((pipelines.train, workers.train_pool, schedule, [on(events.RETRAINING_DUE)]))
        wanted.append((pipelines.retrain, workers.train_pool, None, requests))
    if not wanted:
        raise UserError(f"{file.path.name} has neither `train` nor `score`, so nothing to deploy.")
    if not any(cron for _, _, cron, _ in wanted):
        log.warning("%s has no schedule, so new files wait for an event or a command.", spec.name)
    shared = (
        {"TEXTMILL_WAREHOUSE": str(file.warehouse)} if os.environ.get("TEXTMILL_WAREHOUSE") else {}
    )
    for flow, pool, cron, triggers in wanted:
        # There is no concurrency limit. A dead run would keep its slot, and our locks need none.
        deployment: Any = flow.to_deployment(
            spec.name,
            schedules=[Cron(cron, timezone=spec.timezone or "UTC", slug=TAG)] if cron else [],
            parameters={"path": str(file.path)},
            tags=[TAG],
            work_pool_name=pool,
            job_variables={"env": TELEMETRY_OFF | shared, **workers.job_variables},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        identifier = deployment.apply()
        set_triggers(client, identifier, spec.name, triggers)
        for stale in client.read_deployment_schedules(identifier):
            if not cron or stale.slug != TAG:
                client.delete_deployment_schedule(identifier, stale.id)
        when = cron and f"`{cron}` ({spec.timezone or 'UTC'})"
        yield identifier, Deployed(f"{flow.name}/{spec.name}", pool, when)
