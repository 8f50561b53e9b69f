"""Reads a source's new and changed files into staged parts."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from textmill.errors import UserError
from textmill.fingerprint import file_digest
from textmill.progress import log, track
from textmill.tasks.context import Context
from textmill.tasks.digests import signature
from textmill.tasks.ingest.columns import describe
from textmill.tasks.ingest.fetching import unpack
from textmill.tasks.ingest.files import File
from textmill.tasks.ingest.readers import reader_for
from textmill.tasks.ingest.readers.request import Request
from textmill.tasks.ingest.remote import TABLE
from textmill.tasks.ingest.roles import kept_as_written, text_columns, used_in_queries
from textmill.tasks.ingest.sampling import records_to_read
from textmill.tasks.ingest.spool import Spool
from textmill.warehouse.manifest import SOURCE_COLUMNS, Load, SourcePart, StoredSource
from textmill.warehouse.workspace import Workspace

_HEAD_BYTES = 4096
_REJECTS_PER_BATCH = 4096


@dataclass
class Loaded:
    loads: dict[str, Load] = field(default_factory=dict)
    """By file name."""
    columns: dict[str, dict[str, None]] = field(default_factory=dict)
    """Each file's columns, in order."""
    paths: dict[str, Path] = field(default_factory=dict)
    """Where each file's content is, while the workspace is open."""
    parts: list[SourcePart] = field(default_factory=list)
    rejects: list[SourcePart] = field(default_factory=list)


class Loader:
    def __init__(self, context: Context, workspace: Workspace, name: str, stored: StoredSource):
        self._context, self._workspace, self._name = context, workspace, name
        self._options, self._next_number = context.spec.sources[name], stored.next_load
        spec = context.spec
        self._vital = [*kept_as_written(context, name), spec.label]
        spelled = [*self._options.types, *self._vital, *stored.columns]
        self._spellings = {column.casefold(): column for column in spelled}
        self._expected = frozenset(used_in_queries(context, name) | set(self._spellings))
        self._texts = frozenset(column.casefold() for column in text_columns(context))
        self._spools: dict[bool, Spool] = defaultdict(lambda: Spool(workspace))
        self._rejects = Spool(workspace)
        self._first_fault: dict[str, str] = {}
        self._records_left = records_to_read(context.limit)
        self._advance: Callable[[int], None]

    def load(self, files: list[File]) -> Loaded:
        loaded = Loaded(paths=unpack(files, self._workspace.scratch, self._options.encoding))
        megabytes = max(1, round(sum(file.size for file in files) / 1e6))
        with track(f"ingest {self._name}", megabytes, "MB") as advance:
            self._advance = lambda size: advance(size / 1e6)
            for file in files:
                if self._records_left > 0:
                    read = self._read(file, loaded.paths[file.name])
                    loaded.loads[file.name], loaded.columns[file.name] = read
        self._limit_rejects(list(loaded.loads.values()))
        for typed, spool in self._spools.items():
            loaded.parts += [describe(self._workspace, part, typed) for part in spool.finish()]
        loaded.rejects = [describe(self._workspace, part, True) for part in self._rejects.finish()]
        return loaded

    def _read(self, file: File, path: Path) -> tuple[Load, dict[str, None]]:
        load = Load(
            number=self._next_number,
            file=file.name,
            digest=file.digest,
            size=file.size,
            head=file_digest(path, _HEAD_BYTES) if file.size >= _HEAD_BYTES else None,
            rows=0,
            rejected=0,
        )
        self._next_number += 1
        columns: dict[str, None] = {}
        rejected: list[dict[str, object]] = []

        def reject(line: int, reason: str, raw: str) -> None:
            self._first_fault.setdefault(file.name, f"{file.name}, line {line}: {reason}")
            load.rejected += 1
            record = {"source": self._name, "file": file.name, "line": line, "reason": reason}
            order = load.number << 32 | load.rejected
            rejected.append({**record, "raw": raw.rstrip("\r\n"), "_order": order})
            if len(rejected) == _REJECTS_PER_BATCH:
                self._rejects.add(pa.RecordBatch.from_pylist(rejected))
                rejected.clear()

        options = self._options
        if file.remote and file.name == TABLE:
            options = options.model_copy(update={"format": "arrow"})
        request = Request(file.name, path, options, self._expected, self._texts, reject)
        reader = reader_for(request)
        # Inferring a type takes longer than reading a small file.
        unshown, name = file.size, pa.scalar(file.name, pa.string())
        for batch in reader.read(request):
            names = self._column_names(batch.schema.names, file)
            columns |= dict.fromkeys(names)
            rows = np.arange(load.rows + 1, load.rows + len(batch) + 1)
            numbers = [pa.array(each, pa.int64()) for each in (rows, load.number << 32 | rows)]
            origin = [pa.repeat(name, len(batch)), *numbers]
            stored = pa.record_batch([*batch.columns, *origin], [*names, "_file", "_row", "_order"])
            try:
                self._spools[reader.typed].add(stored)
            except pa.ArrowNotImplementedError as error:
                raise UserError(
                    f"{file.name} has a column that cannot be stored: {error}"
                ) from None
            load.rows += len(batch)
            # A batch is about as large as the text that it came from.
            shown = min(batch.get_total_buffer_size(), unshown)
            self._advance(shown)
            unshown -= shown
            self._records_left -= len(batch)
            if self._records_left <= 0:
                break
        self._advance(unshown)
        if rejected:
            self._rejects.add(pa.RecordBatch.from_pylist(rejected))
        if file.signature and file.signature != signature(path):
            log.warning("%s changed while it was read, so the next run reads it again.", file.name)
            load.settled = False
        return load, columns

    def _column_names(self, written: list[str], file: File) -> list[str]:
        """One spelling for a name across files, whatever its case or the spaces around it."""
        names: list[str] = []
        for index, raw in enumerate(written):
            tidy = unicodedata.normalize("NFC", raw.replace("\0", "").strip()) or f"column{index}"
            if tidy.lower() in SOURCE_COLUMNS:
                tidy += "_input"
            name, copies = self._spellings.setdefault(tidy.casefold(), tidy), 1
            if name in names and name.casefold() in map(str.casefold, self._vital):
                raise UserError(f"{file.name} has two columns named {name!r}. Rename one of them.")
            while name in names:
                copies += 1
                numbered = f"{tidy}_{copies}"
                name = self._spellings.setdefault(numbered.casefold(), numbered)
            names.append(name)
        return names

    def _limit_rejects(self, loads: list[Load]) -> None:
        limit = self._options.max_rejects
        # One broken file fails the stage even among many good ones.
        for group, share in [(loads, limit), *(([load], max(limit, 0.5)) for load in loads)]:
            rejected = sum(load.rejected for load in group)
            records = rejected + sum(load.rows for load in group)
            if rejected > share * records:
                worst = max(group, key=lambda load: load.rejected)
                raise UserError(
                    f"{self._first_fault[worst.file]}. In all, {rejected:,} of {records:,} records "
                    f"cannot be used, which is over `max_rejects` ({limit:.1%}) of the source "
                    f"{self._name!r}. Nothing was stored."
                )
