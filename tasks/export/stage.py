"""The export stage: turn weights into a model version, or give a waiting one its int8 graph."""

import shutil

from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INT8, TORCH
from textmill.models.objectives import objective_class
from textmill.tasks import addresses, base
from textmill.tasks.context import Context, Outcome
from textmill.tasks.export.rows import pick_rows
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    store, may_quantize = context.store, objective_class(context.spec.task).tolerance > 0
    wants_int8 = may_quantize and context.spec.export.fidelity == "high"
    if not context.spec.train and not addresses.version(context, store.read()):
        base.fetch(context)
    manifest = store.read()
    weights = manifest.weights if context.spec.train else None
    waiting = addresses.wanted_version(context, manifest)
    with Workspace.open(store) as workspace:
        rows = pick_rows(context, workspace, manifest, weights.training_set if weights else None)
        too_few = wants_int8 and not rows.are_enough
        if waiting and too_few:
            version = waiting
        else:
            # This loads torch, which a night that still has too few rows does without.
            from textmill.tasks.export.version import make_version

            try_int8 = wants_int8 and not too_few
            version = make_version(context, workspace, manifest, rows, try_int8)
        with workspace.commit() as latest:
            if not waiting:
                latest.versions.append(version)
            # A scoring run may have stored outputs meanwhile, so only export's own fields are set.
            stored = latest.version(version.version)
            if version is not waiting:
                stored.engines, stored.check = version.engines, version.check
                stored.reports |= version.reports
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
