"""The export stage: turn weights into a model version, or give a waiting one a faster graph."""

import shutil
from pathlib import Path

from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INT8, STUDENT, TORCH, ModelInfo
from textmill.models.objectives import objective_class
from textmill.tasks import addresses, base
from textmill.tasks.context import Context, Outcome
from textmill.tasks.export.rows import pick_rows
from textmill.warehouse.manifest import Version
from textmill.warehouse.workspace import Workspace

_ALLOWED = {"exact": [], "high": [INT8], "fast": [INT8, STUDENT]}
_WAITS = {
    INT8: f"int8 waits for over {LEAST_CHECK_ROWS} distinct unseen rows",
    STUDENT: "a student waits for more distinct unseen rows",
}
_MISSED = {INT8: "no int8 graph kept the contract", STUDENT: "no student pays, so `fast` is `high`"}


def run(context: Context) -> Outcome:
    store, always_exact = context.store, objective_class(context.spec.task).always_exact
    if not context.spec.train and not addresses.version(context, store.read()):
        base.fetch(context)
    manifest = store.read()
    weights = manifest.weights if context.spec.train else None
    version = waiting = addresses.wanted_version(context, manifest)
    with Workspace.open(store) as workspace:
        rows = pick_rows(context, workspace, manifest, weights.training_set if weights else None)
        wanted = [] if always_exact else _ALLOWED[context.spec.export.fidelity]
        if waiting and waiting.has_tried_int8:
            wanted = [each for each in wanted if each != INT8]
        last_try = waiting.rows_at_last_student if waiting else 0
        suffice = {INT8: rows.suffice_for_int8, STUDENT: rows.suffice_for_a_student(last_try)}
        to_try = {each for each in wanted if suffice[each]}
        # These load torch, which a night that still has too few rows does without.
        gains = None
        if not version:
            from textmill.tasks.export.version import make_version

            version = make_version(context, workspace, manifest, rows, to_try)
        elif to_try:
            from textmill.tasks.export.version import add_engines

            gains = add_engines(context, workspace, manifest, rows, to_try, version)
        wanted = [] if TORCH in version.engines else wanted
        with workspace.commit() as latest:
            if not waiting:
                latest.versions.append(version)
            # A scoring run may have stored outputs meanwhile, so only export's own fields are set.
            stored = latest.version(version.version)
            if gains:
                gains.add_to(stored)
            stored.has_tried_int8 |= INT8 in to_try
            waits = set(wanted) - to_try
            if STUDENT in to_try:
                stored.rows_at_last_student = len(rows.unseen)
                if rows.may_grow and STUDENT not in stored.engines:
                    waits.add(STUDENT)
            stored.awaits_rows = addresses.scoring_inputs(context, manifest) if waits else None
            if weights and latest.weights:
                latest.weights.folder = version.folder
    if weights:
        shutil.rmtree(store.folder / "training" / weights.fingerprint, ignore_errors=True)
    summary = _summary(store.folder / stored.folder, stored, wanted, to_try)
    return Outcome(summary, rows_in=len(rows.unseen))


def _summary(folder: Path, version: Version, wanted: list[str], tried: set[str]) -> str:
    notes = [
        (_MISSED if each in tried else _WAITS)[each]
        for each in wanted
        if each not in version.engines
    ]
    engine = version.engines[0]
    if engine == STUDENT and (student := ModelInfo.read(folder).student):
        engine += f" for about {student.share:.0%} of the work, and {version.engines[1]}"
    return "; ".join([f"version {version.version} runs on {engine}: {version.check}", *notes])
