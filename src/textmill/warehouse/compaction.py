"""Keeps tables that grow every night in few files."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from textmill.warehouse.manifest import Part
from textmill.warehouse.workspace import Workspace

# Every query opens each file, and a merge has to stay cheap.
_SMALL_BYTES, _PARTS_IN_A_MERGE = 8 << 20, 8
_LOG_ROWS_PER_PART = 10_000

P = TypeVar("P", bound=Part)


class Compactor:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._merged: dict[tuple[str, ...], Part] = {}

    def compact(self, parts: Sequence[Part]) -> list[Part]:
        return self.compact_as(parts, lambda merged: merged)

    def compact_as(self, parts: Sequence[P], describe: Callable[[Part], P]) -> list[P]:
        """The same rows in the same order, with each run of small parts staged as one."""
        return [
            part
            for run, merges in self._runs(parts)
            for part in ([describe(self._merge(run))] if merges else run)
        ]

    def _runs(self, parts: Sequence[P]) -> Iterator[tuple[list[P], bool]]:
        def is_small(part: Part) -> bool:
            return self._workspace.path(part).stat().st_size < _SMALL_BYTES

        for small, group in groupby(parts, is_small):
            run = list(group)
            yield run, small and len(run) >= _PARTS_IN_A_MERGE

    def _merge(self, parts: Sequence[Part]) -> Part:
        """Tables that share their parts go on sharing them."""
        if (names := tuple(part.name for part in parts)) not in self._merged:
            self._merged[names] = self._workspace.write(f"from {self._workspace.scan(parts)}")
        return self._merged[names]


def append_rows(workspace: Workspace, log: list[Part], rows: str) -> None:
    """Add a few rows to a list of parts, within a commit."""
    if log and log[-1].rows < _LOG_ROWS_PER_PART:
        rows = f"from {workspace.scan([log.pop()])} union all {rows}"
    log.append(workspace.write(rows))
