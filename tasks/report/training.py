"""The section on how a version was trained."""

from collections.abc import Iterator
from itertools import cycle

from textmill.tasks.report.blocks import Chart, Table, axes, by_series, lines
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal

_LOSSES, _IN_LABEL_UNITS = ("train_loss", "loss"), ("rmse", "mae")
_NOT_PLOTTED = ("brier", "ece")
# Curves can coincide, as cosine and Euclidean accuracy do for vectors of length 1.
_DASHES = ("solid", "dash", "dot")


def training(subject: Subject) -> Iterator[Chart | Table]:
    yield from _curves(subject)
    yield from _learning_curve(subject)
    yield from _trials(subject)


def _curves(subject: Subject) -> Iterator[Chart]:
    curves = by_series(subject.own("training_log", "metric, step, value", "order by step, metric"))
    triplets = [name for name in curves if name.startswith("triplet_accuracy")]
    elsewhere = (*_LOSSES, *_IN_LABEL_UNITS, *_NOT_PLOTTED, *triplets)
    others = [name for name in curves if name not in elsewhere]
    charts = {
        "Loss": (_LOSSES, "train_loss is of the training rows, and loss of the validation rows."),
        "Triplet accuracy on the validation rows": (triplets, ""),
        "Metrics on the validation rows": (others, "Step 0 is before fine-tuning."),
        "Errors on the validation rows": (_IN_LABEL_UNITS, ""),
    }
    for title, (names, note) in charts.items():
        series = {name: curves[name] for name in names if name in curves}
        if any(len(points) > 1 for points in series.values()):
            dashed = zip(lines(series), cycle(_DASHES))
            traces = [trace | {"line": {"dash": dash}} for trace, dash in dashed]
            yield Chart(title, traces, axes("step", "") | {"showlegend": True}, note)


def _learning_curve(subject: Subject) -> Iterator[Chart]:
    metric = subject.main_metric
    main = f"and metric = {literal(metric)} order by rows"
    if points := subject.own("learning_curve", "rows, value", main):
        layout = axes("training rows", f"{metric} on the validation rows", rangemode="tozero")
        note = "If it still rises at the right, more labels would help."
        yield Chart("Learning curve", lines({"": points}), layout, note)


def _trials(subject: Subject) -> Iterator[Table]:
    settings = ["model", "method", "learning_rate", "epochs"]
    columns = f"trial, if(best, 'best', state), {', '.join(settings)}, value, seconds"
    if trials := subject.own("trials", columns, "order by trial"):
        header = ["trial", "state", *settings, f"{subject.main_metric} on validation", "seconds"]
        yield Table("The search's trials", header, trials, wide=True)
