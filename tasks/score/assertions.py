"""`score.checks`: SQL that has to hold before a table is published."""

from contextlib import suppress

import duckdb

from textmill.errors import TextmillError, UserError
from textmill.tasks.context import Context
from textmill.warehouse.database import Connection
from textmill.warehouse.manifest import Manifest, Predictions
from textmill.warehouse.queries import identifier
from textmill.warehouse.views import predictions_view, source_view
from textmill.warehouse.workspace import Workspace


def require_checks(
    context: Context, workspace: Workspace, manifest: Manifest, table: Predictions
) -> None:
    assert context.spec.score
    if context.limit or not (checks := context.spec.score.checks):
        return
    for name, source in manifest.sources.items():
        workspace.define(identifier(name), source_view(source, workspace.scan))
    before = manifest.published
    new = workspace.scan(table.parts)
    if before:
        old = workspace.scan(before.parts)
        new = f"(from {new} anti join {old} old using (_entry_hash, model_version))"
    views = {
        "predictions": predictions_view([table], workspace.scan),
        "new_predictions": predictions_view([table], lambda _: new),
        "previous_predictions": predictions_view([before], workspace.scan)
        if before
        else "from predictions limit 0",
    }
    for name, definition in views.items():
        workspace.define(name, definition)
    failed = []
    for name, sql in checks.items():
        try:
            if not _holds(workspace.connection, sql.strip().rstrip(";")):
                failed.append(name)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise UserError(f"The check `{name}` cannot run: {error}") from None
    if failed:
        listed = "; ".join(f"`{each}`" for each in failed)
        raise TextmillError(f"Nothing was published, since score.checks failed: {listed}.")


def _holds(connection: Connection, sql: str) -> bool:
    """As in SQL's own CHECK, only false fails, and not null."""
    try:
        rows = connection.sql(f"from ({sql}\n)")
    except duckdb.ParserException:
        rows = connection.sql(f"select ({sql}\n)::boolean from predictions")
        if not rows.limit(1).fetchall():
            # A condition that names no column holds or fails even for an empty table.
            with suppress(duckdb.BinderException):
                rows = connection.sql(f"select ({sql}\n)::boolean")
    if list(map(str, rows.types)) == ["BOOLEAN"]:
        rows = rows.filter("not #1")
    return not rows.limit(1).fetchall()
