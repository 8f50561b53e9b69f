"""Judges a run's outputs by the sample that was also run in fp32, before they are published."""

from collections import defaultdict
from collections.abc import Callable

from textmill.models import fidelity
from textmill.models.folder import INEXACT, ON_GPU, STUDENT
from textmill.models.scorer import Scorer
from textmill.progress import log
from textmill.tally import Tally
from textmill.warehouse.manifest import Part
from textmill.warehouse.workspace import Workspace

_SHARE, _MOST_ROWS = 0.01, 1000
# Unlike int8, a student can be far off on new kinds of text, which one night has to show.
_LEAST_ROWS, _LEAST_ROWS_FOR_A_STUDENT = 16, 64
_RUNS_OF_EVIDENCE = 400


def lowest_checked_hash(workspace: Workspace, pending: Part, engine: str) -> str:
    """Export took its rows from the other end."""
    least = _LEAST_ROWS_FOR_A_STUDENT if engine == STUDENT else _LEAST_ROWS
    count = min(max(int(_SHARE * pending.rows), least), _MOST_ROWS)
    highest = f"select _text_hash from {workspace.scan([pending])} order by 1 desc limit {count}"
    return str(workspace.value(f"select min(_text_hash)::varchar from ({highest})"))


def accept_or_discard(workspace: Workspace, scorer: Callable[[], Scorer], number: int) -> list[str]:
    """Return the engines that missed the contract. They retire, and their outputs are discarded."""
    version, measured = workspace.store.read().version(number), defaultdict[str, Tally](Tally)
    for part in version.unchecked:
        if part.engines[0] in INEXACT:
            measured[part.engines[0]] += part.check
    evidence, missed = {}, []
    for name, check in measured.items():
        evidence[name] = [*version.recent_checks.get(name, []), check][-_RUNS_OF_EVIDENCE:]
        objective = scorer().objective
        limits = objective.fast_limits if name == STUDENT else objective.high_limits
        overflowed = any(part.overflowed for part in version.unchecked if part.engines[0] == name)
        miss = "it overflowed" if overflowed else fidelity.significant_miss(evidence[name], limits)
        if miss:
            log.warning("%s misses the contract on recent rows (%s), and is retired.", name, miss)
            missed.append(name)
    with workspace.commit() as manifest:
        version = manifest.version(number)
        version.recent_checks |= evidence
        version.outputs += [part for part in version.unchecked if part.engines[0] not in missed]
        version.unchecked = []
        for name in missed:
            if name in ON_GPU:
                version.retired_on_gpu.append(name)
            else:
                # A student's threshold was chosen with the engine after it.
                version.engines = [each for each in version.engines if each not in (STUDENT, name)]
    return missed
