"""What a command says when it ends."""

import math
import shlex
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from pydantic_core import to_json

from textmill.cli.lines import print_lines
from textmill.tasks.executor import StageRun
from textmill.tasks.health import Health
from textmill.tasks.planner import Step
from textmill.tasks.standing import Standing
from textmill.tasks.status import Status

_Lines = Iterator[tuple[str, str]]
_QUERIES = {
    "classify": "select prediction, count(*) from predictions group by 1 order by 2 desc",
    "multilabel": "select label, count(*) from predictions, unnest(prediction) t(label) group by 1",
    "tag": "select unnest(entities, recursive := true) from predictions limit 10",
    "embed": "select * replace (embedding[:3] as embedding) from predictions limit 10",
}
_UP_TO_DATE = "Nothing to do: everything is up to date."


def print_plan(steps: list[Step]) -> None:
    print_lines((step.stage, f"{step.reason} ({_cost([step])})") for step in steps)
    print(f"Roughly {_cost(steps)} in all, on this machine's CPU." if steps else _UP_TO_DATE)


def _cost(steps: list[Step]) -> str:
    seconds = sum(step.seconds or 0 for step in steps)
    megabytes = sum(step.disk_bytes or 0 for step in steps) / 1e6
    unit, length = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{math.ceil(seconds / length)} {unit}, {math.ceil(megabytes):,} MB of disk"


def print_summary(file: Path, stages: list[StageRun], status: Status, trial: bool) -> None:
    print_lines((run.stage, f"{run.outcome.summary} ({run.seconds:.1f} s)") for run in stages)
    print("" if stages else _UP_TO_DATE)
    print_lines(_results(status))
    command = f'textmill sql {shlex.quote(str(file))} "{_first_query(status)}"'
    print_lines([("try", f"{command} --trial" if trial else command)])


def _first_query(status: Status) -> str:
    if status.matches is not None:
        return "from matches limit 10"
    if status.predictions is not None:
        return _QUERIES.get(status.task or "", "from predictions limit 10")
    if status.metrics:
        return "from metrics"
    source = next(iter(status.sources), "")
    return f"from {source} limit 5" if source.isidentifier() else "show tables"


def print_status(name: str, status: Status, health: Health, format: str) -> None:
    if format == "json":
        fields = {"pipeline": name, "healthy": health.healthy, **vars(health), **vars(status)}
        print(to_json(fields, indent=2, inf_nan_mode="null").decode())
        return
    sources = ", ".join(f"{name} ({rows:,} rows)" for name, rows in status.sources.items())
    print_lines([("pipeline", name), ("health", "healthy" if health.healthy else "NOT HEALTHY")])
    print_lines(("problem", each) for each in health.problems)
    print_lines([("sources", sources or "none ingested"), *_results(status), *_activity(health)])


def _activity(health: Health) -> _Lines:
    def local(time: datetime) -> str:
        return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"

    if run := health.last_run:
        yield "last run", f"{run.stage} at {local(run.started_at)}: {run.state}"
    if health.next_run:
        yield "next run", local(health.next_run)
    rows = "an unknown number of" if health.backlog_rows is None else f"{health.backlog_rows:,}"
    yield "backlog", f"{health.backlog_files:,} files to ingest, {rows} rows to publish"
    yield "drift", ", ".join(health.drift) or "none"
    if run := health.last_error:
        yield "last error", f"{run.stage} at {local(run.started_at)}: {run.message}"
    yield "out of date", ", ".join(health.out_of_date) or "nothing"


def _results(status: Status) -> _Lines:
    if status.rejects:
        yield "rejects", f"{status.rejects:,} records could not be used; see the view `rejects`"
    if status.live_version:
        yield "model", f"version {status.live_version} on {status.engine}, in {status.model_folder}"
    for split, metrics in status.metrics.items():
        figures = (f"{name} {value:.4f}" for name, value in metrics.items() if name != "rows")
        yield split, f"{', '.join(figures)} ({metrics['rows']:,.0f} rows)"
    if status.standing:
        yield from _standing(status.standing)
    if status.predictions is not None:
        yield "predictions", f"{status.predictions:,} rows{_unsure(status.unsure_below)}"
    if status.matches is not None:
        yield "matches", f"{status.matches:,} pairs"
    if status.report:
        yield "report", str(status.report)
    yield "warehouse", str(status.catalog)


def _standing(main: Standing) -> _Lines:
    ends = f"{main.low:.4f} to {main.high:.4f}"
    yield "interval", f"{main.split} {main.metric} is {ends}, with 95% confidence"
    if listed := ", ".join(f"{name} {value:.4f}" for name, value in main.baselines.items()):
        verdict = f"DOES NOT BEAT {' or '.join(main.unbeaten)}" if main.unbeaten else "beats both"
        yield "baselines", f"{listed}: the model {verdict}"


def _unsure(below: float | None) -> str:
    if not below:
        return ""
    return f", `unsure` below a confidence of {below:.4f}" if below <= 1 else ", all `unsure`"
