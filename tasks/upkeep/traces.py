"""Finds and erases what was made from forgotten records. A query may have changed them at will."""

from contextlib import suppress
from typing import TypeVar

import duckdb

from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import labelled_rows, usable
from textmill.tasks.ingest.changes import kept_as_written
from textmill.tasks.score.selected import select_rows, stored_text_columns
from textmill.tasks.selection import Condition
from textmill.warehouse.manifest import Manifest, Part, Predictions
from textmill.warehouse.queries import identifier, literal
from textmill.warehouse.views import typed_records
from textmill.warehouse.workspace import Workspace

P = TypeVar("P", bound=Part)


class Traces:
    def __init__(
        self, context: Context, workspace: Workspace, before: Manifest, after: Manifest
    ) -> None:
        """`after` has the sources without the records, and is edited."""
        self._context, self._workspace, self._before, self._after = (
            context,
            workspace,
            before,
            after,
        )
        self._create = workspace.connection.execute

    def erase(self, sources: list[str], condition: Condition) -> dict[str, int]:
        self._find_values(sources)
        self._erase_from_training()
        counts = self._erase_from_predictions(sources, condition)
        self._erase_outputs()
        self._erase_quotations(condition)
        return counts

    def _find_values(self, sources: list[str]) -> None:
        """Make `_values`: the texts and keys that only forgotten records had in their source."""
        self._create("create table _values (source varchar, name varchar, value varchar)")
        for source in sources:
            for name in self._vital_columns(source):
                sides = (
                    self._values_of(each, source, name) for each in (self._before, self._after)
                )
                self._create(
                    f"insert into _values select {literal(source)}, {literal(name.casefold())}, * "
                    f"from ({' except '.join(sides)})"
                )
        texts = {
            name.casefold() for name in (*self._context.spec.text, *self._context.spec.scored_text)
        }
        for source in self._after.sources:
            for name in (each for each in self._vital_columns(source) if each.casefold() in texts):
                values = self._values_of(self._after, source, name)
                same = f"select count(*) from ({values}) semi join _values using (value)"
                if copies := self._workspace.value(same):
                    log.warning(
                        "%d rows of %r have a forgotten text too, and stay.", copies, source
                    )

    def _vital_columns(self, source: str) -> list[str]:
        stored, declared = self._after.sources[source], source in self._context.spec.sources
        vital = kept_as_written(self._context, source) if declared else stored.key
        return [name for name in stored.columns if name.casefold() in map(str.casefold, vital)]

    def _values_of(self, manifest: Manifest, source: str, column: str) -> str:
        records = typed_records(manifest.sources[source], self._workspace.scan)
        return f"select value from (select {identifier(column)}::varchar as value from ({records}))"

    def _erase_from_training(self) -> None:
        """Keep only the examples that the sources still give."""
        context, after = self._context, self._after
        sets = after.training_sets
        if not sets:
            return
        rows = "select null::uuid as text_hash, null::uuid as text_key where false"
        if self._is_stored("train"):
            rows = usable(
                labelled_rows(context, self._workspace, after, context.selections_of("train"))
            )
        self._create(f"create table _kept as select text_hash, text_key from ({rows})")
        for each in sets:
            each.examples = self._without(
                each.examples, "text_hash not in (select text_hash from _kept)"
            )
        if self._is_stored("train"):
            earlier = labelled_rows(
                context, self._workspace, self._before, context.selections_of("train")
            )
            keys = f"select text_key from ({usable(earlier)}) except select text_key from _kept"
            self._create(f"create table _gone_keys as {keys}")
            after.splits = self._without(after.splits, "text_key in (from _gone_keys)")
            for version in after.versions:
                version.known = self._without(version.known, "text_key in (from _gone_keys)")

    def _is_stored(self, section: str) -> bool:
        selections = self._context.selections_of(section)
        read = {name for each in selections for name in each.sources}
        return bool(selections) and read <= set(self._after.sources)

    def _erase_from_predictions(self, sources: list[str], condition: Condition) -> dict[str, int]:
        """Also make `_live_texts`, the hashes of the texts that stay."""
        context, after, workspace = self._context, self._after, self._workspace
        self._create("create table _gone (hash uuid); create table _live_texts (hash uuid)")
        if not (published := after.published):
            return {}
        version = after.version(published.version)
        if selects := self._is_stored("score"):
            sources = [each for each in sources if each in context.selections["score.from"].sources]
            select_rows(context, workspace, self._before, version)
            self._create("insert into _gone select _entry_hash from _selected")
            select_rows(context, workspace, after, version)
            self._create("delete from _gone where hash in (select _entry_hash from _selected)")
            self._create("insert into _live_texts select _text_hash from _texts")
        counts = {"predictions": 0, "prediction_history": 0}
        for entry in (published, *after.history):
            rows = sum(part.rows for part in entry.parts)
            entry.parts = self._without(entry.parts, self._derived(entry, sources, condition))
            view = "predictions" if entry is published else "prediction_history"
            counts[view] += rows - sum(part.rows for part in entry.parts)
            # An older table may name its texts otherwise.
            with suppress(KeyError):
                texts = stored_text_columns(context, entry.columns, version.output_columns)
                self._create(
                    f"insert into _live_texts select text_hash({context.text_columns}) "
                    f"from (select {texts} from {workspace.scan(entry.parts)})"
                )
        # Rows that only looked derived come back at the next run.
        published.inputs = ""
        if matches := published.matches:
            gone = "true"
            if selects and context.spec.score and context.spec.score.match:
                gone = (
                    "_hash not in (select _hash from _rows) "
                    "or _candidate_hash not in (select _hash from _candidates)"
                )
            (matches.pairs,), matches.settings = self._without([matches.pairs], gone), ""
        return counts

    def _derived(self, entry: Predictions, sources: list[str], condition: Condition) -> str:
        """SQL that is true for a published row of a forgotten record, as it is or once was."""
        tests = ["_entry_hash in (from _gone)"]
        for source, name in self._workspace.rows("select distinct source, name from _values"):
            if source in sources and name in map(str.casefold, entry.columns):
                chosen = f"source = {literal(source)} and name = {literal(name)}"
                tests.append(
                    f"{identifier(name)}::varchar in (select value from _values where {chosen})"
                )
        with suppress(duckdb.ProgrammingError):
            self._workspace.connection.sql(
                f"from {self._workspace.scan(entry.parts)} where {condition.sql}"
            )
            tests += [condition.sql] * bool(sources)
        return " or ".join(tests)

    def _erase_outputs(self) -> None:
        """Outputs such as entities have pieces of their text."""
        gone, drift = (
            "_text_hash::uuid not in (from _live_texts where hash is not null)",
            self._after.drift,
        )
        for version in self._after.versions:
            version.outputs = self._without(version.outputs, gone)
            version.unchecked = [
                part for part in self._without(version.unchecked, gone) if part.rows
            ]
        if drift:
            drift.pool = []

    def _erase_quotations(self, condition: Condition) -> None:
        """From rejected records, which no condition can be tested on, and from error messages."""
        self._workspace.connection.executemany(
            "insert into _values (value) values (?)", [[each] for each in (None, *condition.texts)]
        )
        quotes = "exists (from _values where length(value) > 3 and contains(raw, value))"
        for source in self._after.sources.values():
            source.rejects = self._blanked(source.rejects, "raw", quotes)
        self._after.runs = self._blanked(self._after.runs, "message", "state = 'failed'")
        self._after.alerts = [each for each in self._after.alerts if each.kind != "failure"]

    def _without(self, parts: list[P], condition: str) -> list[P]:
        return self._rewritten(parts, condition, f"from {{}} where ({condition}) is not true")

    def _blanked(self, parts: list[P], column: str, condition: str) -> list[P]:
        blanked = f"* replace (if({condition}, '(erased)', {column}) as {column})"
        return self._rewritten(parts, condition, f"select {blanked} from {{}}")

    def _rewritten(self, parts: list[P], condition: str, rows: str) -> list[P]:
        """Only those with a row that meets the condition. The first `{}` of `rows` is the part."""
        result = []
        for part in parts:
            scan = self._workspace.scan([part])
            if self._workspace.rows(f"select 1 from {scan} where {condition} limit 1"):
                part = part.model_copy(
                    update=dict(self._workspace.write(rows.replace("{}", scan, 1)))
                )
            result.append(part)
        return result
