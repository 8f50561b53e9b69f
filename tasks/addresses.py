"""Each stage's fingerprint: its inputs, the settings that change its output, and its format.

Raise a stage's number when the same inputs start to give another output.
"""

from textmill.fingerprint import fingerprint
from textmill.models.folder import Tokenization
from textmill.tasks.base import identify
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Manifest, TrainingSet, Version

_FEATURES, _TRAIN, _EXPORT, _SCORE = 2, 1, 1, 1
_WHERE_AND_HOW = {"device", "devices", "compile", "track"}


def training_inputs(context: Context, manifest: Manifest) -> str:
    spec, base = context.spec, identify(context, manifest)
    assert spec.train
    selections = [(each.key, each.inputs(manifest)) for each in context.selections_of("train")]
    settings = [spec.text, spec.label_names, spec.modelling, spec.train.split.model_dump()]
    return fingerprint(_FEATURES, selections, settings, base and base.identity)


def label_inputs(context: Context, manifest: Manifest) -> str | None:
    """Of the labelled rows alone. None if there are none, or they cannot be read now."""
    spec = context.spec
    if not context.can_read("train", manifest):
        return None
    inputs = [(each.key, each.inputs(manifest)) for each in context.selections_of("train")]
    return fingerprint(inputs, spec.task, spec.text, spec.label_names)


def feature_cache(tokenizer: str, rules: Tokenization) -> str:
    return fingerprint(_FEATURES, tokenizer, rules.model_dump())


def training_settings(context: Context, training_set: TrainingSet) -> str:
    """All that a person chose about training. New data does not change it."""
    spec = context.spec
    assert spec.train
    chosen = spec.train.model_dump(mode="json", exclude=_WHERE_AND_HOW, exclude_defaults=True)
    columns = [spec.text, spec.label_names]
    return fingerprint(_TRAIN, spec.modelling, chosen, columns, training_set.base.identity)


def weights(context: Context, training_set: TrainingSet) -> str:
    spec = context.spec
    assert spec.train
    # The queries count through the examples that they gave, not through their wording.
    queries = {"from_", "validation", "test", "split", *_WHERE_AND_HOW}
    chosen = spec.train.model_dump(mode="json", exclude=queries, exclude_defaults=True)
    data = [training_set.fingerprint, training_set.features, training_set.base.identity]
    return fingerprint(_TRAIN, spec.modelling, chosen, data)


def version(context: Context, manifest: Manifest) -> str | None:
    """Of the model version that should be live. None while its weights are not known."""
    spec = context.spec
    if spec.train:
        source: object = manifest.weights and manifest.weights.fingerprint
    else:
        base = identify(context, manifest)
        source = base and [base.identity, spec.modelling, spec.pairs]
    return fingerprint(_EXPORT, source, spec.export.fidelity) if source else None


def wanted_version(context: Context, manifest: Manifest) -> Version | None:
    wanted = version(context, manifest)
    kept = (each for each in manifest.versions if context.has_folder(each.folder))
    return next((each for each in kept if each.fingerprint == wanted), None)


def scoring_settings(context: Context) -> list[object]:
    spec = context.spec
    settings = spec.score and spec.score.model_dump(include={"key", "match"})
    # With none, the fingerprint is that of tables from before the setting.
    precision = [spec.score.min_precision] if spec.score and spec.score.min_precision else []
    return [settings, spec.task, spec.scored_text, *precision]


def scoring_inputs(context: Context, manifest: Manifest) -> str:
    selections = [each for each in context.selections.values() if each.key.startswith("score.")]
    inputs = [each.inputs(manifest) for each in selections]
    return fingerprint(_SCORE, inputs, *scoring_settings(context))


def monitoring_inputs(context: Context, manifest: Manifest) -> str:
    published, weights = manifest.published, manifest.weights
    return fingerprint(
        label_inputs(context, manifest),
        manifest.live,
        weights and weights.fingerprint,
        published and [part.name for part in published.parts],
    )
