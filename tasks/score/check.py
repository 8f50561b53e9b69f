"""Checks a sample of a run's outputs against fp32 before they are published."""

import numpy as np

from textmill.models import fidelity
from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import INEXACT, INT8, STUDENT
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import log
from textmill.tally import Tally
from textmill.warehouse.manifest import Version
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

_SHARE, _MOST_ROWS = 0.01, 1000
# Unlike int8, a student can be far off on new kinds of text, which one night has to show.
_LEAST_ROWS = {INT8: 16, STUDENT: 64}
_RUNS_OF_EVIDENCE = 400


def _sample(workspace: Workspace, scorer: Scorer, engine: Engine, version: Version) -> TokenBatch:
    computed = sum(part.rows for part in version.unchecked)
    rows = query(
        "score/check_sample",
        outputs=workspace.scan(version.unchecked),
        engines=", ".join(map(literal, engine.names)),
        limit=int(np.clip(_SHARE * computed, _LEAST_ROWS[engine.name], _MOST_ROWS)),
    )
    return scorer.tokenizer.tokens(text_rows(workspace.table(rows)))


def _measure(
    workspace: Workspace, scorer: Scorer, engine: Engine, version: Version
) -> Tally | None:
    if engine.name not in INEXACT or not len(sample := _sample(workspace, scorer, engine, version)):
        return None
    with scorer.open_engine([name for name in version.engines if name not in INEXACT]) as exact:
        # A row's output depends on nothing else, so this repeats what was stored.
        return scorer.objective.compare(exact.run(sample), engine.run(sample), sample)


def accept_or_discard(workspace: Workspace, scorer: Scorer, engine: Engine, number: int) -> bool:
    """Whether the unchecked outputs were accepted. A miss discards them, and retires the engine."""
    version, objective = workspace.store.read().version(number), scorer.objective
    used = workspace.rows(f"select distinct engine from {workspace.scan(version.unchecked)}")
    if any(name in INEXACT and name not in engine.names for (name,) in used):
        # Another machine left outputs that this one cannot repeat, and so cannot check.
        with workspace.commit() as manifest:
            manifest.version(number).unchecked = []
        return False
    evidence, miss = version.recent_checks.get(engine.name, []), None
    if measured := _measure(workspace, scorer, engine, version):
        evidence = [*evidence, measured][-_RUNS_OF_EVIDENCE:]
        limits = objective.fast_limits if engine.name == STUDENT else objective.high_limits
        miss = fidelity.significant_miss(evidence, limits)
    with workspace.commit() as manifest:
        version = manifest.version(number)
        if measured:
            version.recent_checks[engine.name] = evidence
        if miss:
            # A student's threshold was chosen with the engine after it.
            version.engines = [
                each for each in version.engines if each not in (STUDENT, engine.name)
            ]
        else:
            version.outputs += version.unchecked
        version.unchecked = []
    if miss:
        log.warning(
            "%s misses the contract on recent rows (%s). %s takes over.",
            *(engine.name, miss, version.engines[0]),
        )
    return not miss
