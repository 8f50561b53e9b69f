"""Whether changed training data retrains. Schedules, events and commands only wake this up."""

from datetime import UTC, datetime, timedelta

from textmill.spec.operations import Retrain
from textmill.spec.times import ticks
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.metric_names import resolve
from textmill.warehouse.manifest import Manifest

FIRST_TRAINING = "no model has been trained"
# These two go on firing for as long as retraining does not help.
_COOLDOWN_OF_ALARMS = timedelta(days=1)


def reason_to_retrain(context: Context, manifest: Manifest) -> str | None:
    """Given that the data differs from what the last training had."""
    rules, weights = context.spec.retrain, manifest.weights
    assert weights
    if _is_requested(manifest):
        return "retraining was asked for"
    if not rules:
        return "the training data changed"
    rested = datetime.now(UTC) - weights.finished_at if weights.finished_at else timedelta.max
    if rules.cooldown and rested < rules.cooldown:
        return None
    new_labels = count_new_labels(context, manifest)
    if rules.new_labels and new_labels >= rules.new_labels:
        return f"{new_labels:,} new labels"
    if _has_ticked(context, manifest):
        return "retrain.schedule is due"
    tired = rules.cooldown is None and rested < _COOLDOWN_OF_ALARMS
    if not new_labels or (tired and weights.reason != FIRST_TRAINING):
        return None
    alarm = _alarm(context, manifest, rules)
    return alarm and f"{alarm}, and there are {new_labels:,} new labels"


def count_new_labels(context: Context, manifest: Manifest) -> int:
    prepared, monitored, weights = manifest.training_set, manifest.monitored, manifest.weights
    now = addresses.label_inputs(context, manifest)
    if prepared and weights and prepared.label_inputs == now:
        is_trained_on = prepared.fingerprint == weights.training_set.fingerprint
        return 0 if is_trained_on else prepared.new_labels
    if monitored and weights and monitored.weights == weights.fingerprint:
        return monitored.new_labels
    return 0


def low_metrics(context: Context, manifest: Manifest) -> str | None:
    """Which of the live version's recent figures are below `retrain.metric_below`."""
    rules, monitored = context.spec.retrain, manifest.monitored
    if not rules or not rules.metric_below or not monitored or monitored.version != manifest.live:
        return None
    recent = monitored.recent_metrics
    limits = resolve(context.spec.task, "retrain.metric_below", rules.metric_below)
    low = [
        f"live {name} is {recent[name]:.4f}, below {least:g}"
        for name, least in limits.items()
        if recent.get(name, least) < least
    ]
    return "; ".join(low) or None


def _alarm(context: Context, manifest: Manifest, rules: Retrain) -> str | None:
    if rules.drift and manifest.alarms:
        return f"there is drift in {', '.join(manifest.alarms)}"
    return low_metrics(context, manifest)


def _is_requested(manifest: Manifest) -> bool:
    requested, settled = manifest.retraining_requested, manifest.retraining_settled
    return bool(requested and (not settled or requested > settled))


def _has_ticked(context: Context, manifest: Manifest) -> bool:
    rules, settled = context.spec.retrain, manifest.retraining_settled
    if not rules or not rules.schedule:
        return False
    return not settled or (
        next(ticks(rules.schedule, context.spec.timezone, settled)) <= context.started_at
    )


def request(context: Context) -> None:
    """It is stored, so that it outlives a crash or a wait for another training."""
    with context.store.commit() as manifest:
        manifest.retraining_requested = context.started_at


def settle(context: Context, manifest: Manifest) -> None:
    """Within a commit. What woke this command up has been dealt with."""
    manifest.retraining_settled = max(
        filter(None, (manifest.retraining_settled, context.started_at))
    )


def settle_if_unchanged(context: Context) -> None:
    """A request or a tick that finds nothing to learn is used up."""
    manifest = context.store.read()
    prepared, weights = manifest.training_set, manifest.weights
    if not (prepared and weights and prepared.fingerprint == weights.training_set.fingerprint):
        return
    if _is_requested(manifest) or _has_ticked(context, manifest):
        with context.store.commit() as latest:
            settle(context, latest)
