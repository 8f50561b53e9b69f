"""The deliver stage: send each place of `score.write_to` what it lacks."""

import re
import uuid
from contextlib import suppress

from fsspec.utils import glob_translate

from textmill.credentials import is_url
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
                target = target_of(context, options)
                name = str(target)
                named.add(name)
                if not is_behind(context, manifest, options):
                    continue
                _refuse_a_loop(context, target)
                written, deleted = _deliver(target, shipment, manifest.deliveries.get(name))
            except TextmillError as error:
                errors.append(error)
                continue
            except OSError as error:
                errors.append(TextmillError(f"Cannot write {name}: {error}"))
                continue
            with store.commit() as latest:
                latest.deliveries[name] = shipment.as_delivered()
            sent += written
            summary = f"{name}: {written:,} rows written"
            summaries.append(f"{summary}, {deleted:,} deleted" if deleted else summary)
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


def _refuse_a_loop(context: Context, target: Target) -> None:
    """Predictions that a source reads would be scored again, night after night."""
    if target.table:
        return
    file = f"{target.address}/part-0.parquet" if target.kind == "parquet folder" else target.address

    def reads_it(written: str) -> bool:
        with suppress(UserError):
            path = context.file.expand(written).rstrip("/")
            path = path if is_url(path) else str((context.file.folder / path).resolve())
            return f"{file}/".startswith(f"{path}/") or bool(re.match(glob_translate(path), file))
        return False

    for name, source in context.spec.sources.items():
        if reads_it(source.path):
            raise UserError(f"The source {name!r} would read what is delivered to {target}.")


def _deliver(target: Target, shipment: Shipment, earlier: Delivery | None) -> tuple[int, int]:
    if target.kind == "parquet file":
        return parquet.deliver_file(target, shipment)
    if target.kind == "parquet folder":
        return parquet.deliver_folder(target, shipment)
    database = postgres if target.kind == "postgresql" else duckdb_file
    with database.open_table(shipment.workspace, target) as table:
        return deliver_table(table, target, shipment, earlier)
