"""The deliver stage: send each place of `score.write_to` what it lacks."""

import uuid

from textmill.errors import TextmillError, UserError
from textmill.tasks.context import Context, Outcome
from textmill.tasks.deliver import duckdb_file, parquet, postgres
from textmill.tasks.deliver.shipment import Shipment
from textmill.tasks.deliver.table import deliver_table
from textmill.tasks.deliver.targets import Target, is_behind, target_of
from textmill.warehouse.manifest import Delivery
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    """A place that is down does not hold up the others."""
    assert context.spec.score
    store, summaries, errors = context.store, list[str](), list[TextmillError]()
    with store.lock("deliver"), Workspace.open(store) as workspace:
        if not store.read().identity:
            with store.commit() as manifest:
                manifest.identity = uuid.uuid4().hex
        manifest, sent, named = store.read(), 0, set()
        shipment = Shipment(context, workspace, manifest)
        for options in context.spec.score.write_to:
            try:
                named.add(name := str(target := target_of(context, options)))
                if not is_behind(context, manifest, options):
                    continue
                written, deleted = _deliver(target, shipment, manifest.deliveries.get(name))
            except (TextmillError, OSError) as error:
                known = isinstance(error, TextmillError)
                errors.append(error if known else TextmillError(f"Cannot write {name}: {error}"))  # type: ignore[arg-type]
                continue
            with store.commit() as latest:
                latest.deliveries[name] = shipment.as_delivered()
            sent += written
            summaries.append(
                f"{name}: {written:,} rows written" + f", {deleted:,} deleted" * bool(deleted)
            )
        if errors:
            kind = next(
                (type(each) for each in errors if not isinstance(each, UserError)), UserError
            )
            raise kind(
                f"The predictions are published, but not delivered. {' '.join(map(str, errors))}"
            )
        if set(manifest.deliveries) - named:
            with store.commit() as latest:
                latest.deliveries = {k: v for k, v in latest.deliveries.items() if k in named}
    rows = sum(part.rows for part in shipment.parts)
    return Outcome("; ".join(summaries) or "nothing to send", rows_in=rows, rows_computed=sent)


def _deliver(target: Target, shipment: Shipment, earlier: Delivery | None) -> tuple[int, int]:
    if target.kind == "parquet file":
        return parquet.deliver_file(target, shipment)
    if target.kind == "parquet folder":
        return parquet.deliver_folder(target, shipment)
    database = postgres if target.kind == "postgresql" else duckdb_file
    with database.open_table(shipment.workspace, target) as table:
        return deliver_table(table, target, shipment, earlier)
