"""The section on the other versions, and on the nights since."""

from collections.abc import Iterator

from textmill.spec.operations import USUAL_DRIFT
from textmill.tasks.report.blocks import Chart, Table, axes, by_series, guide, lines
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal, query


def over_time(subject: Subject) -> Iterator[Chart | Table]:
    yield from _versions(subject)
    yield from _drift(subject)


def _versions(subject: Subject) -> Iterator[Chart | Table]:
    metric = subject.main_metric
    sql = query("report/versions", metric=literal(metric), split=literal(subject.split))
    versions = subject.rows(sql)
    header = ["version", "state", "made", "base model", "engine"]
    header += [metric or "metric", "from", "to", "why"]
    note = "Each has its own held-out rows. `textmill evaluate` compares versions on the same ones."
    yield Table("Versions", header, versions, note if metric else "", wide=True)
    measured = [
        (f"version {number}", value, value - low, high - value)
        for number, *_, value, low, high, _ in reversed(versions)
        if low is not None
    ]
    if len(measured) > 1:
        *_, below, above = zip(*measured, strict=True)
        traces = lines({metric: measured}, "markers", error_y={"array": above, "arrayminus": below})
        yield Chart("Versions side by side", traces, axes("", f"{metric}, with its 95% interval"))


def _drift(subject: Subject) -> Iterator[Chart]:
    if drift := subject.rows(query("report/drift")):
        rules = subject.context.spec.retrain
        limit = (rules and rules.drift) or USUAL_DRIFT
        traces = [*lines(by_series(drift)), guide([drift[0][1], drift[-1][1]], [limit, limit])]
        note = "How far each run's new rows are from those at export. The line marks drift."
        yield Chart("Drift by night", traces, axes("", "distance", type="date"), note)
