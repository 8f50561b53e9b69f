"""The model version that a page is about, and the queries on it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from textmill.models.objectives import objective_class
from textmill.models.scorer import Scorer
from textmill.tasks.context import Context
from textmill.tasks.score.columns import stored_text_columns
from textmill.warehouse.database import Connection
from textmill.warehouse.manifest import Manifest, Version
from textmill.warehouse.queries import literal, query


@dataclass
class Subject:
    context: Context
    manifest: Manifest
    version: Version
    views: Connection

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.views.sql(sql).fetchall()

    def own(self, view: str, columns: str, rest: str = "") -> list[tuple[Any, ...]]:
        return self.rows(
            f"select {columns} from {view} where version = {self.version.version} {rest}"
        )

    def held_out(self, report: str) -> str | None:
        """SQL for its rows of a report, in the split that the page shows."""
        if not (parts := self.version.reports.get(report)):
            return None
        return f"(from {self.context.store.scan(parts)} where split = {literal(self.split)})"

    @cached_property
    def split(self) -> str | None:
        """The test rows or, with none, the validation rows."""
        return min((split for (split,) in self.own("metrics", "split")), default=None)

    @cached_property
    def main_metric(self) -> str | None:
        measured = {name for (name,) in self.own("metrics", "metric")}
        return next(
            (each for each in objective_class(self.version.task).metrics if each in measured), None
        )

    @cached_property
    def examples(self) -> str | None:
        """SQL for those of the last training, which are the only ones that are kept."""
        weights, pairs = self.manifest.weights, len(self.version.text_columns) == 2
        if not weights or (weights.task, weights.pairs) != (self.version.task, pairs):
            return None
        return self.context.store.scan(weights.training_set.examples)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.context.store.folder / self.version.folder)

    def sample(self, count: int) -> list[tuple[str, ...]]:
        """Distinct texts: of its examples, or else of the predictions."""
        texts, published = self.context.text_columns, self.manifest.published
        rows = self.examples
        if not rows and published and self.context.fits(self.manifest.version(published.version)):
            outputs = self.manifest.version(published.version).output_columns
            with suppress(KeyError):
                stored = stored_text_columns(self.context, published.columns, outputs)
                rows = f"(select {stored} from predictions where status <> 'empty' limit 100000)"
        return (
            self.rows(query("report/sample", texts=texts, rows=rows, limit=count)) if rows else []
        )
