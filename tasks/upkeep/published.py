"""Erases the predictions of forgotten records. A query may have changed their columns at will."""

from contextlib import suppress

import duckdb

from textmill.errors import UserError
from textmill.progress import log
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.score.columns import has_texts, input_columns, stored_text_columns
from textmill.tasks.score.selected import select_rows
from textmill.tasks.selection import Condition
from textmill.tasks.upkeep.records import Forgotten
from textmill.warehouse.manifest import Manifest, Predictions, Published
from textmill.warehouse.queries import identifier, literal
from textmill.warehouse.rewriting import without
from textmill.warehouse.workspace import Workspace

_NOT_CURRENT = "_entry_hash not in (from _current)"


class PublishedRows:
    def __init__(
        self,
        context: Context,
        workspace: Workspace,
        before: Manifest,
        after: Manifest,
        forgotten: Forgotten,
    ) -> None:
        """`after` has the sources without the records, and is edited."""
        self._context, self._workspace, self._forgotten = context, workspace, forgotten
        self._before, self._after = before, after
        self._execute = workspace.connection.execute

    def erase(self, condition: Condition) -> dict[str, int]:
        for table in ("_gone", "_current", "_live_texts"):
            self._execute(f"create table {table} (hash uuid)")
        counts = {}
        if published := self._after.published:
            rows = self._compare_selections(published)
            counts["predictions"] = self._erase_from(published, condition)
            counts["prediction_history"] = sum(
                self._erase_from(each, condition) for each in self._after.history
            )
            self._erase_matches(published, selected=rows is not None)
            published.basis = None
            was_current = published.inputs == addresses.scoring_inputs(self._context, self._before)
            is_whole = (
                was_current
                and rows == sum(part.rows for part in published.parts)
                and not published.matches
            )
            published.inputs = (
                addresses.scoring_inputs(self._context, self._after) if is_whole else ""
            )
        self._erase_outputs()
        return counts

    def _compare_selections(self, published: Published) -> int | None:
        """Fill `_gone` and `_current`, and return how many rows `score.from` now gives."""
        context, workspace = self._context, self._workspace
        version = self._after.version(published.version)
        try:
            if not context.can_read("score", self._after):
                return None
            select_rows(context, workspace, self._before, version, whole=True)
            self._execute("insert into _gone select _entry_hash from _selected")
            rows = select_rows(context, workspace, self._after, version, whole=True).rows
        except UserError:
            self._execute("delete from _gone")
            return None
        self._execute("insert into _current select _entry_hash from _selected")
        self._execute("insert into _live_texts select _text_hash from _texts")
        return rows

    def _erase_from(self, entry: Predictions, condition: Condition) -> int:
        """A row that the sources still give stays. Others are told by what they show."""
        workspace, context = self._workspace, self._context
        assert self._after.published
        outputs = self._after.version(self._after.published.version).output_columns
        inputs = input_columns(entry.columns, outputs)
        shown = ", ".join(
            f"{identifier(stored)} as {identifier(name)}" for name, stored in inputs.items()
        )
        workspace.define(
            "_past",
            f"select {shown}, _entry_hash from {workspace.scan(entry.parts)} where {_NOT_CURRENT}",
        )
        tests = " or ".join(
            ["_entry_hash in (from _gone)", *self._tests(entry, set(inputs), condition)]
        )
        self._execute(f"create or replace table _erased as from _past where {tests}")
        self._forgotten.bury("_erased", self._sources_of(entry))
        rows = sum(part.rows for part in entry.parts)
        entry.parts = without(
            workspace, entry.parts, "_entry_hash in (select _entry_hash from _erased)"
        )
        if has_texts(context, entry.columns, outputs):
            texts = stored_text_columns(context, entry.columns, outputs)
            self._execute(
                f"insert into _live_texts select text_hash({context.text_columns}) "
                f"from (select {texts} from {workspace.scan(entry.parts)})"
            )
        return rows - sum(part.rows for part in entry.parts)

    def _sources_of(self, entry: Predictions) -> set[str]:
        """All of them, if one has been renamed since."""
        stored = set(self._after.sources)
        return set(entry.sources) if entry.sources and stored.issuperset(entry.sources) else stored

    def _tests(self, entry: Predictions, columns: set[str], condition: Condition) -> list[str]:
        read, forgotten = self._sources_of(entry), self._forgotten

        def of_others(sources: set[str]) -> set[str]:
            """Names that may mean a column of another source, in a join."""
            return {
                name.casefold()
                for each in read - sources
                for name in self._after.sources[each].columns
            }

        if not (chosen := read & set(forgotten.sources)):
            return []
        tests, sure = [], False
        for source, name in self._workspace.rows("select distinct source, name from _values"):
            is_text = name in forgotten.text_columns
            if (
                source in chosen
                and name in columns
                and (is_text or name not in of_others({source}))
            ):
                which = f"source = {literal(source)} and name = {literal(name)}"
                tests.append(
                    f"{identifier(name)}::varchar in (select value from _values where {which})"
                )
                sure |= not is_text
        if of_others(chosen).isdisjoint(map(str.casefold, condition.mentioned)):
            with suppress(duckdb.ProgrammingError):
                self._workspace.connection.sql(f"from _past where {condition.sql}")
                return [*tests, condition.sql]
        if not sure and self._workspace.rows(
            "from _past where _entry_hash not in (from _gone) limit 1"
        ):
            log.warning(
                "Earlier predictions lack the key and the columns of the condition, so they are "
                "told by their text only. Look for leftovers in `prediction_history`."
            )
        return tests

    def _erase_matches(self, published: Published, selected: bool) -> None:
        if matches := published.matches:
            score, gone = self._context.spec.score, "true"
            if selected and score and score.match:
                gone = (
                    "_hash not in (select _hash from _rows) "
                    "or _candidate_hash not in (select _hash from _candidates)"
                )
            matches.pairs = without(self._workspace, [matches.pairs], gone)[0]
            matches.settings = ""

    def _erase_outputs(self) -> None:
        """Outputs such as entities have pieces of their text."""
        gone = "_text_hash not in (from _live_texts where hash is not null)"
        for version in self._after.versions:
            version.outputs = without(self._workspace, version.outputs, gone)
            unchecked = without(self._workspace, version.unchecked, gone)
            version.unchecked = [part for part in unchecked if part.rows]
