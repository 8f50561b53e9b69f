"""Decides what a changed file does to its stored rows, and rewrites the parts that hold them."""

from collections.abc import Callable
from pathlib import Path

from textmill.errors import UserError
from textmill.fingerprint import file_digest
from textmill.spec.source import Source
from textmill.tasks.ingest.columns import describe
from textmill.warehouse.manifest import SOURCE_COLUMNS, Load, SourcePart, StoredSource
from textmill.warehouse.queries import identifier, query
from textmill.warehouse.workspace import Workspace


def starts_with(path: Path, new: Load, old: Load) -> bool:
    return new.size >= old.size and file_digest(path, old.size) == old.digest


class Replacement:
    """Edits `source`, which already has the new loads and their parts."""

    def __init__(self, workspace: Workspace, name: str, options: Source, source: StoredSource):
        self._workspace, self._name, self._options, self._source = workspace, name, options, source
        self._loads = {load.number: load for load in source.loads}
        self._touched: set[int] = set()
        workspace.connection.execute(query("ingest/replacement_tables"))

    def rename(self, old: Load, name: str) -> None:
        self._loads[old.number].file = name
        self._touched.add(old.number)

    def remove(self, old: Load) -> None:
        del self._loads[old.number]
        self._touched.add(old.number)

    def replace(self, path: Path, old: Load, new: Load) -> None:
        only_grew = new.digest == old.digest or starts_with(path, new, old)
        if self._options.mode == "append" and not only_grew:
            self._keep_beside(old, new)
            return
        # A document is one record, so any edit would count as dropping all of its file.
        edited_document = self._options.format == "documents" and new.rows
        if self._options.mode is None and not only_grew and not edited_document:
            self._shared_rows([old], new, self._options.key)
            kept = self._workspace.value("select count(*) from _shared")
            if 2 * kept < old.rows:
                raise UserError(
                    f"{new.file} now lacks {old.rows - kept:,} of the {old.rows:,} rows that it "
                    f"had, so nothing was changed. Set `mode: append` on the source {self._name!r} "
                    "if each export adds rows, or `mode: mirror` if the source is exactly the "
                    "files that are there now."
                )
        if self._options.key:
            # A record that is merely read again must not override a later correction.
            self._shared_rows([old], new, key=[])
            self._workspace.connection.execute(
                "insert into _ranks select successor, _rank from _shared"
            )
            self._touched.add(new.number)
        self.remove(old)

    def _keep_beside(self, old: Load, new: Load) -> None:
        """Rows accumulate, but an export that mostly repeats an earlier one adds each row once."""
        self._loads[old.number].current = False
        earlier = [
            each for each in self._loads.values() if not each.current and each.file == old.file
        ]
        # A table's last load has all the rows that its cursor reads again.
        self._shared_rows([old] if self._options.cursor else earlier, new, key=[])
        shared, with_last = self._workspace.rows(
            f"select count(*), count_if(load_of(_order) = {old.number}) from _shared"
        )[0]
        repeats = shared and (2 * shared >= new.rows or 2 * with_last >= old.rows > 0)
        if repeats or self._options.cursor:
            self._workspace.connection.execute("insert into _superseded select _order from _shared")
            for number, count in self._workspace.rows(
                "select load_of(_order), count(*) from _shared group by all"
            ):
                self._loads[number].rows -= count
                self._touched.add(number)

    def _shared_rows(self, olds: list[Load], new: Load, key: list[str]) -> None:
        """Make `_shared`: the old records that the new load has too, by key or by content."""
        old_parts, new_parts = self._parts_of(olds), self._parts_of([new])
        common = sorted(set(_columns(old_parts)) & set(_columns(new_parts)))
        keys = [name for name in common if name.casefold() in map(str.casefold, key)]
        rows = "select _order, _rank, _order as successor from _ranks limit 0"
        if common:
            rows = query(
                "ingest/shared_records",
                old=self._identities(old_parts, olds, keys or common),
                new=self._identities(new_parts, [new], keys or common),
            )
        self._workspace.connection.execute(f"create or replace table _shared as {rows}")

    def _parts_of(self, loads: list[Load]) -> list[SourcePart]:
        numbers = {load.number for load in loads}
        return [part for part in self._source.parts if _may_hold(part, numbers)]

    def _identities(self, parts: list[SourcePart], loads: list[Load], columns: list[str]) -> str:
        numbers = ", ".join(str(load.number) for load in loads)
        selects = []
        for part in parts:
            values = ", ".join(
                f"{identifier(name) if name in part.types else 'null'}::varchar" for name in columns
            )
            selects.append(
                f"select md5_number([{values}]::varchar) as identity, _order, "
                f"{_rank(part)} as _rank "
                f"from {self._workspace.scan([part])} where load_of(_order) in ({numbers})"
            )
        return " union all ".join(selects)

    def apply(self) -> None:
        source = self._source
        source.loads = list(self._loads.values())
        if self._touched:
            files = {"number": list(self._loads), "name": [load.file for load in source.loads]}
            self._workspace.connection.execute(
                "create or replace table _loads as "
                "select unnest($number::bigint[]) as _number, unnest($name::varchar[]) as _name",
                files,
            )
            source.parts = self._rewritten(source.parts, self._kept_records)
            source.rejects = self._rewritten(source.rejects, self._kept_rejects)

    def _kept_records(self, part: SourcePart) -> str:
        data = ", ".join(f"part.{identifier(name)}" for name in _columns([part]))
        scan, rank = self._workspace.scan([part]), f"part.{_rank(part)}"
        return query("ingest/kept_records", part=scan, columns=data, rank=rank)

    def _kept_rejects(self, part: SourcePart) -> str:
        return query("ingest/kept_rejects", part=self._workspace.scan([part]))

    def _rewritten(
        self, parts: list[SourcePart], rows: Callable[[SourcePart], str]
    ) -> list[SourcePart]:
        kept = []
        for part in parts:
            if not _may_hold(part, self._touched):
                kept.append(part)
            elif _may_hold(part, set(self._loads)):
                written = self._workspace.write(rows(part))
                if written.rows:
                    kept.append(describe(self._workspace, written, part.typed))
        return kept


def _rank(part: SourcePart) -> str:
    return "_rank" if "_rank" in part.types else "_order"


def _may_hold(part: SourcePart, loads: set[int]) -> bool:
    return not loads.isdisjoint(range(part.first_load, part.last_load + 1))


def _columns(parts: list[SourcePart]) -> list[str]:
    return [name for part in parts for name in part.types if name not in SOURCE_COLUMNS]
