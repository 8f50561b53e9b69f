"""`score.min_precision`: the confidence below which a version's predictions are `unsure`."""

from collections.abc import Iterable

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.warehouse.database import Connection
from textmill.warehouse.manifest import Version
from textmill.warehouse.queries import query

NEVER_SURE = 2.0


def unsure_below(
    context: Context, connection: Connection, versions: Iterable[Version]
) -> dict[int, float]:
    """By version. Empty without that setting."""
    if not context.spec.score or not (least := context.spec.score.min_precision):
        return {}
    found = {}
    for version in versions:
        parts = version.reports.get("held_out", [])
        held_out = context.store.scan(parts)
        if (
            not parts
            or not connection.sql(f"from {held_out} where split = 'validation' limit 1").fetchall()
        ):
            raise UserError(
                f"score.min_precision needs validation predictions, and none are stored for "
                f"version {version.version}. Retrain with such rows, and score with `rescore: all`."
            )
        ((lowest,),) = connection.sql(
            query("score/unsure_below", held_out=held_out, least=least)
        ).fetchall()
        if lowest is None:
            context.warn_once(
                f"No confidence gives version {version.version} a precision of {least:g} on its "
                "validation rows, so all its predictions are `unsure`."
            )
        found[version.version] = NEVER_SURE if lowest is None else lowest
    return found


def status_sql(limits: dict[int, float]) -> str:
    """From the columns of a prediction."""
    cases = "".join(
        f"when model_version = {version} and confidence < {limit!r}::float then 'unsure' "
        for version, limit in limits.items()
    )
    return f"case when status = 'empty' then status {cases}else 'ok' end"
