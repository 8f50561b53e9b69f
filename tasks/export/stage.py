"""The export stage: turn weights into a model version, or give a waiting one its int8 graph."""

import shutil
from datetime import UTC, datetime
from importlib import metadata

from textmill.files import move_into_place
from textmill.fingerprint import fingerprint
from textmill.models.batch import TokenBatch
from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INT8, TORCH, ModelInfo
from textmill.models.scorer import Scorer, same_tokens
from textmill.models.tokenizer import text_rows
from textmill.tasks import addresses
from textmill.tasks.context import Context, Outcome
from textmill.tasks.export.reports import measure
from textmill.tasks.export.rows import RealRows, pick_rows
from textmill.tasks.export.samples import divide
from textmill.tasks.features.labels import targets_of
from textmill.warehouse.manifest import Manifest, Version, Weights
from textmill.warehouse.workspace import Workspace

_LIBRARIES = ("textmill", "torch", "transformers", "tokenizers", "onnx")


def run(context: Context) -> Outcome:
    store, wants_int8 = context.store, context.spec.export.fidelity == "high"
    if not context.spec.train and not addresses.version(context, store.read()):
        context.fetch_base()
    manifest = store.read()
    weights = manifest.weights if context.spec.train else None
    waiting = addresses.wanted_version(context, manifest)
    with Workspace.open(store) as workspace:
        rows = pick_rows(context, workspace, manifest, weights.training_set if weights else None)
        too_few = wants_int8 and not rows.are_enough
        if waiting and too_few:
            version = waiting
        else:
            version = _export(context, workspace, manifest, weights, waiting, rows)
        with workspace.commit() as latest:
            if not waiting:
                latest.versions.append(version)
            # A scoring run may have stored outputs meanwhile, so only export's own fields are set.
            stored = latest.version(version.version)
            stored.engines, stored.check, stored.reports = (
                version.engines,
                version.check,
                version.reports,
            )
            too_few = too_few and TORCH not in version.engines
            stored.awaits_rows = addresses.scoring_inputs(context, manifest) if too_few else None
            if weights and latest.weights:
                latest.weights.folder = version.folder
    if weights:
        shutil.rmtree(store.folder / "training" / weights.fingerprint, ignore_errors=True)
    summary = f"version {version.version} runs on {version.engines[0]}: {version.check}"
    if too_few:
        summary += f"; int8 waits for over {LEAST_CHECK_ROWS} distinct unseen rows"
    elif wants_int8 and version.engines[0] != INT8:
        summary += "; no int8 graph kept the contract"
    return Outcome(summary, rows_in=len(rows.unseen))


def _export(
    context: Context,
    workspace: Workspace,
    manifest: Manifest,
    weights: Weights | None,
    waiting: Version | None,
    rows: RealRows,
) -> Version:
    # These load torch, which a night that still has too few rows does without.
    from textmill.models.pretrained import Pretrained
    from textmill.tasks.export.build import Builder

    spec, root = context.spec, context.store.folder
    if waiting:
        base, source = waiting.base, root / waiting.folder
    elif weights:
        base, source = weights.training_set.base, root / weights.folder
    else:
        base, source = context.fetch_base()
    pretrained = Pretrained(source, base.name, context.pairs)
    network, labels = pretrained.with_own_head()
    folder = source if waiting else workspace.scratch / "model"
    if not waiting:
        length = weights.training_set.max_length if weights else spec.max_length
        pretrained.save(network, folder, spec.task, labels, length or pretrained.usual_length)

    builder = Builder(network, folder)
    if (waiting or weights) and (earlier := ModelInfo.read(source).probes):
        same_tokens(builder.tokenizer, earlier, source)
    unseen, trained_on = (
        TokenBatch.from_arrow(builder.tokenizer.encode(text_rows(table)))
        for table in (rows.unseen, rows.trained_on)
    )
    samples = divide(unseen, targets_of(rows.unseen["label"], labels), trained_on)
    shipped = builder.build(samples, try_int8=spec.export.fidelity == "high" and rows.are_enough)

    number = waiting.version if waiting else len(manifest.versions) + 1
    version = Version(
        version=number,
        fingerprint=str(addresses.version(context, manifest)),
        created_at=datetime.now(UTC),
        base=base,
        data_fingerprint=weights.training_set.fingerprint if weights else None,
        settings_fingerprint=weights.settings
        if weights
        else fingerprint(spec.task, spec.max_length),
        libraries={name: metadata.version(name) for name in _LIBRARIES},
        text_columns=spec.text,
        fidelity=spec.export.fidelity,
        engines=shipped.engines,
        check=shipped.check,
        reports=measure(workspace, Scorer(folder), shipped.engines, weights, number)
        if weights
        else {},
    )
    if not waiting:
        # A folder of this number is what a run left that died before its commit.
        shutil.rmtree(root / version.folder, ignore_errors=True)
        move_into_place(folder, root / version.folder)
    return version
