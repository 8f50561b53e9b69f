"""A `from:` of the pipeline file: what it reads, and its rows as a view."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from textmill.errors import UserError, did_you_mean
from textmill.fingerprint import fingerprint
from textmill.spec.schema import Spec
from textmill.warehouse.database import Connection
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.queries import identifier
from textmill.warehouse.views import records_since, source_view
from textmill.warehouse.workspace import Workspace

_RANDOM = {"gen_random_uuid", "random", "setseed", "uuid", "uuidv4", "uuidv7"}
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_CLOCK_CALLS = {
    *("age", "ago", "current_date", "current_localtime", "current_localtimestamp", "now"),
    *("get_current_time", "get_current_timestamp", "today", "transaction_timestamp"),
}
_GENERATORS = {"generate_series", "json_each", "json_tree", "range", "repeat", "unnest"}


@dataclass(frozen=True)
class Selection:
    key: str
    """Where the pipeline file has it, such as `train.from`."""
    sql: str
    sources: tuple[str, ...]
    mentioned: frozenset[str]
    """The column names in the query."""
    reads_clock: bool
    timezone: str | None
    looks_row_wise: bool
    """Whether each row is made from one record alone, unless a function is an aggregate."""

    @classmethod
    def parse(
        cls, key: str, text: str, spec: Spec, connection: Connection, limit: int | None
    ) -> Selection:
        sql = f"select * from {identifier(text)}" if re.fullmatch(r"[\w.-]+", text) else text
        nodes = list(_nodes(tree := _syntax_tree(key, sql, connection)))
        calls = {node["function_name"].lower() for node in nodes if "function_name" in node}
        columns = _column_names(nodes)
        if calls & _RANDOM or any(node.get("sample", {}).get("seed") == -1 for node in nodes):
            raise UserError(
                f"{key} picks rows at random, so it would differ on every run. "
                f"For a stable sample, write `order by md5({spec.text[0]}) limit 1000`."
            )
        reads_clock = bool(calls & _CLOCK_CALLS or set(map(str.lower, columns)) & _CLOCK_WORDS)
        if not (sources := _sources(key, nodes, spec)) and limit:
            # A trial limits the sources, and this query makes up its rows.
            sql = f"from ({sql.rstrip(';')}\n) rows order by hash(rows) limit {limit}"
        row_wise = not reads_clock and _looks_row_wise(tree["statements"][0]["node"])
        return cls(key, sql, sources, columns, reads_clock, spec.timezone, row_wise)

    def inputs(self, manifest: Manifest) -> str:
        """The fingerprint of all that decides the result, but for the clock."""
        stored = [manifest.sources.get(name) for name in self.sources]
        contents = [
            each and ([p.name for p in each.parts], each.columns, each.key) for each in stored
        ]
        return fingerprint(self.sql, self.timezone, contents)

    def bind(
        self, workspace: Workspace, manifest: Manifest, view: str, first_load: int | None = None
    ) -> Columns:
        """Define `view` as this selection over the sources, or over their loads from one on."""
        connection = workspace.connection
        for name in self.sources:
            source = manifest.sources[name]
            if first_load is None:
                workspace.define(identifier(name), source_view(source, workspace.scan))
            else:
                workspace.define(
                    identifier(name), records_since(source, workspace.scan, first_load)
                )
        if self.timezone:
            connection.execute("set timezone = ?", [self.timezone])
        try:
            result = connection.sql(self.sql)
            workspace.define(view, self.sql)
        except duckdb.Error as error:
            known = "; ".join(
                f"{name} has {', '.join(manifest.sources[name].columns)}" for name in self.sources
            )
            raise UserError(f"{self.key}: {error}\nColumns: {known or 'none'}.") from None
        types = [str(each) for each in result.types]
        return Columns(
            self.key, result.columns, dict(zip(connection.table(view).columns, types, strict=True))
        )


@dataclass(frozen=True)
class Condition:
    """What follows WHERE."""

    sql: str
    mentioned: frozenset[str]
    texts: frozenset[str]
    """Its string constants."""

    @classmethod
    def parse(cls, key: str, text: str, connection: Connection) -> Condition:
        try:
            duckdb.SQLExpression(text)
        except duckdb.Error as error:
            raise UserError(f"{key} is not a SQL condition such as id = '17': {error}") from None
        nodes = list(_nodes(_syntax_tree(key, f"select ({text}\n)", connection)))
        texts = frozenset(node["text"] for node in nodes if node.get("kind") == "STRING")
        return cls(f"({text}\n)", _column_names(nodes), texts)


@dataclass(frozen=True)
class Columns:
    key: str
    as_written: list[str]
    types: dict[str, str]
    """By the view's names, in which a repeated name has a suffix."""

    def find(self, name: str, role: str) -> str:
        """The quoted column that the pipeline file names as `role`."""
        found = [each for each in self.as_written if each.casefold() == name.strip().casefold()]
        if not found:
            real = [each for each in self.as_written if each not in ("_file", "_row")]
            raise UserError(
                f"{role} names the column {name!r}, but {self.key} has "
                f"{', '.join(map(repr, real)) or 'no columns'}.{did_you_mean(name, real)} "
                "(If the file has no header, name its columns with the source's `columns`.)"
            )
        if len(found) > 1:
            raise UserError(
                f"{self.key} has two columns named {name!r}. To overwrite one, write "
                f"`select * replace (... as {name})`."
            )
        return identifier(found[0])

    def type_of(self, name: str) -> str:
        return next(kind for each, kind in self.types.items() if each.casefold() == name.casefold())

    def has(self, name: str) -> bool:
        return any(each.casefold() == name.casefold() for each in self.as_written)

    def texts(self, names: list[str]) -> list[str]:
        """SQL for the texts of a row."""
        return [as_text(self.find(name, "`text`"), self.type_of(name.strip())) for name in names]


