"""Erases the records that meet a condition from their sources, and leaves tombstones."""

import duckdb

from textmill.errors import UserError, did_you_mean
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.ingest.roles import kept_as_written, text_columns
from textmill.tasks.ingest.stage import count_overridden
from textmill.tasks.ingest.tombstones import NO_IDENTITY, drop_records, identity
from textmill.tasks.selection import Condition
from textmill.warehouse.manifest import Manifest, StoredSource, Tombstones
from textmill.warehouse.queries import identifier, literal
from textmill.warehouse.rewriting import blanked
from textmill.warehouse.views import typed_records
from textmill.warehouse.workspace import Workspace


class Forgotten:
    """Edits `manifest`, and makes `_values`: the texts and keys that only those records had."""

    def __init__(
        self,
        context: Context,
        workspace: Workspace,
        manifest: Manifest,
        condition: Condition,
        only: str | None,
    ) -> None:
        self._context, self._workspace, self._manifest = context, workspace, manifest
        self._condition, self._execute = condition, workspace.connection.execute
        self.text_columns = {name.casefold() for name in text_columns(context)}
        self._execute("create table _values (source varchar, name varchar, value varchar)")
        self.sources = {name: self._erase(name) for name in self._fitting(only)}
        """The erased rows of each source that the condition fits."""
        for name, source in manifest.sources.items():
            self._warn_of_copies(name)
            self._blank_rejects(source)

    def _fitting(self, only: str | None) -> list[str]:
        stored = self._manifest.sources
        if only and only not in stored:
            raise UserError(f"No source {only!r} is stored.{did_you_mean(only, stored)}")
        fit, faults = [], []
        for name in [only] if only else stored:
            try:
                self._workspace.connection.sql(
                    f"from ({self._records(name)}) where {self._condition.sql}"
                )
                fit.append(name)
            except duckdb.ProgrammingError as error:
                faults.append(f"{name}: {str(error).splitlines()[0]}")
        if not fit:
            raise UserError(f"--where fits no stored source. {' '.join(faults)}".strip())
        return fit

    def _records(self, name: str) -> str:
        return typed_records(self._manifest.sources[name], self._workspace.scan)

    def _vital(self, name: str) -> list[str]:
        """The source's texts and keys."""
        source, declared = self._manifest.sources[name], name in self._context.spec.sources
        vital = (
            kept_as_written(self._context, name) if declared else [*source.key, *self.text_columns]
        )
        return [each for each in source.columns if each.casefold() in map(str.casefold, vital)]

    def _erase(self, name: str) -> int:
        workspace, source = self._workspace, self._manifest.sources[name]
        before = self._records(name)
        chosen = f"select _order from ({before}) where {self._condition.sql}"
        self._execute(f"create or replace table _chosen as {chosen}")
        if not workspace.rows("from _chosen limit 1"):
            return 0
        columns, rows = self._telling_columns(name), sum(part.rows for part in source.parts)
        hashes = workspace.write("select distinct hash from _identities where chosen")
        source.tombstones.append(Tombstones(columns=columns, hashes=hashes))
        source.parts = drop_records(
            workspace, source.parts, source.loads, columns, workspace.scan([hashes])
        )
        source.overridden = count_overridden(workspace, source)
        for column in self._vital(name):
            values = f"select {identifier(column)}::varchar from"
            self._execute(
                f"insert into _values select {literal(name)}, {literal(column.casefold())}, * "
                f"from ({values} ({before}) except {values} ({self._records(name)}))"
            )
        return rows - sum(part.rows for part in source.parts)

    def _few_columns(self, name: str) -> list[str]:
        """A later export with other values in the rest does not bring a record back."""
        source, vital = self._manifest.sources[name], self._vital(name)
        mentioned = set(map(str.casefold, self._condition.mentioned))
        named = [each for each in source.columns if each.casefold() in mentioned]
        # Many people write the same text, so that alone is no identity unless it was asked for.
        has_more = named or not self.text_columns.issuperset(map(str.casefold, vital))
        return source.key or (list(dict.fromkeys([*vital, *named])) if has_more else [])

    def _telling_columns(self, name: str) -> list[str]:
        source, columns = self._manifest.sources[name], self._few_columns(name)
        self._define_identities(source, columns)
        # Older records with the same key are the same thing. Others that look alike are not.
        alike = "false" if source.key else "not bool_and(chosen)"
        vague = f"bool_or(chosen) and (hash = {NO_IDENTITY} or {alike})"
        if self._workspace.rows(f"select 1 from _identities group by hash having {vague} limit 1"):
            self._define_identities(source, columns := list(source.columns))
        return columns

    def _define_identities(self, source: StoredSource, columns: list[str]) -> None:
        selects = [
            f"select {identity(part.types, columns)} as hash, _order in (from _chosen) as chosen "
            f"from {self._workspace.scan([part])}"
            for part in source.parts
        ]
        nothing = "select null::uuid as hash, false as chosen where false"
        self._workspace.define("_identities", " union all ".join([nothing, *selects]))

    def bury(self, table: str, sources: set[str]) -> None:
        """Leave tombstones also for erased rows whose records had already left their source."""
        shown = self._workspace.connection.table(table).columns
        for name in sources & set(self.sources):
            source, columns = self._manifest.sources[name], self._few_columns(name)
            if columns and set(map(str.casefold, columns)) <= set(shown):
                self._define_identities(source, columns)
                hashes = self._workspace.write(
                    f"select {identity(shown, columns)} as hash from {table} "
                    "where _entry_hash not in (from _gone) "
                    f"except select hash from _identities except select {NO_IDENTITY}"
                )
                if hashes.rows:
                    source.tombstones.append(Tombstones(columns=columns, hashes=hashes))

    def _warn_of_copies(self, name: str) -> None:
        for column in (each for each in self._vital(name) if each.casefold() in self.text_columns):
            same = f"{identifier(column)}::varchar in (select value from _values)"
            if copies := self._workspace.value(
                f"select count(*) from ({self._records(name)}) where {same}"
            ):
                log.warning("%d rows of %r have a forgotten text too, and stay.", copies, name)

    def _blank_rejects(self, source: StoredSource) -> None:
        """No condition can be tested on a record that could not be read."""
        constants = [f"select {literal(each)}" for each in self._condition.texts]
        values = " union all ".join(["select value from _values", *constants])
        quotes = f"exists (from ({values}) where length(value) > 3 and contains(raw, value))"
        if source.rejects:
            scan = self._workspace.scan(source.rejects)
            hashes = self._workspace.write(f"select md5(raw)::uuid from {scan} where {quotes}")
            if hashes.rows:
                source.erased_rejects.append(hashes)
            source.rejects = blanked(self._workspace, source.rejects, "raw", quotes)
