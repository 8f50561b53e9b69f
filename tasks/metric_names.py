"""The metrics that a pipeline file may set limits on."""

from collections.abc import Container

from textmill.errors import UserError, did_you_mean
from textmill.spec.operations import EVERY_CLASS, MAIN_METRIC
from textmill.spec.schema import Spec

_LOWER_IS_BETTER = {"brier", "ece", "loss", "mae", "rmse"}


def resolve(
    task: str, key: str, limits: dict[str, float], reported: Container[str] = ()
) -> dict[str, float]:
    """The limits under the metrics' own names. `key` is where the file has them."""
    # Imported only now, since it loads NumPy.
    from textmill.models.objectives import objective_class

    upper = key.endswith("at_most")
    valid = [each for each in objective_class(task).metrics if (each in _LOWER_IS_BETTER) == upper]
    if unknown := set(limits) - {MAIN_METRIC, *valid}:
        name = min(unknown)
        raise UserError(
            f"{key} names {name!r}, but for {task} it takes {', '.join(valid) or 'no metric'}."
            f"{did_you_mean(name, valid)}"
        )
    # Which metrics `embed` has depends on its data.
    main = next((each for each in valid if each in reported), valid[0] if valid else "")
    return {main if name == MAIN_METRIC else name: limit for name, limit in limits.items()}


def check_metric_names(spec: Spec) -> None:
    if spec.promote:
        resolve(spec.task, "promote.at_least", spec.promote.at_least)
        resolve(spec.task, "promote.at_most", spec.promote.at_most)
    if spec.retrain and spec.retrain.metric_below:
        resolve(spec.task, "retrain.metric_below", spec.retrain.metric_below)


def check_label_names(spec: Spec, outputs: list[str]) -> None:
    labels = [name.removeprefix("B-") for name in outputs] if spec.task == "tag" else outputs
    named = set(spec.promote.per_class if spec.promote else ())
    if unknown := named - {EVERY_CLASS, *labels}:
        name = min(unknown)
        raise UserError(
            f"promote.per_class names {name!r}, which no row has.{did_you_mean(name, labels)}"
        )
