"""Reads some data the way a pipeline would, and describes its columns."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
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
from textmill.warehouse.readings import type_of

_ROWS = 50_000


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    filled: int
    distinct: int
    classes: int
    """Distinct values, whatever their case or spacing."""
    spellings: int
    """Distinct values, whatever their spacing."""
    mean_length: float
    common: list[str]
    """Some of its most frequent values."""
    sample: str

    @property
    def is_text(self) -> bool:
        return self.type == "VARCHAR"


@dataclass(frozen=True)
class Profile:
    options: dict[str, Any]
    """The source's options that reading took."""
    rows: int
    is_complete: bool
    columns: list[Column]
    files: list[str]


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
        files = list_files(context, "data", context.file.expand(pattern), None)
        sizes = Counter[str]()
        for file in files:
            sizes[PurePosixPath(file.name).suffix] += file.size
        kind = max(sizes, key=sizes.__getitem__, default="")
        if len(sizes) > 1 and "*" not in pattern:
            options["path"] = f"{pattern.rstrip('/')}/**/*{kind}"
        if kind.lower() == ".txt" and sum(file.name.endswith(kind) for file in files) > 2:
            options["format"] = "documents"
        _ingest(options, lambda: stage.run(open_context(), {"data"}))
        return _describe(context, options)


def _ingest(options: dict[str, Any], attempt: Callable[[], object]) -> None:
    """Add the options that a file with no header needs."""
    try:
        attempt()
    except NoHeaderError:
        options["header"] = False
        _ingest(options, attempt)
    except UserError as error:
        ragged = re.search(r"has (\d+) fields, but there are (\d+) columns", str(error))
        if "header" not in options or not ragged or int(ragged[1]) < int(ragged[2]):
            raise
        options["columns"] = [f"column{index}" for index in range(int(ragged[1]))]
        _ingest(options, attempt)


def _describe(context: Context, options: dict[str, Any]) -> Profile:
    source = context.store.read().sources["data"]
    if not source.rows:
        raise UserError(f"{options['path']} has no records.")
    with open_views(context.store) as views:
        views.execute(query("macros"))
        columns = [
            Column(
                name,
                type_of(kind),
                *views.sql(query("profile_column", column=identifier(name))).fetchall()[0],
            )
            for name, kind in source.columns.items()
        ]
    return Profile(
        options,
        source.rows,
        source.rows < _ROWS,
        [each for each in columns if each.filled],
        [load.file for load in source.loads],
    )
