"""The sections on how good a version is, and where it goes wrong."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from textmill.tasks.report.blocks import Chart, Table, as_text, axes, bars, by_series, guide, lines
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal, query

_LISTED_ROWS, _MOST_CURVES_NAMED, _CHARACTERS_SIDE_BY_SIDE = 20, 8, 50
# Beyond this, a matrix is unreadable at any size, and its classes with most mistakes stand for it.
_MOST_CLASSES_IN_A_MATRIX = 100


def quality(subject: Subject) -> Iterator[Chart | Table]:
    if not subject.split:
        return
    figures = {
        (metric, split): value
        for metric, split, value in subject.own("metrics", "metric, split, value")
    }
    figures |= {key: int(value) for key, value in figures.items() if key[0] == "rows"}
    metrics, splits = (dict.fromkeys(each) for each in zip(*figures, strict=True))
    rows = [[metric, *(figures.get((metric, split)) for split in splits)] for metric in metrics]
    yield Table("Metrics", ["metric", *splits], rows, "Measured with the graph that ships.")
    this = f"and split = {literal(subject.split)} and metric = {literal(subject.main_metric)}"
    if baselines := subject.own("baselines", "baseline, value", f"{this} order by 2 desc"):
        own = subject.own("metrics", "'this model', value", this)
        yield bars(
            "Against two baselines",
            [*own, *baselines],
            f"{subject.main_metric} on the {subject.split} rows",
        )
    yield from _roc(subject)
    yield from _calibration(subject)
    if subject.version.task == "regress" and (held_out := subject.held_out("held_out")):
        points = subject.rows(
            f"select expected::double, prediction::double from {held_out} limit 3000"
        )
        ends = [min(each for each, _ in points), max(each for each, _ in points)]
        traces = [
            *lines({"rows": points}, "markers", opacity=0.5, showlegend=False),
            guide(ends, ends),
        ]
        yield Chart("Predictions against labels", traces, axes("label", "prediction"))


def _roc(subject: Subject) -> Iterator[Chart]:
    if not (stored := subject.held_out("roc")):
        return
    curves = by_series(
        subject.rows(f"select label, false_positive_rate, true_positive_rate from {stored}")
    )
    traces, note = lines(curves, "lines"), "Each class against the rest."
    if len(curves) > _MOST_CURVES_NAMED:
        faint = {"line": {"color": "#888", "width": 1}, "opacity": 0.4, "showlegend": False}
        mean = f"select 'mean', #2, avg(#3) from {stored} group by 2 order by 2"
        traces = lines(curves, "lines", **faint) + lines(
            by_series(subject.rows(mean)), "lines", line={"color": "#0072b2", "width": 3}
        )
        note += " Point at a grey line for its name."
    yield Chart(
        "ROC",
        [*traces, guide([0, 1], [0, 1])],
        axes("false positive rate", "true positive rate"),
        note,
    )


def _calibration(subject: Subject) -> Iterator[Chart]:
    if (stored := subject.held_out("calibration")) and subject.rows(f"from {stored} limit 1"):
        names = "if(metric = 'ece', 'as shipped', 'before calibration')"
        series = by_series(subject.rows(f"select {names}, claimed, observed, count from {stored}"))
        traces, most = (
            lines(series),
            max(point[2] for points in series.values() for point in points),
        )
        for trace, points in zip(traces, series.values(), strict=True):
            trace["marker"] = {"size": [4 + 14 * (count / most) ** 0.5 for *_, count in points]}
            trace["hovertext"] = [f"{count:,} rows" for *_, count in points]
        note = "On the dotted line, 0.9 is right nine times in ten. Larger dots have more rows."
        yield Chart(
            "Calibration",
            [*traces, guide([0, 1], [0, 1])],
            axes("probability given", "share that was right"),
            note,
        )


def mistakes(subject: Subject) -> Iterator[Chart | Table]:
    in_split = f"and split = {literal(subject.split)}"
    if cells := subject.own("confusion", "label, prediction, count", in_split):
        yield _confusion(cells)
        if wrong := sorted(
            (each for each in cells if each[0] != each[1]), key=lambda each: -each[2]
        ):
            yield Table(
                "Most often confused", ["label", "prediction", "rows"], wrong[:_LISTED_ROWS]
            )
    columns = ["label", "precision", "recall", "f1", "support"]
    if classes := subject.own(
        "class_metrics", ", ".join(columns), f"{in_split} order by f1, label"
    ):
        yield Table("By class", columns, classes, "The weakest first.")
    if (held_out := subject.held_out("held_out")) and subject.examples:
        sql = query(
            "report/mistakes",
            texts=subject.context.text_columns,
            held_out=held_out,
            examples=subject.examples,
            limit=_LISTED_ROWS,
        )
        if rows := subject.rows(sql):
            if subject.version.task == "tag":
                rows = [
                    (text, *(_quoted(text, each) for each in spans), None)
                    for text, *spans, _ in rows
                ]
            header = ["text", "label", "prediction", "confidence"][: 3 + (rows[0][3] is not None)]
            yield Table(
                "The worst mistakes", header, [row[: len(header)] for row in rows], wide=True
            )
    weights = subject.manifest.weights
    if weights and weights.doubts and weights.fingerprint == subject.version.weights:
        columns = ["text", "label", "suggested", "suggested_probability"]
        if rows := subject.rows(
            f"select {', '.join(columns)} from label_issues "
            f"where probably_wrong order by rank limit {_LISTED_ROWS}"
        ):
            note = "The other rows contradict these. The view label_issues ranks them all."
            yield Table(
                "Labels that are probably wrong",
                [*columns[:3], "probability"],
                rows,
                note,
                wide=True,
            )


def _quoted(text: str, spans: str) -> str:
    return re.sub(r"\[(\d+):(\d+)\]", lambda span: f"“{text[int(span[1]) : int(span[2])]}”", spans)


def _confusion(cells: list[tuple[Any, ...]]) -> Chart:
    support, errors = Counter[str](), Counter[str]()
    for label, prediction, count in cells:
        support[label] += count
        errors.update(dict.fromkeys((label, prediction), count * (label != prediction)))
    names = sorted(name for name, _ in errors.most_common(_MOST_CLASSES_IN_A_MATRIX))
    counts, places = {cell[:2]: cell[2] for cell in cells}, list(range(len(names)))
    matrix = [[counts.get((label, prediction)) for prediction in names] for label in names]
    labels, cell = [as_text(name, 40) for name in names], max(13, min(56, 320 // len(names)))
    trace = {
        "type": "heatmap",
        # The root keeps a few mistakes visible beside a full diagonal.
        "z": [
            [count and (count / support[label]) ** 0.5 for count in row]
            for label, row in zip(names, matrix, strict=True)
        ],
        "text": [[count or "" for count in row] for row in matrix],
        "hovertext": [
            [
                count and f"{a} taken for {b}: {count:,}"
                for b, count in zip(labels, row, strict=True)
            ]
            for a, row in zip(labels, matrix, strict=True)
        ],
        **{"texttemplate": "%{text}", "textfont": {"size": min(13, cell - 5)}, "hoverinfo": "text"},
        **{
            "zmin": 0,
            "zmax": 1,
            "colorscale": [[0, "#cfe6f5"], [1, "#004a77"]],
            "showscale": False,
        },
        **{"xgap": 1, "ygap": 1, "hoverongaps": False},
    }
    ticks = {
        "tickvals": places,
        "ticktext": labels,
        "tickfont": {"size": min(12, cell - 3)},
        "zeroline": False,
    }
    room = 60 + 6 * max(map(len, labels))
    upright = len(names) * max(map(len, labels)) > _CHARACTERS_SIDE_BY_SIDE
    layout = {
        "xaxis": {**ticks, "tickangle": -90 * upright},
        "yaxis": {**ticks, "autorange": "reversed"},
        "height": cell * len(names) + (room if upright else 50),
        "meta": {"least_width": cell * len(names) + room},
    }
    note = "Rows are labels, and columns predictions. Darker is a larger share of the row."
    if len(names) < len(errors):
        note += f" These are the {len(names)} classes with most mistakes."
    return Chart("Confusion matrix", [trace], layout, note, wide=len(names) > 10)
