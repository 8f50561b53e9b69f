"""Decides whether a new version may go live."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from textmill.models import fidelity
from textmill.models.batch import Floats
from textmill.models.objectives import objective_class
from textmill.spec.operations import EVERY_CLASS, Promote
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import stored_texts, text_key
from textmill.tasks.metric_names import resolve
from textmill.tasks.registry.measuring import measure, trained_keys
from textmill.warehouse.manifest import Manifest, Verdict, Version
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_MOST_ROWS, _LEVEL = 5000, 0.05


def judge(context: Context, workspace: Workspace, manifest: Manifest, new: Version) -> Verdict:
    for other in manifest.versions:
        if new.weights and other.weights == new.weights and other.verdict:
            reason = f"it has the weights of version {other.version}: {other.verdict.reason}"
            return Verdict(state=other.verdict.state, reason=reason)
    limits = None if context.limit else context.spec.promote
    if limits and (missed := "; ".join(_missed(workspace, new, limits))):
        return Verdict(state="refused", reason=missed)
    if manifest.live is None:
        return Verdict(state="promoted", reason="no version was live")
    live = manifest.version(manifest.live)
    if not context.fits(live):
        return Verdict(state="promoted", reason=f"version {live.version} was for another task")
    if dropped := [label for label in live.labels if label not in new.labels]:
        listed = ", ".join(map(repr, dropped[:10]))
        return Verdict(state="waiting", reason=f"it lacks labels that the live one has: {listed}")
    return _compared(context, workspace, manifest, live, new)


def _missed(workspace: Workspace, version: Version, limits: Promote) -> Iterator[str]:
    def latest_split(report: str, columns: str) -> list[tuple[str, float | None]]:
        if not (parts := version.reports.get(report)):
            return []
        # In the alphabet, `test` comes before `validation`.
        scan = workspace.scan(parts)
        return workspace.rows(f"select {columns} from {scan} qualify split = min(split) over ()")

    def check(name: str, value: float | None, limit: float, sign: int = 1) -> Iterator[str]:
        if value is None:
            yield f"{name} could not be measured on its held-out rows"
        elif sign * value < sign * limit:
            yield f"{name} is {value:.4f}, {'below' if sign > 0 else 'above'} {limit:g}"

    overall = dict(latest_split("metrics", "metric, value"))
    for key, sign in (("at_least", 1), ("at_most", -1)):
        for name, limit in resolve(
            version.task, f"promote.{key}", getattr(limits, key), overall
        ).items():
            yield from check(name, overall.get(name), limit, sign)
    for label, least in limits.per_class.items():
        for name, limit in least.items():
            # A class that is never predicted has no precision, and must not pass for that.
            measured = f"label, if(support > 0, coalesce({name}, 0), null)"
            values = dict(latest_split("class_metrics", measured))
            if not values or label not in (EVERY_CLASS, *values):
                yield from check(f"{name} of {label!r}", None, limit)
            for each, value in values.items():
                by_default = value is not None and name not in limits.per_class.get(each, ())
                if each == label or (label == EVERY_CLASS and by_default):
                    yield from check(f"{name} of {each!r}", value, limit)


def _compared(
    context: Context, workspace: Workspace, manifest: Manifest, live: Version, new: Version
) -> Verdict:
    def untested(why: str) -> Verdict:
        return Verdict(state="promoted", reason=f"not compared with version {live.version}: {why}")

    if not context.spec.train or not manifest.weights:
        return untested("there are no labelled rows")
    if not context.has_folder(live.folder):
        return untested("its folder is gone")
    rows = workspace.table(
        query(
            "registry/unseen_examples",
            texts=stored_texts(context),
            text_key=text_key(context),
            examples=workspace.scan(manifest.weights.training_set.examples),
            trained=trained_keys(workspace, live, new),
            limit=_MOST_ROWS,
        )
    )
    if not len(rows):
        return untested("there are no held-out rows that neither trained on")
    before, after = (measure(context, each, rows) for each in (live, new))
    if before.units != after.units:
        return untested("the two are measured on different tokens")
    weights = _row_weights(context, rows["label"].to_pylist())
    chance = fidelity.chance_of_loss(before.row_errors * weights, after.row_errors * weights)
    shared = before.metrics.keys() & after.metrics.keys()
    name = next((each for each in objective_class(new.task).metrics if each in shared), None)
    figures = (
        f"{name} {after.metrics[name]:.4f} against {before.metrics[name]:.4f} " if name else ""
    )
    evidence = f"version {live.version}: {figures}on {len(rows):,} rows, p = {chance:.2g}"
    if chance < _LEVEL:
        return Verdict(state="refused", reason=f"significantly worse than {evidence}")
    return Verdict(state="promoted", reason=f"not significantly worse than {evidence}")


def _row_weights(context: Context, labels: list[str]) -> Floats | float:
    """Class weights trade errors on common classes for fewer on rare ones, on purpose."""
    train = context.spec.train
    if not train or train.class_weights is None or context.spec.task != "classify":
        return 1.0
    weights = train.class_weights or {label: 1 / rows for label, rows in Counter(labels).items()}
    return np.array([weights.get(label, 1.0) for label in labels])
