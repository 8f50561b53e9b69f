"""Computes the outputs that a model version lacks, and commits them in chunks."""

import time
from collections.abc import Callable, Generator
from contextlib import closing

from textmill.models.choice import Candidates
from textmill.models.scorer import Scorer
from textmill.progress import Advance, track
from textmill.tasks.context import Context
from textmill.tasks.score.check import lowest_checked_hash
from textmill.tasks.score.work import Computed, Computer, Pending
from textmill.warehouse.manifest import Part, Unchecked, Version
from textmill.warehouse.workspace import Workspace

# A crash costs the work since the last commit. Long runs commit less often, for fewer parts.
_LEAST_COMMIT_SECONDS, _COMMIT_SHARE_OF_RUN, _MOST_PART_BYTES = 10.0, 0.05, 128 << 20


def unscored(workspace: Workspace, version: Version) -> str:
    """SQL for the rows of `_texts` that the version has no output for."""
    if not (stored := [*version.outputs, *version.unchecked]):
        return "from _texts"
    return f"from _texts anti join {workspace.scan(stored)} using (_text_hash)"


def stage_pending(workspace: Workspace, version: Version) -> Part:
    return workspace.write(f"select distinct on (_text_hash) * {unscored(workspace, version)}")


class _Pace:
    def __init__(self) -> None:
        self._start = self._last = time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        interval = max(_LEAST_COMMIT_SECONDS, _COMMIT_SHARE_OF_RUN * (now - self._start))
        if due := now - self._last > interval:
            self._last = now
        return due


def compute(
    context: Context,
    workspace: Workspace,
    scorer: Callable[[], Scorer],
    version: Version,
    staged: Part,
) -> None:
    assert context.spec.score
    candidates = Candidates(
        context.spec.score.device,
        tuple(context.engines_of(version)),
        tuple(context.gpu_engines_of(version)),
        context.store.folder / "cache" / "engines" / f"{version.version}-{version.fingerprint}",
    )
    checked_from = lowest_checked_hash(workspace, staged, candidates.on_cpu[0])
    pending = Pending(workspace.path(staged), staged.rows, checked_from)
    with track("score", pending.rows) as advance:
        if context.open_cluster:
            # Imported only now, since it loads Dask.
            from textmill.tasks.score.shards import on_cluster

            folder = context.store.folder / version.folder
            groups = _paced(on_cluster(context.open_cluster, folder, candidates, pending), advance)
        else:
            groups = _in_this_process(workspace, scorer(), candidates, pending, advance)
        with closing(groups):
            for parts in groups:
                with workspace.commit() as manifest:
                    manifest.version(version.version).unchecked += parts


def _paced(
    parts: Generator[Unchecked, None, None], advance: Advance
) -> Generator[list[Unchecked], None, None]:
    pace, waiting = _Pace(), []
    with closing(parts):
        for part in parts:
            waiting.append(part)
            advance(part.rows)
            if pace.is_due():
                yield waiting
                waiting = []
    if waiting:
        yield waiting


def _in_this_process(
    workspace: Workspace, scorer: Scorer, candidates: Candidates, pending: Pending, advance: Advance
) -> Generator[list[Unchecked], None, None]:
    connection, pace, waiting = workspace.connection, _Pace(), list[Computed]()
    with (
        connection.cursor() as reader,
        closing(Computer(scorer, candidates, pending, reader)) as computer,
    ):
        for computed in computer.compute(reader, pending, range(pending.rows), advance):
            waiting.append(computed)
            if pace.is_due() or sum(each.outputs.nbytes for each in waiting) > _MOST_PART_BYTES:
                yield [computer.write(connection, waiting, workspace.scratch)]
                waiting = []
        if waiting:
            yield [computer.write(connection, waiting, workspace.scratch)]
