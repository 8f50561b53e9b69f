"""The section on where a version goes wrong."""

import re
from collections import Counter
from collections.abc import Iterator

from textmill.tasks.report.blocks import Chart, Points, Table, as_text
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal, query

_LISTED_ROWS, _CHARACTERS_SIDE_BY_SIDE = 20, 50
# Beyond this, a matrix is unreadable at any size, and its classes with most mistakes stand for it.
_MOST_CLASSES_IN_A_MATRIX = 100


def mistakes(subject: Subject) -> Iterator[Chart | Table]:
    in_split = f"and split = {literal(subject.split)}"
    cells = subject.own(
        "confusion", "label, prediction, count", f"{in_split} order by 3 desc, 1, 2"
    )
    if cells:
        yield _confusion(cells)
    if wrong := [each for each in cells if each[0] != each[1]]:
        yield Table("Most often confused", ["label", "prediction", "rows"], wrong[:_LISTED_ROWS])
    columns = ["label", "precision", "recall", "f1", "support"]
    classes = subject.own("class_metrics", ", ".join(columns), f"{in_split} order by f1, label")
    if classes:
        yield Table("By class", columns, classes, "The weakest first.")
    yield from _worst(subject)
    yield from _wrong_labels(subject)


def _worst(subject: Subject) -> Iterator[Table]:
    if not (held_out := subject.held_out("held_out")) or not subject.examples:
        return
    sql = query(
        "report/mistakes",
        texts=subject.context.text_columns,
        held_out=held_out,
        examples=subject.examples,
        limit=_LISTED_ROWS,
    )
    if not (rows := subject.rows(sql)):
        return
    header = ["text", "label", "prediction", "confidence"]
    if rows[0][-1] is None:
        header.pop()
        rows = [row[:-1] for row in rows]
    if subject.version.task == "tag":
        rows = [(text, *(_quoted(text, each) for each in spans)) for text, *spans in rows]
    yield Table("The worst mistakes", header, rows, wide=True)


def _quoted(text: str, spans: str) -> str:
    return re.sub(r"\[(\d+):(\d+)\]", lambda span: f"“{text[int(span[1]) : int(span[2])]}”", spans)


def _wrong_labels(subject: Subject) -> Iterator[Table]:
    weights = subject.manifest.weights
    if not weights or not weights.doubts or weights.fingerprint != subject.version.weights:
        return
    rows = subject.rows(
        "select text, label, suggested, suggested_probability from label_issues "
        f"where probably_wrong order by rank limit {_LISTED_ROWS}"
    )
    if rows:
        header = ["text", "label", "suggested", "probability"]
        note = "The other rows contradict these. The view label_issues ranks them all."
        yield Table("Labels that are probably wrong", header, rows, note, wide=True)


def _confusion(cells: Points) -> Chart:
    support, errors = Counter[str](), Counter[str]()
    for label, prediction, count in cells:
        support[label] += count
        # A class with no mistakes is counted too, so that the matrix has it.
        for name in (label, prediction):
            errors[name] += 0 if label == prediction else count
    names = sorted(name for name, _ in errors.most_common(_MOST_CLASSES_IN_A_MATRIX))
    counts = {(label, prediction): count for label, prediction, count in cells}
    matrix = [[counts.get((label, prediction)) for prediction in names] for label in names]
    labels = [as_text(name, 40) for name in names]
    pixels = max(13, min(56, 320 // len(names)))
    # The root keeps a few mistakes visible beside a full diagonal.
    shades = [
        [count and (count / support[label]) ** 0.5 for count in row]
        for label, row in zip(names, matrix, strict=True)
    ]
    hints = [
        [count and f"{a} taken for {b}: {count:,}" for b, count in zip(labels, row, strict=True)]
        for a, row in zip(labels, matrix, strict=True)
    ]
    trace = {
        "type": "heatmap",
        "z": shades,
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#cfe6f5"], [1, "#004a77"]],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "text": [[count or "" for count in row] for row in matrix],
        "texttemplate": "%{text}",
        "textfont": {"size": min(13, pixels - 5)},
        "hovertext": hints,
        "hoverinfo": "text",
        "hoverongaps": False,
    }
    ticks = {
        "tickvals": list(range(len(names))),
        "ticktext": labels,
        "tickfont": {"size": min(12, pixels - 3)},
        "zeroline": False,
    }
    room = 60 + 6 * max(map(len, labels))
    upright = len(names) * max(map(len, labels)) > _CHARACTERS_SIDE_BY_SIDE
    layout = {
        "xaxis": {**ticks, "tickangle": -90 if upright else 0},
        "yaxis": {**ticks, "autorange": "reversed"},
        "height": pixels * len(names) + (room if upright else 50),
        "meta": {"least_width": pixels * len(names) + room},
    }
    note = "Rows are labels, and columns predictions. Darker is a larger share of the row."
    if len(names) < len(errors):
        note += f" These are the {len(names)} classes with most mistakes."
    return Chart("Confusion matrix", [trace], layout, note, wide=len(names) > 10)
