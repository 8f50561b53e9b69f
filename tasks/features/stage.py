"""The features stage: labelled rows get their splits, and new texts get their tokens."""

import shutil
from collections.abc import Iterator

from textmill.files import move_into_place
from textmill.fingerprint import fingerprint
from textmill.models.objectives import objective_class
from textmill.models.pretrained import Pretrained
from textmill.progress import log
from textmill.spec.schema import Spec
from textmill.tasks import addresses, base
from textmill.tasks.assemble import open_base, write_words
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.check import check_data, sample_texts
from textmill.tasks.features.examples import build_examples
from textmill.tasks.features.labelled import count_unknown
from textmill.tasks.features.labels import count_classes
from textmill.tasks.features.tokens import Tokens
from textmill.warehouse.compaction import Compactor
from textmill.warehouse.manifest import TrainingSet
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_USUAL_MAX_LENGTH, _PRETRAINING_LENGTH = 512, 128
_SHARE_THAT_MAY_BE_CUT = 0.01
_CHARACTERS_FOR_A_VOCABULARY = 200_000_000


def run(context: Context) -> Outcome:
    spec, manifest, root = context.spec, context.store.read(), context.store.folder
    with Workspace.open(context.store) as workspace:
        examples, new_splits = build_examples(context, workspace, manifest)
        classes = count_classes(workspace, spec)
        data = fingerprint(workspace.rows(query("features/fingerprint")))
        start = base.fetch(context)
        manifest.hub_commits = context.store.read().hub_commits
        words = start.words and _words_folder(context, workspace, start.identity, data)
        pretrained = open_base(context, root / words if words else None)
        max_length = spec.max_length or _choose_max_length(spec, workspace, pretrained)
        tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, max_length))
        features = addresses.feature_cache(pretrained.tokenizer_fingerprint, tokenizer.rules)
        tokenized = Tokens(context, workspace, features, tokenizer).computed
        counts = dict(workspace.rows("select split, count(*) from _examples group by split"))
        _warn_of_empty_splits(context, counts)
        training_set = TrainingSet(
            inputs=addresses.training_inputs(context, manifest),
            label_inputs=addresses.label_inputs(context, manifest),
            fingerprint=data,
            examples=examples,
            check=[check_data(workspace, tokenizer, list(classes.values()), spec.task)],
            new_labels=count_unknown(workspace, manifest, "_examples"),
            labels=objective_class(spec.task).output_names(list(classes)),
            base=start,
            words_folder=words,
            max_length=max_length,
            features=features,
        )
        with workspace.commit() as latest:
            latest.training_set = training_set
            latest.splits = Compactor(workspace).compact([*latest.splits, *new_splits])
            trained = latest.weights
            if trained and trained.fingerprint == addresses.weights(context, training_set):
                # A reworded query that gives the same rows is no change of settings.
                trained.settings = addresses.training_settings(context, training_set)
    for unused in set(root.glob("words/*")) - {root / (words or "")}:
        shutil.rmtree(unused, ignore_errors=True)
    sizes = ", ".join(
        f"{counts.get(split, 0):,} {split}" for split in ("train", "validation", "test")
    )
    in_classes = f" in {len(classes)} classes" if classes else ""
    summary = f"{sizes} rows{in_classes}; {tokenized:,} texts tokenized"
    return Outcome(summary, rows_in=sum(counts.values()), rows_computed=tokenized)


def _words_folder(context: Context, workspace: Workspace, identity: object, data: str) -> str:
    """It is kept, since learning a vocabulary twice need not give the same one."""
    wanted = base.vocabulary_of(context)
    learned = data if wanted and wanted.train else None
    name = f"words/{fingerprint(identity, learned, context.spec.max_length)}"

    def texts() -> Iterator[str]:
        rows = query(
            "features/vocabulary_texts",
            texts=context.text_columns,
            characters=_CHARACTERS_FOR_A_VOCABULARY,
        )
        for batch in workspace.connection.sql(rows).to_arrow_reader(1024):
            yield from batch[0].to_pylist()

    if not context.has_folder(name):
        write_words(context, workspace.scratch / "words", texts())
        move_into_place(workspace.scratch / "words", context.store.folder / name)
    return name


def _warn_of_empty_splits(context: Context, counts: dict[str, int]) -> None:
    train = context.spec.train
    assert train
    costs = {"validation": "the last weights are kept", "test": "there are no test figures"}
    for split, cost in costs.items():
        if split not in counts and (getattr(train, split) or getattr(train.split, split)):
            cause = f"train.{split} gives none" if getattr(train, split) else "too few differ"
            log.warning("There are no %s rows (%s), so %s.", split, cause, cost)


def _choose_max_length(spec: Spec, workspace: Workspace, pretrained: Pretrained) -> int:
    """The model's usual length, doubled while it cuts many texts. Short rows cost no padding."""
    sample, limit = sample_texts(workspace), pretrained.length_limit
    if spec.task == "pretrain":
        return min(_PRETRAINING_LENGTH, limit)
    length = min(pretrained.usual_length, _USUAL_MAX_LENGTH)
    while length < limit:
        tokens = pretrained.tokenizer(pretrained.tokenization(spec, length)).encode(sample)
        if tokens["truncated"].true_count <= _SHARE_THAT_MAY_BE_CUT * len(sample):
            break
        length = min(2 * length, limit)
    return length
