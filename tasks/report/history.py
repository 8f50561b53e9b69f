"""The sections on how a version came about, and how it has fared since."""

from collections.abc import Iterator

from textmill.spec.operations import USUAL_DRIFT
from textmill.tasks.report.blocks import Chart, Points, Table, axes, bars, by_series, guide, lines
from textmill.tasks.report.subject import Subject
from textmill.warehouse.queries import literal, query

_LOSSES, _IN_LABEL_UNITS = ("train_loss", "loss"), ("rmse", "mae")
_NOT_PLOTTED = ("brier", "ece")


def training(subject: Subject) -> Iterator[Chart | Table]:
    curves = by_series(subject.own("training_log", "metric, step, value", "order by step, metric"))
    shares = [name for name in curves if name not in (*_LOSSES, *_IN_LABEL_UNITS, *_NOT_PLOTTED)]
    triplets = [name for name in shares if name.startswith("triplet_accuracy")]
    charts = {
        "Loss": (_LOSSES, "train_loss is of the training rows, and loss of the validation rows."),
        "Triplet accuracy on the validation rows": (triplets, ""),
        "Metrics on the validation rows": (
            [each for each in shares if each not in triplets],
            "Step 0 is before fine-tuning.",
        ),
        "Errors on the validation rows": (_IN_LABEL_UNITS, ""),
    }
    for title, (names, note) in charts.items():
        series = {name: curves[name] for name in names if name in curves}
        if any(len(points) > 1 for points in series.values()):
            yield Chart(title, lines(series), axes("step", "") | {"showlegend": True}, note)
    main = f"and metric = {literal(subject.main_metric)} order by rows"
    if points := subject.own("learning_curve", "rows, value", main):
        layout = axes(
            "training rows", f"{subject.main_metric} on the validation rows", rangemode="tozero"
        )
        note = "If it still rises at the right, more labels would help."
        yield Chart("Learning curve", lines({"": points}), layout, note)
    columns = ["trial", "state", "model", "method", "learning_rate", "epochs", "value", "seconds"]
    listed = ", ".join(columns).replace("state", "if(best, 'best', state)")
    if trials := subject.own("trials", listed, "order by trial"):
        columns[-2] = f"{subject.main_metric} on validation"
        yield Table("The search's trials", columns, trials, wide=True)


def export(subject: Subject) -> Iterator[Chart | Table]:
    version, check = subject.version, subject.version.check
    rows: Points = [
        ["fidelity", version.fidelity],
        ["engines, the first in use", ", ".join(version.engines)],
        ["rows checked against fp32", check.rows],
        ["same answer", check.same_answer],
        ["mean difference", check.mean_difference],
    ]
    yield Table("Fidelity", ["", ""], rows)
    if speeds := sorted(version.speeds.items(), key=lambda each: -each[1]):
        yield bars(
            "Speed",
            speeds,
            "tokens a second",
            "Each is from one pass over its checked rows, on the machine that exported it.",
        )


def over_time(subject: Subject) -> Iterator[Chart | Table]:
    metric = subject.main_metric
    versions = subject.rows(
        query("report/versions", metric=literal(metric), split=literal(subject.split))
    )
    header = [
        "version",
        "state",
        "made",
        "base model",
        "engine",
        metric or "metric",
        "from",
        "to",
        "why",
    ]
    note = "Each has its own held-out rows. `textmill evaluate` compares versions on the same ones."
    yield Table("Versions", header, versions, note * bool(metric), wide=True)
    if len(measured := [each for each in versions[::-1] if each[6] is not None]) > 1:
        (trace,) = lines(
            {metric: [(f"version {each[0]}", each[5]) for each in measured]}, "markers"
        )
        trace["error_y"] = {
            "array": [each[7] - each[5] for each in measured],
            "arrayminus": [each[5] - each[6] for each in measured],
        }
        yield Chart("Versions side by side", [trace], axes("", f"{metric}, with its 95% interval"))
    if drift := subject.rows(query("report/drift")):
        rules = subject.context.spec.retrain
        limit = guide([drift[0][1], drift[-1][1]], [(rules and rules.drift) or USUAL_DRIFT] * 2)
        note = "How far each run's new rows are from those at export. The line marks drift."
        yield Chart(
            "Drift by night",
            [*lines(by_series(drift)), limit],
            axes("", "distance", type="date"),
            note,
        )
