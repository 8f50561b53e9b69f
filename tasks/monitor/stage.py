"""The monitor stage: count new labels, grade the live model on them, and pick rows to label."""

from collections.abc import Callable
from functools import cache

from textmill.models.objectives.objective import Objective
from textmill.models.scorer import Scorer
from textmill.tasks import addresses
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.labelled import count_unknown, labelled_rows, usable
from textmill.tasks.monitor.live_metrics import late_labels, measure_live
from textmill.tasks.monitor.review import stage_review
from textmill.tasks.planner import watched_version
from textmill.tasks.retraining import low_metrics
from textmill.tasks.score.columns import has_texts
from textmill.warehouse.manifest import Manifest, Monitored, Part
from textmill.warehouse.rewriting import without
from textmill.warehouse.workspace import Workspace

_NO_LABELS = "select null::uuid as text_hash, null::uuid as text_key, '' as label where false"


def run(context: Context) -> Outcome:
    # The lock keeps `forget` away.
    with context.store.lock("monitor"), Workspace.open(context.store) as workspace:
        return _monitor(context, workspace, context.store.read())


def _monitor(context: Context, workspace: Workspace, manifest: Manifest) -> Outcome:
    rows, version = _NO_LABELS, watched_version(context, manifest)
    if context.can_read("train", manifest):
        labelled = labelled_rows(context, workspace, manifest, context.selections_of("train"))
        rows = f"select text_hash, text_key, label {usable(labelled)}"
    workspace.connection.execute(f"create table _labelled as {rows}")
    monitored = Monitored(
        inputs=addresses.monitoring_inputs(context, manifest),
        weights=manifest.weights.fingerprint if manifest.weights else None,
        new_labels=count_unknown(workspace, manifest, "_labelled"),
        version=version.version if version else None,
    )
    notes, figures = [f"{monitored.new_labels:,} labels since the last training"], list[Part]()
    if version:
        objective = cache(lambda: Scorer(context.store.folder / version.folder).objective)
        if late := late_labels(workspace, version):
            figures, monitored.recent_metrics = measure_live(
                workspace, objective(), version.version, late
            )
            if figures:
                notes.append(f"{len(late):,} rows in `live_metrics`")
        monitored.review = _review(context, workspace, manifest, objective)
        notes += [f"{part.rows:,} rows in `review_queue`" for part in monitored.review]
    with workspace.commit() as latest:
        was_low = low_metrics(context, latest)
        latest.monitored = monitored
        if version:
            latest.version(version.version).reports["live_metrics"] = figures
        if not was_low and (low := low_metrics(context, latest)):
            raise_alert(context, latest, "quality", f"For version {latest.live}, {low}.")
    return Outcome("; ".join(notes))


def _review(
    context: Context, workspace: Workspace, manifest: Manifest, objective: Callable[[], Objective]
) -> list[Part]:
    published, before = manifest.published, manifest.monitored
    if manifest.alarms and context.spec.score and published and published.version == manifest.live:
        outputs = manifest.version(published.version).output_columns
        if has_texts(context, published.columns, outputs):
            return stage_review(context, workspace, manifest, objective())
    queue = before.review if before and before.version == manifest.live else []
    return without(workspace, queue, "text_key in (select text_key from _labelled)")
