"""Erases chosen records for good, with all that was made from them."""

import shutil
from contextlib import ExitStack, suppress

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import labelled_rows, usable
from textmill.tasks.selection import Condition
from textmill.tasks.upkeep.published import PublishedRows
from textmill.tasks.upkeep.records import Forgotten
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.rewriting import blanked, without
from textmill.warehouse.workspace import Workspace

# The long ones first, so that a wait for them does not hold up the night.
_LOCKS = ("trial", "train", "rescore", "promote", "ingest", "score", "deliver", "monitor")
_UNDER_LOCKS = (
    *("sources", "splits", "training_set", "exported_training_set"),
    *("weights", "versions", "published", "history"),
)
_FOLDERS_WITH_TEXT = ("cache/features", "cache/vectors", "cache/downloads", "trial")


def forget(context: Context, where: str, only: str | None, dry_run: bool) -> dict[str, int]:
    """The number of rows that each table loses."""
    store = context.store
    with ExitStack() as stack:
        for name in _LOCKS:
            stack.enter_context(store.lock(name))
        workspace = stack.enter_context(Workspace.open(store))
        condition = Condition.parse("--where", where, workspace.connection)
        before, after = store.read(), store.read()
        forgotten = Forgotten(context, workspace, after, condition, only)
        _erase_examples(context, workspace, before, after)
        counts = PublishedRows(context, workspace, before, after, forgotten).erase(condition)
        if not dry_run:
            for folder in _FOLDERS_WITH_TEXT:
                shutil.rmtree(store.folder / folder, ignore_errors=True)
            store.report.unlink(missing_ok=True)
            # With no grace, superseded parts go at once. They have the rows too.
            with store.commit(workspace.scratch, grace=0) as latest:
                for name in _UNDER_LOCKS:
                    setattr(latest, name, getattr(after, name))
                # Their parts have the rows too. The next delivery compares whole tables instead.
                latest.deliveries = {}
                # An error may quote a value.
                latest.runs = blanked(workspace, latest.runs, "message", "state = 'failed'")
                latest.alerts = [each for each in latest.alerts if each.kind != "failure"]
    return forgotten.sources | counts


def _erase_examples(
    context: Context, workspace: Workspace, before: Manifest, after: Manifest
) -> None:
    """Keep only those that the sources still give, and none if the queries cannot tell."""
    gone, erased = "true", "true"
    with suppress(UserError):
        if context.can_read("train", after):
            for name, manifest in (("_had", before), ("_kept", after)):
                rows = usable(
                    labelled_rows(context, workspace, manifest, context.selections_of("train"))
                )
                workspace.connection.execute(
                    f"create table {name} as select text_hash, text_key {rows}"
                )
            gone = "text_hash not in (select text_hash from _kept)"
            erased = "text_hash in (select text_hash from _had except select text_hash from _kept)"
            keys = "text_key in (select text_key from _had except select text_key from _kept)"
            after.splits = without(workspace, after.splits, keys)
            for version in after.versions:
                version.known = without(workspace, version.known, keys)
    for each in after.training_sets:
        each.examples = without(workspace, each.examples, gone)
    if after.weights:
        after.weights.doubts = without(workspace, after.weights.doubts, gone)
    for reports in (each.reports for each in after.versions if "held_out" in each.reports):
        reports["held_out"] = without(workspace, reports["held_out"], erased)
