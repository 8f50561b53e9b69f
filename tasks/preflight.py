"""Finds a wrong column or metric name now, and not after a model was loaded or trained."""

from textmill.tasks.context import Context
from textmill.tasks.features.columns import example_label, example_texts
from textmill.tasks.metric_names import check_metric_names
from textmill.tasks.planner import Goal, selections_for
from textmill.tasks.score.sides import candidates_of
from textmill.warehouse.workspace import Workspace


def check_pipeline(context: Context, goal: Goal) -> None:
    spec, manifest = context.spec, context.store.read()
    if goal not in ("score", "publish"):
        check_metric_names(spec)
    with Workspace.open(context.store) as workspace:
        for selection in selections_for(context, goal):
            columns = selection.bind(workspace, manifest, "_checked")
            if selection.key.startswith("train."):
                example_texts(spec, columns)
                example_label(spec, columns)
            elif spec.score and selection.key == "score.from":
                columns.texts(spec.scored_text)
                for name in spec.score.key:
                    columns.find(name, "score.key")
                for name in spec.score.match.within if spec.score.match else ():
                    columns.find(name, "score.match.within")
            else:
                candidates_of(spec, columns)
