"""Whether a pipeline is doing its job, and if not, why."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from textmill.errors import TextmillError
from textmill.spec.times import ticks
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.ingest.changes import Changes, find_changes
from textmill.tasks.planner import plan
from textmill.tasks.preflight import check_pipeline
from textmill.tasks.retraining import low_metrics
from textmill.tasks.runs import Run, latest_runs
from textmill.tasks.score.selected import select_rows
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.reading import open_views
from textmill.warehouse.workspace import Workspace

_TIME_TO_START = timedelta(hours=1)


@dataclass
class Health:
    problems: list[str] = field(default_factory=list)
    last_run: Run | None = None
    last_error: Run | None = None
    """Also one that a later run made good."""
    running: list[str] = field(default_factory=list)
    next_run: datetime | None = None
    """By `score.schedule`."""
    out_of_date: list[str] = field(default_factory=list)
    backlog_files: int = 0
    """New or changed, and not yet ingested."""
    backlog_rows: int | None = 0
    """Ingested, and not yet published by the live version."""
    drift: list[str] = field(default_factory=list)

    @property
    def healthy(self) -> bool:
        return not self.problems


def check_health(context: Context) -> Health:
    spec, manifest, now = context.spec, context.store.read(), datetime.now(UTC)
    with open_views(context.store) as views:
        latest = latest_runs(context.store, views)
    health = Health(drift=manifest.alarms)
    health.running = [run.stage for run in latest if run.state == "running"]
    health.last_run = latest[0] if latest else None
    health.last_error = next((run for run in latest if run.state in ("failed", "killed")), None)
    if spec.score and spec.score.schedule:
        health.next_run = next(ticks(spec.score.schedule, spec.timezone, now))
    health.problems += _of_model(context, manifest)
    try:
        health.out_of_date = [step.stage for step in plan(context, "run")]
        changes = {name: find_changes(context, name, manifest) for name in spec.sources}
        health.backlog_files = sum(len(each.new) + len(each.edited) for each in changes.values())
        health.problems += _stale_sources(context, changes, now)
        if not health.running:
            health.problems += _missed_tick(context, manifest, changes, now)
        health.backlog_rows = _backlog(context, manifest)
        if health.out_of_date and "ingest" not in health.out_of_date and context.store.exists:
            with suppress(PermissionError):
                check_pipeline(context, "run")
    except TextmillError as error:
        health.problems.append(f"The next run would fail: {error}")
        health.backlog_rows = None
    health.problems += _unmended(latest, health.out_of_date)
    return health


def _unmended(latest: list[Run], due: list[str]) -> Iterator[str]:
    """A fault stands while its stage has not run since, and still has to."""
    for place, run in enumerate(latest):
        since = {each.stage for each in latest[:place]}
        stands = run.stage in set(due) - since
        stands |= run.stage == "plan" and bool(due) and since <= {"ingest", "monitor"}
        if stands and run.state in ("failed", "killed"):
            yield f"The last {run.stage} did not end well: {run.message}"


def _of_model(context: Context, manifest: Manifest) -> Iterator[str]:
    spec = context.spec
    if (spec.train or spec.score) and not manifest.live:
        yield "No model is live."
    elif manifest.live and not context.has_folder(manifest.version(manifest.live).folder):
        yield f"The folder of the live version, {manifest.live}, is gone."
    elif spec.score and not manifest.published:
        yield "There are no predictions yet."
    verdict = manifest.version(manifest.judged).verdict if manifest.judged else None
    if verdict and verdict.state == "waiting" and (manifest.live or 0) < (manifest.judged or 0):
        yield f"Version {manifest.judged} waits for a person: {verdict.reason}."
    if manifest.alarms:
        yield f"New rows have drifted, in {', '.join(manifest.alarms)}."
    with suppress(TextmillError):
        if low := low_metrics(context, manifest):
            yield f"The {low}."


def _stale_sources(context: Context, changes: dict[str, Changes], now: datetime) -> Iterator[str]:
    for name, found in changes.items():
        if (limit := context.spec.sources[name].max_age) is None:
            continue
        # A file that is saved again with the same content is no new data.
        waiting = found.new or found.edited
        times = [now if waiting else found.stored.changed_at or now, found.last_modified or now]
        if (age := now - min(times)) > limit:
            hours = age.total_seconds() / 3600
            yield f"The source {name!r} is over its max_age: no new data for {hours:,.1f} hours."


def _missed_tick(
    context: Context, manifest: Manifest, changes: dict[str, Changes], now: datetime
) -> Iterator[str]:
    score = context.spec.score
    if not score or not score.schedule or not manifest.published:
        return
    tick = next(ticks(score.schedule, score.timezone, now - _TIME_TO_START, back=True))
    scored = [changes[name] for name in context.selections["score.from"].sources]
    files = [file for each in scored for file in (*each.new, *(file for file, _ in each.edited))]
    if any(file.signature and file.signature[-1] / 1e9 < tick.timestamp() for file in files):
        yield f"The run of {tick:%Y-%m-%d %H:%M} UTC did not take the files that waited for it."


def _backlog(context: Context, manifest: Manifest) -> int | None:
    published, score = manifest.published, context.spec.score
    if not score:
        return 0
    if not manifest.live or not context.can_read("score", manifest):
        return None
    current = published and (published.version == manifest.live or score.rescore == "new")
    if published and current and published.inputs == addresses.scoring_inputs(context, manifest):
        return 0
    with suppress(PermissionError), Workspace.open(context.store) as workspace:
        select_rows(context, workspace, manifest, manifest.version(manifest.live))
        rows = "_selected"
        if published and current:
            rows += f" anti join {workspace.scan(published.parts)} using (_entry_hash)"
        return int(workspace.value(f"select count(*) from {rows}"))
    return None
