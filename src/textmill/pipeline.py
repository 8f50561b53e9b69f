"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from textmill.flows.dispatch import reach
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun
from textmill.tasks.planner import Goal, Step, plan
from textmill.tasks.status import Status, status
from textmill.warehouse.reading import run_query
from textmill.warehouse.store import Store

if TYPE_CHECKING:
    import pyarrow as pa


class Pipeline:
    """A pipeline file. Each method reads the file again, so an edit takes effect at once."""

    def __init__(self, file: PipelineFile) -> None:
        self.path, self.name = file.path, file.spec.name

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Pipeline:
        """Read and check a pipeline file. A mistake in it raises `UserError`."""
        return cls(PipelineFile.read(path))

    def _context(self) -> Context:
        context = Context(PipelineFile.read(self.path))
        context.store.repair_catalog()
        return context

    def _reach(self, goal: Goal) -> list[StageRun]:
        return reach(self._context(), goal)

    @property
    def store(self) -> Store:
        return self._context().store

    def plan(self) -> list[Step]:
        """What `run` would do, and why."""
        return plan(self._context(), "run")

    def run(self) -> list[StageRun]:
        """Do all that is out of date, and return the stages that ran."""
        return self._reach("run")

    def ingest(self) -> list[StageRun]:
        """Bring the sources' views in line with their files."""
        return self._reach("ingest")

    def train(self) -> list[StageRun]:
        """Ingest, then train, export and promote a model if one is due."""
        return self._reach("train")

    def score(self) -> list[StageRun]:
        """Ingest, then score what is new with the live model. This never trains."""
        return self._reach("score")

    def predict(self, texts: str | Sequence[str | Sequence[str | None] | None]) -> pa.Table:
        """The live model's outputs for texts, or for pairs of texts. Nothing is stored."""
        from textmill.tasks.score.predict import predict

        return predict(self._context(), [texts] if isinstance(texts, str) else texts)

    def sql(self, query: str) -> pa.Table:
        """Query the warehouse. This pipeline's views need no schema prefix."""
        return run_query(self.store, query)

    def status(self) -> Status:
        """The stored rows, the live model and its metrics."""
        return status(self._context())
