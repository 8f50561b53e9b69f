"""The section on how good a version is."""

from collections.abc import Iterator

from textmill.tasks.report.blocks import Chart, Table, axes, bars, by_series, guide, lines
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal

_MOST_CURVES_NAMED, _MOST_POINTS = 8, 3000


def quality(subject: Subject) -> Iterator[Chart | Table]:
    if subject.split:
        yield _metrics(subject)
        yield from _baselines(subject)
        yield from _roc(subject)
        yield from _calibration(subject)
        yield from _scatter(subject)


def _metrics(subject: Subject) -> Table:
    figures = {
        (metric, split): int(value) if metric == "rows" else value
        for metric, split, value in subject.own("metrics", "metric, split, value")
    }
    metrics, splits = (dict.fromkeys(each) for each in zip(*figures, strict=True))
    rows = [[metric, *(figures.get((metric, split)) for split in splits)] for metric in metrics]
    return Table("Metrics", ["metric", *splits], rows, "Measured with the graph that ships.")


def _baselines(subject: Subject) -> Iterator[Chart]:
    main = f"and split = {literal(subject.split)} and metric = {literal(subject.main_metric)}"
    if baselines := subject.own("baselines", "baseline, value", f"{main} order by 2 desc"):
        own = subject.own("metrics", "'this model', value", main)
        unit = f"{subject.main_metric} on the {subject.split} rows"
        yield bars("Against two baselines", [*own, *baselines], unit)


def _roc(subject: Subject) -> Iterator[Chart]:
    if not (stored := subject.held_out("roc")):
        return
    x, y = "false_positive_rate", "true_positive_rate"
    curves = by_series(subject.rows(f"select label, {x}, {y} from {stored}"))
    traces = lines(curves, "lines")
    note = "Each class against the rest."
    if len(curves) > _MOST_CURVES_NAMED:
        mean = subject.rows(f"select {x}, avg({y}) from {stored} group by 1 order by 1")
        faint = {"color": "#888", "width": 1}
        traces = lines(curves, "lines", line=faint, opacity=0.4, showlegend=False)
        traces += lines({"mean": mean}, "lines", line={"color": "#0072b2", "width": 3})
        note += " Point at a grey line for its name."
    layout = axes("false positive rate", "true positive rate")
    yield Chart("ROC", [*traces, guide([0, 1], [0, 1])], layout, note)


def _calibration(subject: Subject) -> Iterator[Chart]:
    if not (stored := subject.held_out("calibration")):
        return
    names = "if(metric = 'ece', 'as shipped', 'before calibration')"
    if not (bands := subject.rows(f"select {names}, claimed, observed, count from {stored}")):
        return
    series = by_series(bands)
    traces = lines(series)
    most = max(count for *_, count in bands)
    for trace, points in zip(traces, series.values(), strict=True):
        trace["marker"] = {"size": [4 + 14 * (count / most) ** 0.5 for *_, count in points]}
        trace["hovertext"] = [f"{count:,} answers" for *_, count in points]
    layout = axes("probability given", "share that was right")
    note = "On the dotted line, 0.9 is right nine times in ten. Larger dots have more answers."
    yield Chart("Calibration", [*traces, guide([0, 1], [0, 1])], layout, note)


def _scatter(subject: Subject) -> Iterator[Chart]:
    if subject.version.task != "regress" or not (stored := subject.held_out("held_out")):
        return
    points = subject.rows(
        f"select expected::double, prediction::double from {stored} limit {_MOST_POINTS}"
    )
    ends = [min(label for label, _ in points), max(label for label, _ in points)]
    dots = lines({"rows": points}, "markers", opacity=0.5, showlegend=False)
    layout = axes("label", "prediction")
    yield Chart("Predictions against labels", [*dots, guide(ends, ends)], layout)
