"""Makes a model version's folder, with its graphs and its figures, or adds graphs to one."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from textmill.errors import UserError
from textmill.files import move_into_place
from textmill.fingerprint import fingerprint
from textmill.models.batch import TokenBatch
from textmill.models.cascade import Cascade
from textmill.models.examples import Examples
from textmill.models.folder import INT8, STUDENT, TORCH, ModelInfo, explaining_damage
from textmill.models.network import Network
from textmill.models.objectives import learner_class
from textmill.models.pretrained import Pretrained
from textmill.models.scorer import Scorer
from textmill.models.threads import limit_library_threads
from textmill.models.tokenizer import Tokenizer, text_rows
from textmill.tally import Tally
from textmill.tasks import addresses, base
from textmill.tasks.assemble import open_untrained
from textmill.tasks.context import Context
from textmill.tasks.export.baselines import measure_baselines
from textmill.tasks.export.build import Builder, Shipped
from textmill.tasks.export.card import write_card
from textmill.tasks.export.probes import require_unchanged, with_outputs
from textmill.tasks.export.reports import measure
from textmill.tasks.export.rows import RealRows
from textmill.tasks.export.samples import Samples, divide, with_student
from textmill.tasks.features.labelled import hashed_examples
from textmill.tasks.features.tokens import Tokens
from textmill.tasks.monitor.references import stage_references
from textmill.tasks.train.outcome import SNAPSHOTS
from textmill.warehouse.manifest import Manifest, Part, Version, Weights
from textmill.warehouse.workspace import Workspace

_LIBRARIES = ("textmill", "torch", "transformers", "tokenizers", "onnx")


@dataclass(frozen=True)
class Gains:
    """What a later export adds to a version."""

    engines: list[str]
    check: Tally
    speeds: dict[str, float]
    reports: dict[str, list[Part]]
    references: list[Part]

    def add_to(self, version: Version) -> None:
        version.engines = list(dict.fromkeys([*self.engines, *version.engines]))
        version.check = self.check
        version.speeds |= self.speeds
        version.reports |= self.reports
        version.references += self.references


def make_version(
    context: Context, workspace: Workspace, manifest: Manifest, rows: RealRows, to_try: set[str]
) -> Version:
    """A new one, in its place. `to_try` has inexact engines."""
    limit_library_threads()
    spec, root, folder = context.spec, context.store.folder, workspace.scratch / "model"
    weights = manifest.weights if spec.train else None
    if weights:
        network = _copy_own(root / weights.folder, folder)
    else:
        network = _adopt(context, workspace.scratch, folder)
    builder = Builder(network, folder)
    held_out = _held_out(context, workspace, weights, builder.tokenizer)
    shipped = builder.build(_samples(builder, rows, held_out, to_try), INT8 in to_try)
    outputs = workspace.connection.from_arrow(builder.example_outputs())
    version = Version(
        version=len(manifest.versions) + 1,
        fingerprint=str(addresses.version(context, manifest)),
        created_at=datetime.now(UTC),
        base=weights.training_set.base if weights else base.fetch(context),
        data_fingerprint=weights.training_set.fingerprint if weights else None,
        settings_fingerprint=weights.settings if weights else fingerprint(spec.modelling),
        libraries={name: metadata.version(name) for name in _LIBRARIES},
        settings=spec.modelling,
        labels=builder.objective.info.labels,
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
        # A student is sure in its own way, and the full engine may have to take over.
        for each in [engine, engine.full] if isinstance(engine, Cascade) else [engine]:
            version.references += stage_references(context, workspace, manifest, scorer, each)
    if weights:
        _trace_to_training(workspace, version, weights)
        _copy_snapshots(root, weights, folder)
        if scorer.objective.picks_labels:
            version.reports["baselines"] = measure_baselines(
                context, workspace, scorer.objective, version.version
            )
    write_card(context, workspace, version, weights, folder)
    # A folder of this number is what a run left that died before its commit.
    shutil.rmtree(root / version.folder, ignore_errors=True)
    move_into_place(folder, root / version.folder)
    return version


def add_engines(
    context: Context,
    workspace: Workspace,
    manifest: Manifest,
    rows: RealRows,
    to_try: set[str],
    version: Version,
) -> Gains:
    """Try these inexact engines in the folder of a version that waited for rows."""
    limit_library_threads()
    folder = context.store.folder / version.folder
    weights = manifest.weights if context.spec.train else None
    _, network, _ = _open_own(folder)
    builder = Builder(network, folder)
    held_out = _held_out(context, workspace, weights, builder.tokenizer)
    samples = _samples(builder, rows, held_out, to_try)
    shipped = builder.build(samples, INT8 in to_try, Shipped(version.engines, version.check))
    scorer, reports, references = Scorer(folder), {}, []
    with scorer.open_engine(shipped.engines) as engine:
        if weights:
            reports = measure(workspace, scorer, engine, held_out, weights, version.version)
        if engine.name == STUDENT:
            references = stage_references(context, workspace, manifest, scorer, engine)
    gains = Gains(
        engines=[name for name in shipped.engines if name in to_try],
        check=shipped.check,
        speeds=builder.speeds.of([TORCH, *shipped.engines]),
        reports=reports,
        references=references,
    )
    gains.add_to(described := version.model_copy(deep=True))
    write_card(context, workspace, described, weights, folder)
    return gains


def _held_out(
    context: Context, workspace: Workspace, weights: Weights | None, tokenizer: Tokenizer
) -> dict[str, Examples]:
    if not weights:
        return {}
    tokens = Tokens(context, workspace, weights.training_set.features, tokenizer)
    splits = {split: tokens.examples(split) for split in ("validation", "test")}
    return {split: examples for split, examples in splits.items() if len(examples)}


def _samples(
    builder: Builder, rows: RealRows, held_out: dict[str, Examples], to_try: set[str]
) -> Samples:
    def tokens(table: pa.Table) -> TokenBatch:
        return builder.tokenizer.tokens(with_outputs(text_rows(table), builder.tokenizer.rules))

    unseen, trained_on = tokens(rows.unseen), tokens(rows.trained_on)
    samples = divide(unseen, trained_on, held_out.get("validation"), STUDENT in to_try)
    if STUDENT not in to_try:
        return samples
    # The reported metrics would flatter a student that had learned from their texts.
    teachable = ~rows.unseen["labelled"].fill_null(False).to_numpy()
    return with_student(samples, unseen, trained_on, teachable, builder.objective.fast_limits)


def _trace_to_training(workspace: Workspace, version: Version, weights: Weights) -> None:
    """With what promotion and monitoring need to know of its examples."""
    version.settings, version.weights = weights.chosen, weights.fingerprint
    version.trained_because = weights.reason
    version.label_inputs = weights.training_set.label_inputs
    version.known = [workspace.write(hashed_examples(weights, "_examples"))]


def _copy_snapshots(root: Path, weights: Weights, folder: Path) -> None:
    for source in (root / weights.folder, root / "training" / weights.fingerprint):
        if (source / SNAPSHOTS).exists():
            shutil.copytree(source / SNAPSHOTS, folder / SNAPSHOTS, dirs_exist_ok=True)


def _open_own(folder: Path) -> tuple[Pretrained, Network, ModelInfo]:
    info = ModelInfo.read(folder)
    with explaining_damage(folder, "its PyTorch model"):
        pretrained = Pretrained(folder, str(folder))
        network = learner_class(info.task).load(pretrained, info)
    require_unchanged(network, folder, info)
    return pretrained, network, info


def _copy_own(source: Path, folder: Path) -> Network:
    pretrained, network, info = _open_own(source)
    pretrained.save(network, folder, info.model_copy(update={"probes": None, "student": None}))
    return network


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
