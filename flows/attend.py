"""Sees to it that no failure goes unrecorded, and no alert unsent."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from textmill.errors import TextmillError
from textmill.flows.cluster import open_cluster
from textmill.flows.secrets import with_secrets
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.planner import Goal
from textmill.tasks.runs import record_failure
from textmill.tasks.trial import open_context
from textmill.warehouse.manifest import Alert


@contextmanager
def attended(file: PipelineFile, goal: Goal, limit: int | None = None) -> Iterator[Context]:
    context, failures, secrets = Context(file), [], ExitStack()
    try:
        secrets.enter_context(with_secrets(file))
        with open_context(file, goal, limit) as context:
            if file.spec.score and file.spec.score.cluster and not limit:
                context.open_cluster = partial(open_cluster, file)
            yield context
    except Exception as error:
        if not limit and context.store.exists:
            record_failure(context, "plan", datetime.now(UTC), error)
        cause = str(error) if isinstance(error, TextmillError | OSError) else repr(error)
        failures.append(
            Alert(kind="failure", message=f"{goal} failed: {cause}", at=datetime.now(UTC))
        )
        raise
    finally:
        with secrets:
            if file.spec.notify and not limit:
                _send(context, failures)


def _send(context: Context, failures: list[Alert]) -> None:
    """A failure is sent even if the warehouse is what failed."""
    store, waiting = context.store, list[Alert]()
    with suppress(TextmillError, OSError), store.lock("alerts"):
        if waiting := store.read().alerts:
            left = _deliver(context, waiting)
            with store.commit() as manifest:
                manifest.alerts = [
                    *left,
                    *(each for each in manifest.alerts if each not in waiting),
                ]
    if failures and (left := _deliver(context, failures)):
        with suppress(TextmillError, OSError), store.commit() as manifest:
            manifest.queue(*left)


def _deliver(context: Context, alerts: list[Alert]) -> list[Alert]:
    # Imported only now, since it loads Prefect.
    from textmill.flows.notify import deliver

    return deliver(context.file, alerts)
