"""The monitor stage: count new labels, grade the live model on them, and pick rows to label."""

from functools import cache

from textmill.models.objectives.objective import Objective
from textmill.models.scorer import Scorer
from textmill.tasks import addresses
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.labelled import count_unknown, labelled_rows, usable
from textmill.tasks.monitor.live_metrics import late_labels, measure_live
from textmill.tasks.monitor.review import stage_review
from textmill.tasks.retraining import low_metrics
from textmill.warehouse.manifest import Manifest, Monitored
from textmill.warehouse.workspace import Workspace

_NO_LABELS = "select null::uuid as text_hash, null::uuid as text_key, '' as label where false"


def run(context: Context) -> Outcome:
    # The lock keeps `forget` away.
    with context.store.lock("monitor"), Workspace.open(context.store) as workspace:
        return _monitor(context, workspace, context.store.read())


def _monitor(context: Context, workspace: Workspace, manifest: Manifest) -> Outcome:
    assert manifest.live
    version, before = manifest.version(manifest.live), manifest.monitored
    label_inputs, rows = addresses.label_inputs(context, manifest), _NO_LABELS
    if label_inputs:
        labelled = labelled_rows(context, workspace, manifest, context.selections_of("train"))
        rows = f"select text_hash, text_key, label {usable(labelled)}"
    workspace.connection.execute(f"create table _labelled as {rows}")

    @cache
    def objective() -> Objective:
        return Scorer(context.store.folder / version.folder).objective

    late = late_labels(workspace, version)
    figures, recent = (
        measure_live(workspace, objective(), version.version, late) if late else ([], {})
    )
    has_queue = before and before.version == version.version and before.review
    shown = manifest.published and manifest.published.version == version.version
    wants_queue = shown and context.spec.score and (manifest.alarms or has_queue)
    monitored = Monitored(
        inputs=addresses.monitoring_inputs(context, manifest),
        weights=manifest.weights.fingerprint if manifest.weights else None,
        new_labels=count_unknown(workspace, manifest, "_labelled"),
        version=version.version,
        recent_metrics=recent,
        review=stage_review(context, workspace, manifest, objective()) if wants_queue else [],
    )
    with workspace.commit() as latest:
        was_low, latest.monitored = low_metrics(context, latest), monitored
        latest.version(version.version).reports["live_metrics"] = figures
        if not was_low and (low := low_metrics(context, latest)):
            raise_alert(context, latest, "quality", f"For version {version.version}, {low}.")
    notes = [f"{monitored.new_labels:,} labels since the last training"]
    notes += [f"{len(late):,} rows in `live_metrics`"] if late and figures else []
    notes += [f"{part.rows:,} rows in `review_queue`" for part in monitored.review]
    return Outcome("; ".join(notes), rows_in=len(late or ()))
