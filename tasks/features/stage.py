"""The features stage: labelled rows get their splits, and new texts get their tokens."""

import pyarrow as pa

from textmill.fingerprint import fingerprint
from textmill.models.pretrained import Pretrained
from textmill.models.tokenizer import Tokenizer
from textmill.progress import log, track
from textmill.tasks import addresses
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.cache import FeatureCache
from textmill.tasks.features.check import check_data, sample_texts
from textmill.tasks.features.examples import build_examples
from textmill.tasks.features.labels import find_classes
from textmill.warehouse.manifest import Manifest, TrainingSet
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_CHUNK_ROWS = 8192
_USUAL_MAX_LENGTH = 512
_SHARE_THAT_MAY_BE_CUT = 0.01


def run(context: Context) -> Outcome:
    spec, manifest = context.spec, context.store.read()
    with Workspace.open(context.store) as workspace:
        examples, new_splits = build_examples(context, workspace, manifest)
        labels = find_classes(workspace, spec.label)

        base, folder = context.fetch_base()
        manifest.hub_commits = context.store.read().hub_commits
        pretrained = Pretrained(folder, base.name, context.pairs)
        max_length = spec.max_length or _choose_max_length(workspace, pretrained)
        features = addresses.feature_cache(
            pretrained.tokenizer_fingerprint, max_length, context.pairs
        )
        tokenizer = pretrained.tokenizer(max_length)
        _, tokenized = fill_cache(context, workspace, features, tokenizer)
        check = check_data(workspace, tokenizer, pretrained.transformers_tokenizer.unk_token_id)

        counts = dict(workspace.rows("select split, count(*) from _examples group by split"))
        _warn_of_empty_splits(context, counts)
        training_set = TrainingSet(
            inputs=addresses.training_inputs(context, manifest),
            fingerprint=fingerprint(workspace.rows(query("features/fingerprint"))),
            examples=examples,
            check=[check],
            new_labels=_count_new_labels(workspace, manifest),
            labels=labels,
            base=base,
            max_length=max_length,
            features=features,
        )
        with workspace.commit() as latest:
            latest.training_set = training_set
            latest.splits += new_splits
            if latest.weights and latest.weights.fingerprint == addresses.weights(
                context, training_set
            ):
                # A reworded query that gives the same rows is no change of settings.
                latest.weights.settings = addresses.training_settings(context, training_set)
    sizes = ", ".join(
        f"{counts.get(split, 0):,} {split}" for split in ("train", "validation", "test")
    )
    summary = f"{sizes} rows in {len(labels)} classes; {tokenized:,} texts tokenized"
    return Outcome(summary, rows_in=sum(counts.values()), rows_computed=tokenized)


def _warn_of_empty_splits(context: Context, counts: dict[str, int]) -> None:
    train = context.spec.train
    assert train
    costs = {"validation": "the last epoch is kept, unjudged", "test": "there are no test figures"}
    for split, cost in costs.items():
        if split not in counts and (getattr(train, split) or getattr(train.split, split)):
            cause = f"train.{split} gives none" if getattr(train, split) else "too few differ"
            log.warning("There are no %s rows (%s), so %s.", split, cause, cost)


def fill_cache(
    context: Context, workspace: Workspace, features: str, tokenizer: Tokenizer
) -> tuple[FeatureCache, int]:
    """The cache with every text of `_examples`, and how many were new."""
    cache = FeatureCache(context.store.folder / "cache" / "features" / features)
    workspace.connection.register("_cached", pa.table({"text_hash": cache.text_hashes}))
    workspace.define("_uncached", query("features/uncached", texts=context.text_columns))
    missing = workspace.value("select count(*) from _uncached")
    if missing:
        texts = workspace.connection.sql("from _uncached").to_arrow_reader(_CHUNK_ROWS)
        with track("tokenize", missing) as advance:
            cache.add(texts, tokenizer, advance)
    return cache, missing


def _choose_max_length(workspace: Workspace, pretrained: Pretrained) -> int:
    """The model's usual length, doubled while it cuts many texts. Short rows cost no padding."""
    sample = sample_texts(workspace)
    length, limit = min(pretrained.usual_length, _USUAL_MAX_LENGTH), pretrained.length_limit
    while length < limit:
        cut = pretrained.tokenizer(length).encode(sample)["truncated"].true_count
        if cut <= _SHARE_THAT_MAY_BE_CUT * len(sample):
            break
        length = min(2 * length, limit)
    return length


def _count_new_labels(workspace: Workspace, manifest: Manifest) -> int:
    rows = "select text_hash, label from _examples"
    if manifest.weights:
        trained_on = workspace.scan(manifest.weights.training_set.examples)
        rows += f" except select text_hash, label from {trained_on}"
    return int(workspace.value(f"select count(*) from ({rows})"))
