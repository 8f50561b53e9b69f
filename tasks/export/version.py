"""Makes a model version's folder, with its graphs and its figures."""

import shutil
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from textmill.errors import UserError
from textmill.files import move_into_place
from textmill.fingerprint import fingerprint
from textmill.models.cascade import Cascade
from textmill.models.examples import Examples
from textmill.models.folder import INT8, STUDENT, TORCH, ModelInfo
from textmill.models.network import Network
from textmill.models.objectives import learner_class
from textmill.models.pretrained import Pretrained
from textmill.models.scorer import Scorer, same_tokens
from textmill.models.threads import limit_library_threads
from textmill.models.tokenizer import text_rows
from textmill.tasks import addresses, base
from textmill.tasks.assemble import open_untrained
from textmill.tasks.context import Context
from textmill.tasks.export.baselines import measure_baselines
from textmill.tasks.export.build import Builder, Shipped
from textmill.tasks.export.card import write_card
from textmill.tasks.export.probes import with_outputs
from textmill.tasks.export.reports import measure
from textmill.tasks.export.rows import RealRows
from textmill.tasks.export.samples import divide, with_student
from textmill.tasks.features.labelled import hashed_examples
from textmill.tasks.features.tokens import Tokens
from textmill.tasks.monitor.references import stage_references
from textmill.tasks.train.outcome import SNAPSHOTS
from textmill.warehouse.manifest import Manifest, Version, Weights
from textmill.warehouse.workspace import Workspace

_LIBRARIES = ("textmill", "torch", "transformers", "tokenizers", "onnx")


def make_version(
    context: Context, workspace: Workspace, manifest: Manifest, rows: RealRows, to_try: set[str]
) -> Version:
    """`to_try` has inexact engines. A version that only waits for those keeps its folder."""
    limit_library_threads()
    spec, root = context.spec, context.store.folder
    weights = manifest.weights if spec.train else None
    waiting = addresses.wanted_version(context, manifest)
    folder = root / waiting.folder if waiting else workspace.scratch / "model"
    if own := waiting or weights:
        network, earlier = _open_own(root / own.folder, folder)
    else:
        network, earlier = _adopt(context, workspace.scratch, folder), None
    builder = Builder(network, folder)
    tokenizer, held_out = builder.tokenizer, dict[str, Examples]()
    if own and earlier and earlier.probes:
        same_tokens(tokenizer, earlier.probes, root / own.folder)
    if weights:
        tokens = Tokens(context, workspace, weights.training_set.features, tokenizer)
        splits = {split: tokens.examples(split) for split in ("validation", "test")}
        held_out = {split: examples for split, examples in splits.items() if len(examples)}
    unseen, trained_on = (
        tokenizer.tokens(with_outputs(text_rows(table), tokenizer.rules))
        for table in (rows.unseen, rows.trained_on)
    )
    samples = divide(unseen, trained_on, held_out.get("validation"), STUDENT in to_try)
    if STUDENT in to_try:
        # The reported metrics would flatter a student that had learned from their texts.
        teachable = ~rows.unseen["labelled"].fill_null(False).to_numpy()
        samples = with_student(
            samples, unseen, trained_on, teachable, builder.objective.fast_limits
        )
    kept = Shipped(waiting.engines, waiting.check) if waiting else None
    shipped = builder.build(samples, INT8 in to_try, kept)
    outputs = workspace.connection.from_arrow(builder.example_outputs())
    version = Version(
        version=waiting.version if waiting else len(manifest.versions) + 1,
        fingerprint=str(addresses.version(context, manifest)),
        created_at=datetime.now(UTC),
        base=waiting.base
        if waiting
        else weights.training_set.base
        if weights
        else base.fetch(context),
        data_fingerprint=weights.training_set.fingerprint if weights else None,
        settings_fingerprint=weights.settings if weights else fingerprint(spec.modelling),
        libraries={name: metadata.version(name) for name in _LIBRARIES},
        task=spec.task,
        text_columns=spec.text[: 1 + spec.pairs],
        output_columns=dict(zip(outputs.columns, map(str, outputs.types), strict=True)),
        fidelity=spec.export.fidelity,
        engines=shipped.engines,
        check=shipped.check,
        speeds=builder.speeds.of([TORCH, *shipped.engines]),
    )
    scorer = Scorer(folder)
    with scorer.open_engine(shipped.engines) as engine:
        if weights:
            version.reports = measure(workspace, scorer, engine, held_out, weights, version.version)
        if not waiting:
            _describe(context, workspace, version, weights, scorer.objective.info.labels)
        if not waiting or engine.name == STUDENT:
            # A student is sure in its own way, and the full engine may have to take over.
            engines = (
                [engine, engine.full] if isinstance(engine, Cascade) and not waiting else [engine]
            )
            for each in engines:
                version.references += stage_references(context, workspace, manifest, scorer, each)
    if weights and not waiting and scorer.objective.picks_labels:
        version.reports["baselines"] = measure_baselines(
            context, workspace, scorer.objective, version.version
        )
    described = (
        waiting.model_copy(
            update={
                "engines": version.engines,
                "check": version.check,
                "reports": waiting.reports | version.reports,
            }
        )
        if waiting
        else version
    )
    write_card(context, workspace, described, weights, folder)
    if weights and not waiting:
        for snapshots in (root / weights.folder, root / "training" / weights.fingerprint):
            if (snapshots / SNAPSHOTS).exists():
                shutil.copytree(snapshots / SNAPSHOTS, folder / SNAPSHOTS, dirs_exist_ok=True)
    if not waiting:
        # A folder of this number is what a run left that died before its commit.
        shutil.rmtree(root / version.folder, ignore_errors=True)
        move_into_place(folder, root / version.folder)
    return version


def _describe(
    context: Context,
    workspace: Workspace,
    version: Version,
    weights: Weights | None,
    labels: list[str],
) -> None:
    """Note what it can be traced to, and what promotion and monitoring need to know of it."""
    version.labels, version.settings = labels, context.spec.modelling
    if weights:
        version.settings, version.weights = weights.chosen, weights.fingerprint
        version.trained_because = weights.reason
        version.label_inputs = weights.training_set.label_inputs
        version.known = [workspace.write(hashed_examples(weights, "_examples"))]


def _open_own(source: Path, folder: Path) -> tuple[Network, ModelInfo]:
    info, pretrained = ModelInfo.read(source), Pretrained(source, str(source))
    network = learner_class(info.task).load(pretrained, info)
    if folder != source:
        pretrained.save(network, folder, info.model_copy(update={"probes": None, "student": None}))
    return network, info


def _adopt(context: Context, scratch: Path, folder: Path) -> Network:
    spec, pretrained = context.spec, open_untrained(context, scratch)
    if (
        pretrained.info
        and spec.task != "embed"
        and pretrained.info.tokenization.pairs != spec.pairs
    ):
        wanted = "one column" if spec.pairs else "two columns"
        raise UserError(f"The model {pretrained.name} was trained on {wanted} of `text`.")
    rules = pretrained.tokenization(spec, spec.max_length or pretrained.usual_length)
    info = ModelInfo(task=spec.task, labels=[], tokenization=rules)
    network = learner_class(spec.task).adopt(pretrained, spec, info)
    pretrained.save(network, folder, info)
    return network
