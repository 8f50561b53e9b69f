"""What a person should hear of. An alert is stored with its cause, and waits until it is sent."""

from datetime import UTC, datetime

from textmill.progress import log
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Alert, AlertKind, Manifest


def raise_alert(context: Context, manifest: Manifest, kind: AlertKind, message: str) -> None:
    """Within a commit."""
    log.warning("%s", message)
    if context.spec.notify and not context.limit:
        manifest.queue(Alert(kind=kind, message=message, at=datetime.now(UTC)))
