"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from textmill.errors import TextmillError, UserError
from textmill.flows.dispatch import reach
from textmill.flows.secrets import with_secrets
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.asking import Session, open_session, run_query
from textmill.tasks.context import Context
from textmill.tasks.estimates import with_estimates
from textmill.tasks.executor import StageRun
from textmill.tasks.health import Health, check_health
from textmill.tasks.planner import Goal, Step, plan
from textmill.tasks.registry import live
from textmill.tasks.status import Status, status
from textmill.tasks.trial import trial_store
from textmill.tasks.upgrade import make_current
from textmill.tasks.upkeep.garbage import collect
from textmill.warehouse.queries import literal, query
from textmill.warehouse.store import Store

if TYPE_CHECKING:
    import pyarrow as pa


class Pipeline:
    """A pipeline file. Each method reads the file again, so an edit takes effect at once."""

    def __init__(self, file: PipelineFile, trial: bool = False) -> None:
        self.path, self.name, self._is_trial = file.path, file.spec.name, trial

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Pipeline:
        """Read and check a pipeline file. A mistake in it raises `UserError`."""
        return cls(PipelineFile.read(path))

    @property
    def trial(self) -> Pipeline:
        """The last run with a `limit`, for `sql`, `predict` and `status`."""
        return Pipeline(PipelineFile.read(self.path), trial=True)

    def _context(self) -> Context:
        context = Context(PipelineFile.read(self.path))
        if self._is_trial:
            context.store = trial_store(context.store)
        make_current(context)
        return context

    def _reach(self, goal: Goal, limit: int | None) -> list[StageRun]:
        return reach(PipelineFile.read(self.path), goal, limit)

    @property
    def store(self) -> Store:
        return self._context().store

    def plan(self) -> list[Step]:
        """What `run` would do and why, with rough estimates of time and disk."""
        context = self._context()
        with with_secrets(context.file):
            return with_estimates(context, plan(context, "run"))

    def run(self, limit: int | None = None) -> list[StageRun]:
        """Do all that is out of date, and return the stages that ran.

        With `limit`, here and below, it is a trial on that many rows of each source, which leaves
        the real tables as they are.
        """
        return self._reach("run", limit)

    def ingest(self, limit: int | None = None) -> list[StageRun]:
        """Bring the sources' views in line with their files."""
        return self._reach("ingest", limit)

    def train(self, limit: int | None = None) -> list[StageRun]:
        """Ingest, then train, export and promote a model if one is due."""
        return self._reach("train", limit)

    def score(self, limit: int | None = None) -> list[StageRun]:
        """Ingest, then score what is new with the live model. This never trains."""
        return self._reach("score", limit)

    def retrain(self) -> list[StageRun]:
        """Train now, whatever the `retrain` rules say, unless the training data is unchanged."""
        return self._reach("retrain", None)

    def export_job(self, folder: str | os.PathLike[str]) -> list[StageRun]:
        """Write all that a training needs to a new folder, for `textmill job run`."""
        from textmill.tasks.train.elsewhere import export_job, require_free

        require_free(Path(folder))
        stages = self._reach("prepare", None)
        export_job(self._context(), Path(folder).resolve())
        return stages

    def import_job(self, folder: str | os.PathLike[str]) -> list[StageRun]:
        """Make a finished job's model a new version, which then faces the usual promotion."""
        from textmill.tasks.train.elsewhere import import_job

        if not (context := self._context()).spec.train:
            raise UserError(f"{self.path.name} has no `train:` section, so no job to import.")
        import_job(context, Path(folder))
        return self._reach("release", None)

    def promote(self, version: int) -> list[StageRun]:
        """Make a version the live one, whatever its verdict, and publish its predictions."""
        live.promote(self._context(), version)
        return self._reach("publish", None)

    def rollback(self) -> list[StageRun]:
        """Return to the version that was live before, and publish its predictions."""
        live.roll_back(self._context())
        return self._reach("publish", None)

    def deliver(self) -> list[StageRun]:
        """Compare each place of `score.write_to` with all predictions, and mend what differs."""
        context = self._context()
        if not context.spec.score or not context.spec.score.write_to:
            raise UserError(f"{self.path.name} has no `score.write_to`, so nothing to deliver.")
        if not context.store.read().published:
            raise UserError("There are no predictions yet. Run `textmill run` first.")
        with context.store.lock("deliver"), context.store.commit() as manifest:
            manifest.deliveries = {}
        return self._reach("publish", None)

    def models(self) -> pa.Table:
        """Each version, with its main metric on its own test rows, and its verdict."""
        from textmill.models.objectives import objective_class

        names = objective_class(self._context().spec.task).metrics
        return self.sql(query("registry/models", metrics=", ".join(map(literal, names))))

    def evaluate(self, *versions: int, rows: str | None = None) -> pa.Table:
        """The metrics of versions (default: the live one) on a SELECT (default: the test rows)."""
        from textmill.tasks.registry.evaluate import evaluate

        return evaluate(self._with_sources(rows), versions, rows)

    def disagreements(self, version: int | None, against: int, rows: str | None = None) -> pa.Table:
        """The texts of a SELECT (default: the test rows) on which two versions differ."""
        from textmill.tasks.registry.evaluate import disagreements

        return disagreements(self._with_sources(rows), version, against, rows)

    def _with_sources(self, rows: str | None) -> Context:
        if rows is not None:
            self.ingest()
        return self._context()

    def gc(self, keep_versions: int | None = None, dry_run: bool = False) -> dict[str, int]:
        """Free what nothing needs any more, and return the bytes by kind."""
        return collect(self._context(), keep_versions, dry_run)

    def forget(
        self, where: str, source: str | None = None, dry_run: bool = False
    ) -> dict[str, int]:
        """Erase the records that meet a SQL condition, and return the rows by table."""
        from textmill.tasks.upkeep.forget import forget

        try:
            # Files that still wait may have such records too.
            if not dry_run:
                self.ingest()
        except TextmillError as error:
            log.warning(
                "Only stored records are erased. Do it again once this is mended: %s", error
            )
        erased = forget(context := self._context(), where, source, dry_run)
        if not dry_run and context.spec.score and context.spec.score.write_to:
            try:
                self._reach("publish", None)
            except TextmillError as error:
                raise TextmillError(
                    "The rows are erased from the warehouse, but a place of score.write_to has "
                    f"them until a run reaches it. {error}"
                ) from None
        return erased

    def predict(
        self, texts: str | Sequence[str | Sequence[str | None] | None], explain: bool = False
    ) -> pa.Table:
        """The live model's outputs for texts, or for pairs of texts. Nothing is stored."""
        from textmill.tasks.score.predict import predict

        return predict(self._context(), [texts] if isinstance(texts, str) else texts, explain)

    def tokens(self, *texts: str, mask: Sequence[str] | None = None) -> pa.Table:
        """A text's or a pair's tokens. `mask` hides the pieces that it names, or random ones."""
        from textmill.tasks.show_tokens import show_tokens

        return show_tokens(self._context(), texts, mask)

    def sql(self, query: str) -> pa.Table:
        """Query the warehouse. This pipeline's views need no schema prefix."""
        return run_query(self._context(), query)

    def session(self) -> AbstractContextManager[Session]:
        """For several queries in a row, whose results are DuckDB's relations."""
        return open_session(self._context())

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        version: int | None = None,
        probe: str | None = None,
        against: Sequence[str] = (),
    ) -> Path:
        """Write one HTML page about a version. `probe` and `against` are texts, for `embed`."""
        from textmill.tasks.report.page import write_report

        return write_report(
            self._context(), Path(path).resolve() if path else None, version, probe, against
        )

    def status(self) -> Status:
        """The stored rows, the live model and its metrics."""
        return status(self._context())

    def health(self) -> Health:
        """Whether the pipeline is doing its job: its runs, its backlog, and its problems."""
        context = self._context()
        with ExitStack() as secrets:
            try:
                secrets.enter_context(with_secrets(context.file))
            except TextmillError as error:
                log.warning("%s", error)
            return check_health(context)
