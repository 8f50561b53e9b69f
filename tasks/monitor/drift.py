"""Compares a run's new rows with what the model version was accepted on."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textmill.models.scorer import Scorer
from textmill.spec.operations import USUAL_DRIFT
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context
from textmill.tasks.monitor.distance import Shift
from textmill.tasks.monitor.signals import SAMPLE_ROWS, joined, signals_of, with_text
from textmill.warehouse.compaction import append_rows
from textmill.warehouse.manifest import Drift, Manifest, Part
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

LEAST_ROWS = 100
"""Fewer raise no alarm. They are kept, and judged together with those of later runs."""


@dataclass(frozen=True)
class Measured:
    state: Drift
    rows: str | None
    """SQL for those of the view `drift`."""
    reference: list[Part]
    """For a version that had none."""

    def store(self, context: Context, workspace: Workspace, manifest: Manifest) -> None:
        """Within a commit."""
        before, manifest.drift = manifest.drift, self.state
        manifest.version(self.state.version).references += self.reference
        if self.rows:
            append_rows(workspace, manifest.drift_log, self.rows)
        known = before.alarms if before and before.version == self.state.version else []
        if self.state.alarms and not known:
            message = (
                f"New rows have drifted from what version {self.state.version} knows, in "
                f"{', '.join(self.state.alarms)}. See the views `drift` and `review_queue`."
            )
            raise_alert(context, manifest, "drift", message)


def measure_drift(
    context: Context,
    workspace: Workspace,
    manifest: Manifest,
    scorer: Callable[[], Scorer],
    number: int,
) -> Measured | None:
    """From the views `_new_texts`, and `_outputs` for the version."""
    version, before = manifest.version(number), manifest.drift
    state = before.model_copy() if before and before.version == number else Drift(version=number)
    sample = workspace.table(query("monitor/new_sample", limit=SAMPLE_ROWS))
    if not len(sample):
        return None
    pooled = joined(
        [*_read(workspace, state.pool), signals_of(scorer(), sample, with_text(sample))]
    )
    part, enough = workspace.write_table(pooled), len(pooled) >= LEAST_ROWS
    state.pool = [] if enough else [part]
    if not version.references:
        return Measured(state, None, [part] if len(with_text(pooled)) >= LEAST_ROWS else [])
    references, rules = _read(workspace, version.references), context.spec.retrain
    limit, now = (rules and rules.drift) or USUAL_DRIFT, datetime.now(UTC)
    rows, alarms = [], []
    for signal in (name for name in pooled.column_names if name != "_text_hash"):
        values = pooled[signal].drop_null()
        known = (each[signal].drop_null() for each in references)
        shifts = [(Shift.of(signal, each, values), each) for each in known]
        shift, nearest = min(shifts, key=lambda each: each[0].distance)
        alarm = len(values) >= LEAST_ROWS and shift.distance >= limit and shift.is_significant
        if alarm:
            alarms.append(signal)
        rows.append(
            query(
                "monitor/drift_row",
                measured_at=literal(now),
                version=number,
                signal=literal(signal),
                rows=len(values),
                reference=literal(_mean(nearest)),
                current=literal(_mean(values)),
                distance=shift.distance,
                alarm=alarm,
            )
        )
    if enough:
        new_rows = workspace.value("select count(*) from _new_texts")
        state.judged, state.judged_rows, state.alarms = [part], max(new_rows, part.rows), alarms
    return Measured(state, " union all ".join(rows), [])


def _read(workspace: Workspace, parts: list[Part]) -> list[pa.Table]:
    return [pq.ParquetFile(workspace.path(part)).read() for part in parts]


def _mean(values: pa.ChunkedArray) -> float | None:
    return None if pa.types.is_string(values.type) else float(pc.mean(values).as_py())
