"""What a Prefect server does on events: start our deployments, and give up on dead runs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.actions import RunDeployment
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

TAG = "textmill"
_MISSED_HEARTBEATS = 3


class Trigger(NamedTuple):
    event: str
    resource: str = "*"


def set_triggers(
    client: SyncPrefectClient, deployment: UUID, pipeline: str, triggers: Sequence[Trigger]
) -> None:
    """Leave those that stay untouched.

    Prefect deletes a deployment's own triggers and makes them again whenever it is applied, and
    an event in between is lost. So these are automations that the deployment does not own.
    """
    wanted = {f"{pipeline}: {each.event} from {each.resource}": each for each in triggers}
    related = client.read_resource_related_automations(f"prefect.deployment.{deployment}")
    present = {each.name: each.id for each in related if TAG in each.tags}
    action = {"type": "run-deployment", "deployment_id": deployment}
    for name in wanted.keys() - present.keys():
        event, resource = wanted[name]
        trigger = {"type": "event", "expect": [event], "match": {"prefect.resource.id": resource}}
        _create(client, name, trigger, action)
    for name in present.keys() - wanted.keys():
        client.delete_automation(present[name])


def remove_orphans(client: SyncPrefectClient) -> None:
    """Triggers outlive their deployment, whoever deleted it."""
    for automation in client.read_automations():
        action = automation.actions[0] if TAG in automation.tags and automation.actions else None
        if isinstance(action, RunDeployment) and action.deployment_id:
            try:
                client.read_deployment(action.deployment_id)
            except ObjectNotFound:
                client.delete_automation(automation.id)


def notice_dead_runs(client: SyncPrefectClient) -> None:
    """A run whose worker was killed would show as running for ever."""
    name = "textmill: a silent run has crashed"
    seconds = get_current_settings().flows.heartbeat_frequency
    if client.read_automations_by_name(name) or not seconds:
        return
    trigger = {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.id": f"prefect.tag.{TAG}"},
        "for_each": ["prefect.resource.id"],
        "after": ["prefect.flow-run.heartbeat"],
        "expect": ["prefect.flow-run.*"],
        "within": timedelta(seconds=_MISSED_HEARTBEATS * seconds),
    }
    action = {"type": "change-flow-run-state", "state": "CRASHED", "message": "Its worker is gone."}
    _create(client, name, trigger, action)


def _create(client: SyncPrefectClient, name: str, trigger: object, action: object) -> None:
    fields = {"name": name, "tags": [TAG], "trigger": trigger, "actions": [action]}
    client.create_automation(AutomationCore.model_validate(fields))
