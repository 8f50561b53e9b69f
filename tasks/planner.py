"""Which stages are out of date, and why. `plan` shows this, and the executor follows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from textmill.errors import PassingError, UserError
from textmill.tasks import addresses
from textmill.tasks.base import identify
from textmill.tasks.context import Context
from textmill.tasks.deliver.targets import is_behind
from textmill.tasks.ingest.changes import find_changes, pass_over
from textmill.tasks.retraining import FIRST_TRAINING, reason_to_retrain
from textmill.tasks.score.selected import carried_versions
from textmill.tasks.selection import Selection
from textmill.warehouse.manifest import Manifest, Version, Weights

Stage = Literal["ingest", "features", "train", "export", "promote", "score", "deliver", "monitor"]
Goal = Literal["run", "ingest", "train", "retrain", "score", "publish", "prepare", "release"]

_TRAINING: tuple[Stage, ...] = ("ingest", "features", "train", "export", "promote")
_STAGES: dict[Goal, tuple[Stage, ...]] = {
    "run": (*_TRAINING, "score", "deliver", "monitor"),
    "ingest": ("ingest",),
    "train": (*_TRAINING, "monitor"),
    "retrain": _TRAINING,
    "score": ("ingest", "export", "promote", "score", "deliver", "monitor"),
    "publish": ("score", "deliver", "monitor"),
    "prepare": ("ingest", "features"),
    "release": ("export", "promote"),
}
_SECTIONS: dict[Goal, tuple[str, ...]] = {
    "run": ("train", "score"),
    "retrain": ("train",),
    "publish": ("score",),
    "prepare": ("train",),
}


@dataclass(frozen=True)
class Step:
    stage: Stage
    reason: str
    seconds: float | None = None
    """A rough estimate, as is `disk_bytes`."""
    disk_bytes: int | None = None


def stages_of(context: Context, goal: Goal) -> list[Stage]:
    """The stages that the goal needs and the pipeline has."""
    spec = context.spec
    if goal == "score" and not spec.score:
        raise UserError(f"{context.file.path.name} has no `score:` section, so nothing to score.")
    if goal in ("train", "retrain", "prepare") and not spec.train:
        raise UserError(f"{context.file.path.name} has no `train:` section, so nothing to train.")
    if goal == "score" and context.limit and context.store.read().live:
        return ["ingest", "score"]
    if goal == "score" and spec.train and not context.store.read().weights:
        raise UserError("There is no trained model yet. Run `textmill train` or `textmill run`.")
    if goal == "publish" and not _can_publish_again(context):
        return []
    if not spec.train and not spec.score and spec.sources:
        return ["ingest"]
    absent = {"features": not spec.train, "train": not spec.train, "score": not spec.score}
    absent["monitor"] = bool(context.limit)
    absent["deliver"] = bool(context.limit or not (spec.score and spec.score.write_to))
    return [stage for stage in _STAGES[goal] if not absent.get(stage)]


def _can_publish_again(context: Context) -> bool:
    manifest = context.store.read()
    return bool(
        context.selections_of("score") and context.can_read("score", manifest) and manifest.live
    )


def selections_for(context: Context, goal: Goal) -> list[Selection]:
    return context.selections_of(*_SECTIONS.get(goal, (goal,)))


def needed_sources(context: Context, goal: Goal) -> set[str]:
    """The sources without which the goal fails. The others must not hold it up."""
    read = {name for selection in selections_for(context, goal) for name in selection.sources}
    return set(context.spec.sources) if goal in ("run", "ingest") else read


def reason_for(stage: Stage, context: Context, goal: Goal) -> str | None:
    """Why the stage has to run now, or None if it is up to date."""
    manifest = context.store.read()
    if stage == "ingest":
        return _ingest(context, manifest, needed_sources(context, goal))[0]
    return _REASONS[stage](context, manifest)


def plan(context: Context, goal: Goal) -> list[Step]:
    """What is out of date now, and what may be once the stages before it have run."""
    manifest, stages = context.store.read(), stages_of(context, goal)
    reason, changed = None, set[str]()
    if "ingest" in stages:
        reason, changed = _ingest(context, manifest, needed_sources(context, goal))
    steps = [Step("ingest", reason)] if reason else []
    for stage in (each for each in stages if each != "ingest"):
        earlier = {step.stage for step in steps}
        reason = _REASONS[stage](context, manifest) or _may_follow(stage, context, earlier, changed)
        if reason:
            steps.append(Step(stage, reason))
    return steps


def _may_follow(
    stage: Stage, context: Context, earlier: set[Stage], changed: set[str]
) -> str | None:
    def reads_changed(section: str) -> bool:
        return any(changed & set(each.sources) for each in context.selections_of(section))

    if stage == "features" and reads_changed("train"):
        return "its sources change"
    if stage == "train" and "features" in earlier:
        return "if the examples or their tokens change"
    if stage == "export" and "train" in earlier:
        return "if a model is trained"
    if stage == "promote" and "export" in earlier:
        return "if there is a new model version"
    if stage == "score" and reads_changed("score"):
        return "new and edited rows"
    if stage == "score" and "promote" in earlier:
        return "if another model version goes live"
    if stage == "deliver" and "score" in earlier:
        return "if the predictions change"
    return None


def _ingest(context: Context, manifest: Manifest, needed: set[str]) -> tuple[str | None, set[str]]:
    reasons = {}
    for name in context.spec.sources:
        try:
            if changes := find_changes(context, name, manifest):
                reasons[name] = str(changes)
        except PassingError as error:
            # The stage meets it again, where a flow can retry it.
            reasons[name] = f"its files could not be listed ({error})"
        except UserError as error:
            pass_over(context, name, needed, error)
    return "; ".join(f"{name}: {why}" for name, why in reasons.items()) or None, set(reasons)


def _features(context: Context, manifest: Manifest) -> str | None:
    if not manifest.training_set:
        return "the training data has not been prepared"
    if not context.has_folder(manifest.training_set.words_folder or ""):
        return "the prepared tokenizer is gone"
    if manifest.training_set.inputs != addresses.training_inputs(context, manifest):
        return "the training data, the model or their settings changed"
    if any(selection.reads_clock for selection in context.selections_of("train")):
        return "a training query reads the clock"
    return None


def _train(context: Context, manifest: Manifest) -> str | None:
    training_set, weights = manifest.training_set, manifest.weights
    if not training_set or not weights:
        return FIRST_TRAINING
    if not context.has_folder(weights.folder):
        return "the trained model's folder is gone"
    if weights.fingerprint == addresses.weights(context, training_set):
        return None
    if weights.settings != addresses.training_settings(context, training_set):
        return "the training settings changed"
    return reason_to_retrain(context, manifest)


def training_is_due(context: Context) -> str | None:
    """Why a training run is worth starting, as far as that shows without loading a model."""
    if not context.spec.train or context.store.is_locked("train"):
        return None
    manifest = context.store.read()
    if not manifest.weights or not _features(context, manifest):
        return _train(context, manifest)
    trained = manifest.weights.training_set
    now = trained.model_copy(update={"base": identify(context, manifest) or trained.base})
    if manifest.weights.settings != addresses.training_settings(context, now):
        return "the training settings changed"
    return reason_to_retrain(context, manifest)


def _export(context: Context, manifest: Manifest) -> str | None:
    version, weights = addresses.wanted_version(context, manifest), manifest.weights
    if weights and context.spec.train and not _may_export(context, weights):
        return None
    if not version:
        return f"the model has no graph at fidelity {context.spec.export.fidelity}"
    if version.awaits_rows not in (None, addresses.scoring_inputs(context, manifest)):
        return "there may now be enough rows for a faster graph"
    return None


def _may_export(context: Context, weights: Weights) -> bool:
    """Not if the file now describes another kind of model, or the weights are gone."""
    spec = context.spec
    return (weights.task, weights.pairs) == (spec.task, spec.pairs) and context.has_folder(
        weights.folder
    )


def _promote(context: Context, manifest: Manifest) -> str | None:
    version = addresses.wanted_version(context, manifest)
    if version and version.version != (manifest.judged or manifest.live):
        return f"version {version.version} is not live"
    return None


def _score(context: Context, manifest: Manifest) -> str | None:
    published = manifest.published
    if not published:
        return "there are no predictions yet"
    if published.version != manifest.live:
        return f"the predictions are not from the live version, {manifest.live}"
    if published.carried != carried_versions(
        context, manifest, manifest.version(published.version)
    ):
        return "some predictions are from other versions"
    if published.inputs != addresses.scoring_inputs(context, manifest):
        return "the rows to score changed"
    for selection in context.selections_of("score"):
        if selection.reads_clock:
            return f"{selection.key} reads the clock"
    return None


def _deliver(context: Context, manifest: Manifest) -> str | None:
    places = context.spec.score.write_to if context.spec.score and manifest.published else []
    if any(is_behind(context, manifest, each) for each in places):
        return "a place of score.write_to lacks the latest predictions"
    return None


def _monitor(context: Context, manifest: Manifest) -> str | None:
    live, monitored = watched_version(context, manifest), manifest.monitored
    if monitored and monitored.inputs == addresses.monitoring_inputs(context, manifest):
        return None
    trained_with = live or (manifest.weights.training_set if manifest.weights else None)
    if trained_with and addresses.label_inputs(context, manifest) not in (
        None,
        trained_with.label_inputs,
    ):
        return "the labelled rows have changed since training"
    return "drift calls for rows to review" if live and manifest.alarms else None


def watched_version(context: Context, manifest: Manifest) -> Version | None:
    live = manifest.version(manifest.live) if manifest.live else None
    return live if live and context.fits(live) and context.has_folder(live.folder) else None


_REASONS: dict[Stage, Callable[[Context, Manifest], str | None]] = {
    "features": _features,
    "train": _train,
    "export": _export,
    "promote": _promote,
    "score": _score,
    "deliver": _deliver,
    "monitor": _monitor,
}