def as_text(column: str, kind: str) -> str:
    """A list of words is those words with spaces between them."""
    return f"array_to_string({column}, ' ')" if kind == "VARCHAR[]" else f"{column}::varchar"


def named_texts(texts: list[str]) -> str:
    """A select list with the column names that the tokenizer expects."""
    return ", ".join(
        f"{sql} as {name}"
        for sql, name in zip(texts, ("text", "text_pair", "text_negative"), strict=False)
    )


def _syntax_tree(key: str, sql: str, connection: Connection) -> Any:
    serialized = connection.execute("select json_serialize_sql(?, skip_null := true)", [sql])
    tree = json.loads(serialized.fetchall()[0][0])
    if tree["error"] and tree["error_type"] == "parser":
        raise UserError(f"{key} is not a source's name or a valid SELECT: {tree['error_message']}")
    if tree["error"] or len(tree["statements"]) != 1:
        raise UserError(f"{key} must be a source's name or one SELECT.")
    return tree


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)


def _looks_row_wise(select: dict[str, Any]) -> bool:
    """Only a plain SELECT with a WHERE does, so a clause that we do not know is safe."""
    clauses = {name for name, value in select.items() if value and value != {"map": []}}
    return (
        clauses <= {"type", "select_list", "from_table", "where_clause", "aggregate_handling"}
        and select.get("aggregate_handling") == "STANDARD_HANDLING"
        and select["from_table"]["type"] == "BASE_TABLE"
        and not any(
            node.get("class") in ("WINDOW", "SUBQUERY") or "sample" in node
            for node in _nodes(select)
        )
    )


def _column_names(nodes: list[dict[str, Any]]) -> frozenset[str]:
    return frozenset(node["column_names"][-1] for node in nodes if node.get("type") == "COLUMN_REF")


def _sources(key: str, nodes: list[dict[str, Any]], spec: Spec) -> tuple[str, ...]:
    """The sources that a query reads. It may read nothing else, or changes would go unseen."""
    declared = {name.lower(): name for name in spec.sources}
    own = {cte["key"].lower() for node in nodes for cte in node.get("cte_map", {}).get("map", [])}
    used = set()
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            function = node["function"]["function_name"]
            if function.lower() not in _GENERATORS:
                raise UserError(f"{key} calls {function}(). Declare the data under `sources`.")
        elif node.get("type") == "BASE_TABLE":
            name = node["table_name"]
            if name.lower() in declared:
                used.add(declared[name.lower()])
            elif name.lower() not in own:
                raise UserError(
                    f"{key} reads {name!r}, which is not under `sources` "
                    f"({', '.join(spec.sources) or 'there are none'})."
                    f"{did_you_mean(name, spec.sources)}"
                )
    return tuple(sorted(used))
