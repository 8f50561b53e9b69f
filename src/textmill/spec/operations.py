"""The keys that decide what happens while no one is watching."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from textmill.spec.section import Section
from textmill.spec.times import Cron, Duration

MAIN_METRIC = "main"
"""Stands for the task's first metric, where a number is given with no name."""
EVERY_CLASS = "*"
USUAL_DRIFT = 0.25


def _named(value: Any) -> Any:
    return {MAIN_METRIC: value} if isinstance(value, str | float) else value


def _switch_or_distance(value: Any) -> Any:
    switches = dict.fromkeys(("true", "yes", "on"), USUAL_DRIFT)
    return (switches | dict.fromkeys(("false", "no", "off"))).get(str(value).lower(), value)


Limits = Annotated[dict[str, float], BeforeValidator(_named)]


class Retrain(Section):
    """Changed data retrains only when one of these rules fires."""

    new_labels: PositiveInt | None = None
    """This many labelled rows are new or relabelled."""
    drift: Annotated[PositiveFloat | None, BeforeValidator(_switch_or_distance)] = None
    """`true`, or the distance from which a signal has drifted."""
    metric_below: Limits = {}
    """By metric: a recent value in `live_metrics` is below this."""
    schedule: Cron | None = None
    """In `score.timezone`."""
    event: str | None = Field(None, pattern=r"^[\w-]+(\.[\w-]+)*$")
    """The name of a Prefect event that another system emits."""
    cooldown: Duration | None = None
    """The least time since the last training. Default: a day for `drift` and `metric_below`."""


class Promote(Section):
    """What a new version has to reach on its test rows, to go live."""

    at_least: Limits = {}
    """Least values by metric, or one number for the main metric."""
    at_most: dict[str, float] = {}
    """Highest values by metric."""
    per_class: dict[str, dict[Literal["precision", "recall", "f1"], float]] = {}
    """Least values by label, or by `*` for every label."""


class Notify(Section):
    short_for = "webhook"

    webhook: str | None = Field(None, min_length=1)
    """A URL to post JSON to. Write a secret one as `${VARIABLE}`."""
    block: str | None = Field(None, pattern=r"^[\w-]+/[\w-]+$")
    """A notification block that is saved on the Prefect server, such as `slack-webhook/team`."""

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if not self.webhook and not self.block:
            raise ValueError("give a `webhook` or a `block`")
        if self.webhook and not self.webhook.startswith(("http://", "https://", "${")):
            raise ValueError("`webhook` has to start with https:// or http://")
        return self
