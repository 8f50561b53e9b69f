"""Sends alerts through Prefect's notification blocks."""

from typing import Any

from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from textmill.errors import TextmillError, UserError
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.warehouse.manifest import Alert


def deliver(file: PipelineFile, alerts: list[Alert]) -> list[Alert]:
    """Return those that could not be sent."""
    for place, alert in enumerate(alerts):
        subject = f"textmill {file.spec.name}: {alert.kind}"
        try:
            for block in _blocks(file, alert, subject):
                block.notify(alert.message, subject, _sync=True)
        except Exception as error:  # Each kind of block has errors of its own.
            log.warning("An alert was not sent (%s). The next run tries again.", _cause(error))
            return alerts[place:]
    return []


def _blocks(file: PipelineFile, alert: Alert, subject: str) -> list[Any]:
    notify, blocks = file.spec.notify, list[Any]()
    assert notify
    if notify.webhook:
        fields = {"pipeline": file.spec.name, "kind": alert.kind, "at": alert.at.isoformat()}
        # Chat services show `text`, and would take `<...>` in it for a link or a mention.
        text = f"{subject}\n{alert.message}".replace("<", "‹").replace(">", "›")
        payload = {**fields, "message": alert.message, "text": text}
        blocks.append(
            CustomWebhookNotificationBlock(
                name="textmill",
                url="{{url}}",
                # As values, since `{{...}}` in a template would be filled in.
                json_data={name: f"{{{{{name}}}}}" for name in payload},
                secrets={**payload, "url": file.expand(notify.webhook)},
            )
        )
    if notify.block:
        try:
            blocks.append(Block.load(notify.block, _sync=True))  # type: ignore[call-arg]
        except ValueError:
            raise UserError(f"the Prefect server has no block {notify.block}") from None
    return blocks


def _cause(error: Exception) -> str:
    """Never with the URL, which is often the secret."""
    if isinstance(error, TextmillError):
        return str(error)
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP status {status}" if status else type(error).__name__
