"""The export stage: turn weights into a model version, or give a waiting one a faster graph."""

import shutil

from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INT8, STUDENT, TORCH, ModelInfo
from textmill.models.objectives import objective_class
from textmill.tasks import addresses, base
from textmill.tasks.context import Context, Outcome
from textmill.tasks.export.rows import pick_rows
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
    waiting = addresses.wanted_version(context, manifest)
    with Workspace.open(store) as workspace:
        rows = pick_rows(context, workspace, manifest, weights.training_set if weights else None)
        wanted = [] if always_exact else _ALLOWED[context.spec.export.fidelity]
        if waiting and waiting.has_tried_int8:
            wanted = [each for each in wanted if each != INT8]
        last_try = waiting.rows_at_last_student if waiting else 0
        suffice = {INT8: rows.suffice_for_int8, STUDENT: rows.suffice_for_a_student(last_try)}
        to_try = {each for each in wanted if suffice[each]}
        if waiting and not to_try:
            version = waiting
        else:
            # This loads torch, which a night that still has too few rows does without.
            from textmill.tasks.export.version import make_version

            version = make_version(context, workspace, manifest, rows, to_try)
        wanted = [] if TORCH in version.engines else wanted
        with workspace.commit() as latest:
            if not waiting:
                latest.versions.append(version)
            # A scoring run may have stored outputs meanwhile, so only export's own fields are set.
            stored = latest.version(version.version)
            if waiting and version is not waiting:
                gained = [each for each in version.engines if each in to_try]
                stored.engines = list(dict.fromkeys([*gained, *stored.engines]))
                stored.check = version.check
                stored.speeds |= version.speeds
                stored.reports |= version.reports
                stored.references += version.references
            stored.has_tried_int8 |= INT8 in to_try
            waits = set(wanted) - to_try
            if STUDENT in to_try:
                stored.rows_at_last_student = len(rows.unseen)
                waits |= {STUDENT} - set(version.engines) if rows.may_grow else set()
            stored.awaits_rows = addresses.scoring_inputs(context, manifest) if waits else None
            if weights and latest.weights:
                latest.weights.folder = version.folder
    if weights:
        shutil.rmtree(store.folder / "training" / weights.fingerprint, ignore_errors=True)
    notes = [
        (_MISSED if each in to_try else _WAITS)[each]
        for each in wanted
        if each not in version.engines
    ]
    engine = version.engines[0]
    if engine == STUDENT and (student := ModelInfo.read(store.folder / version.folder).student):
        engine += f" for about {student.share:.0%} of the work, and {version.engines[1]}"
    summary = "; ".join([f"version {version.version} runs on {engine}: {version.check}", *notes])
    return Outcome(summary, rows_in=len(rows.unseen))
