"""Reads some data the way a pipeline would, and describes its columns."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textmill.errors import UserError
from textmill.spec.load import PipelineFile
from textmill.spec.schema import Spec
from textmill.tasks.context import Context
from textmill.tasks.ingest import stage
from textmill.tasks.ingest.files import list_files
from textmill.tasks.ingest.readers.header import NoHeaderError
from textmill.warehouse.queries import identifier, query
from textmill.warehouse.reading import open_views

_ROWS = 50_000


@dataclass(frozen=True)
class Column:
    name: str
    is_text: bool
    filled: int
    distinct: int
    classes: int
    """Distinct values, whatever their case or spacing."""
    spellings: int
    """Distinct values, whatever their spacing."""
    mean_length: float
    sample: str


@dataclass(frozen=True)
class Profile:
    options: dict[str, Any]
    """The source's options that reading took."""
    rows: int
    is_complete: bool
    columns: list[Column]


def profile(pattern: str, encoding: str, pipeline: Path) -> Profile:
    options: dict[str, Any] = {"path": pattern} | (
        {} if encoding == "utf-8" else {"encoding": encoding}
    )
    with tempfile.TemporaryDirectory() as warehouse:

        def open_context() -> Context:
            keys = {"name": "init", "task": "classify", "model": "none", "warehouse": warehouse}
            try:
                spec = Spec.model_validate(keys | {"sources": {"data": options}})
            except ValueError:
                raise UserError(f"{encoding!r} is not an encoding that Python knows.") from None
            return Context(PipelineFile(pipeline, spec), limit=_ROWS)

        context = open_context()
        files = list_files(context, "data", context.file.expand(pattern))
        if len(files) > 2 and all(file.name.lower().endswith(".txt") for file in files):
            options["format"] = "documents"
        try:
            stage.run(open_context(), {"data"})
        except NoHeaderError:
            options["header"] = False
            stage.run(open_context(), {"data"})
        return _describe(context, options)


def _describe(context: Context, options: dict[str, Any]) -> Profile:
    source = context.store.read().sources["data"]
    if not source.rows:
        raise UserError(f"{options['path']} has no records.")
    with open_views(context.store) as views:
        views.execute(query("macros"))
        columns = [
            Column(
                name,
                kind == "VARCHAR",
                *views.sql(query("profile_column", column=identifier(name))).fetchall()[0],
            )
            for name, kind in source.columns.items()
        ]
    return Profile(
        options, source.rows, source.rows < _ROWS, [each for each in columns if each.filled]
    )
