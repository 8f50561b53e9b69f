"""Checks a sample of a run's int8 outputs against fp32 before they are published."""

import numpy as np

from textmill.models import fidelity
from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import INT8
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import log
from textmill.warehouse.manifest import Version
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

_SHARE, _LEAST_ROWS, _MOST_ROWS = 0.01, 16, 1000
_RUNS_OF_EVIDENCE = 400


def _sample(workspace: Workspace, scorer: Scorer, version: Version) -> TokenBatch:
    computed = sum(part.rows for part in version.unchecked)
    rows = query(
        "score/check_sample",
        outputs=workspace.scan(version.unchecked),
        engine=literal(INT8),
        limit=int(np.clip(_SHARE * computed, _LEAST_ROWS, _MOST_ROWS)),
    )
    return scorer.tokenizer.tokens(text_rows(workspace.table(rows)))


def accept_or_discard(workspace: Workspace, scorer: Scorer, engine: Engine, number: int) -> bool:
    """Whether the unchecked outputs were accepted. A miss discards them, and retires int8."""
    version = workspace.store.read().version(number)
    evidence, miss = version.evidence, None
    sample = _sample(workspace, scorer, version)
    if len(sample) and engine.name != INT8:
        # Another machine left int8 outputs that this one cannot repeat, and so cannot check.
        with workspace.commit() as manifest:
            manifest.version(number).unchecked = []
        return False
    if len(sample):
        with scorer.open_engine([name for name in version.engines if name != INT8]) as exact:
            # A row's output depends on nothing else, so this repeats what was stored.
            measured = scorer.objective.compare(exact.run(sample), engine.run(sample), sample)
        evidence = [*evidence, measured][-_RUNS_OF_EVIDENCE:]
        miss = fidelity.significant_miss(evidence, scorer.objective.tolerance)
    with workspace.commit() as manifest:
        version = manifest.version(number)
        if miss:
            version.engines.remove(INT8)
        else:
            version.outputs += version.unchecked
        version.unchecked, version.evidence = [], evidence
    if miss:
        log.warning("int8 misses the contract on recent rows (%s). fp32 takes over.", miss)
    return not miss
