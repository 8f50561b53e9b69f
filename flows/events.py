"""The events by which scoring and training wake each other up."""

from contextlib import suppress

from prefect.events import emit_event

from textmill.errors import TextmillError
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.planner import training_is_due

VERSION_LIVE = "textmill.version.live"
RETRAINING_DUE = "textmill.retraining.due"
RETRAINING_REQUESTED = "textmill.retraining.requested"
"""For other systems to emit."""


def resource_id(name: str) -> str:
    return f"textmill.pipeline.{name}"


def _emit(context: Context, event: str, **payload: object) -> None:
    name = context.spec.name
    resource = {"prefect.resource.id": resource_id(name), "prefect.resource.name": name}
    emit_event(event, resource, payload=payload)


def wake_training(context: Context) -> None:
    # A fault in the training section is for a training run to report.
    with suppress(TextmillError):
        if reason := training_is_due(context):
            log.info("training is due: %s", reason)
            _emit(context, RETRAINING_DUE, reason=reason)


def wake_scoring(context: Context, was_live: int | None) -> None:
    """Only on a change, or two runs that keep failing would wake each other for ever."""
    if (live := context.store.read().live) != was_live:
        _emit(context, VERSION_LIVE, version=live)
