"""Gives each column of a source the type that all its values fit, and text otherwise."""

from textmill.errors import UserError, did_you_mean
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.ingest.roles import kept_as_written, never_decimal, used_in_queries
from textmill.warehouse.manifest import SOURCE_COLUMNS, Part, SourcePart, StoredSource
from textmill.warehouse.queries import identifier
from textmill.warehouse.readings import READINGS, Reading, type_of
from textmill.warehouse.workspace import Workspace

_TEXT = "VARCHAR"
_SCREENED_ROWS = 256
_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}
_NUMBERS = ["decimal point", "decimal comma", "any number"]
_OF_SMALL_INTEGERS = ["integer", "any integer", *_NUMBERS]
_EXACT_IN_DOUBLE = 2**53


def describe(workspace: Workspace, part: Part, typed: bool) -> SourcePart:
    """A staged part with its columns' types, and the readings that their values fit."""
    scan = workspace.scan([part])
    types = {name: kind for name, kind, *_ in workspace.rows(f"describe from {scan}")}
    data = [name for name in types if name not in SOURCE_COLUMNS]
    loads = workspace.rows(f"select load_of(min(_order)), load_of(max(_order)) from {scan}")[0]
    readings = {
        name: _readings(workspace, scan, identifier(name), types[name])
        for name in data
        if workspace.rows(f"select 1 from {scan} where {_is_filled(name, types[name])} limit 1")
    }
    return SourcePart(
        **part.model_dump(),
        types=types,
        readings=readings,
        typed=typed,
        first_load=loads[0],
        last_load=loads[1],
    )


def _is_filled(name: str, kind: str) -> str:
    """An empty list says nothing of its items' type."""
    return (
        f"len({identifier(name)}) > 0" if kind.endswith("[]") else f"{identifier(name)} is not null"
    )


def _readings(workspace: Workspace, scan: str, column: str, stored_type: str) -> list[str]:
    if stored_type in _INTEGERS:
        small = f"{column} between -{_EXACT_IN_DOUBLE} and {_EXACT_IN_DOUBLE}"
        exact = workspace.value(f"select bool_and({small}) from {scan}")
        return _OF_SMALL_INTEGERS if exact else ["integer", "any integer"]
    if stored_type in ("FLOAT", "DOUBLE"):
        return _NUMBERS
    if stored_type != _TEXT:
        return [name for name, reading in READINGS.items() if reading.type == stored_type]
    # Most readings fail on the first few values, which spares a pass over long texts.
    values = f"select {column} as value from {scan} where trim({column}) <> ''"
    candidates = _fitting(workspace, f"{values} limit {_SCREENED_ROWS}", list(READINGS))
    if "integer" in candidates and "boolean" not in candidates:
        plain = f"regexp_full_match({column}, '0|-?[1-9]\\d{{0,14}}')"
        if workspace.value(f"select bool_and({plain}) from {scan}"):
            return _OF_SMALL_INTEGERS
    once = f"with once as materialized (select distinct {column} as value from {scan})"
    distinct = f"{once} from once where trim(value) <> ''"
    return _fitting(workspace, distinct, candidates)


def _fitting(workspace: Workspace, values: str, candidates: list[str]) -> list[str]:
    if not candidates:
        return []
    tests = ", ".join(f"bool_and({READINGS[name].fits('value')})" for name in candidates)
    fits = workspace.rows(f"select {tests} from ({values})")[0]
    return [name for name, fit in zip(candidates, fits, strict=True) if fit is not False]


class Typing:
    """Chooses how the view of one source reads each column."""

    def __init__(self, context: Context, workspace: Workspace, name: str, source: StoredSource):
        self._workspace, self._name, self._parts = workspace, name, source.parts
        self._numbers = {column.casefold() for column in source.numbers}
        self._options = context.spec.sources[name]
        self._as_written = {column.casefold() for column in kept_as_written(context, name)}
        self._never_decimal = never_decimal(context)
        self._asked = {column.casefold(): kind for column, kind in self._options.types.items()}
        self._used = used_in_queries(context, name)
        self.ambiguous: list[str] = []

    def choose(self, names: list[str], before: dict[str, str]) -> dict[str, str]:
        for column in self._options.types:
            find_column(names, column, f"sources.{self._name}.types")
        columns = {name: self._read_as(name, before.get(name)) for name in names}
        for name, read_as in columns.items():
            old, new = type_of(before.get(name, read_as)), type_of(read_as)
            if old != new and old != _TEXT:
                earlier = [each for key, each in READINGS.items() if key == before[name]]
                why = self._misfit(name, earlier)
                log.warning("%s.%s was %s and is now %s.%s", self._name, name, old, new, why)
            elif old != new:
                log.info("ingest: %s.%s was text and is now %s", self._name, name, new)
        return columns

    def _read_as(self, column: str, before: str | None) -> str:
        parts = [part for part in self._parts if column in part.readings]
        asked, stored_types = self._asked.get(column.casefold()), {p.types[column] for p in parts}
        if not parts and not asked:
            has_lists = any(part.types.get(column, "").endswith("[]") for part in self._parts)
            return before or (f"{_TEXT}[]" if has_lists else _TEXT)
        if asked == "text":
            return _TEXT
        if not asked and len(stored_types) == 1 and _TEXT not in stored_types:
            return stored_types.pop()
        if not asked and stored_types == {"BIGINT[]", "DOUBLE[]"}:
            return "DOUBLE[]"
        fitting = [
            name
            for name, reading in READINGS.items()
            if all(name in part.readings[column] for part in parts)
            and (reading.kind == asked if asked else self._may_infer(column, name, parts))
            and (
                not reading.option
                or getattr(self._options, reading.option[0]) in (None, reading.option[1])
            )
        ]
        if not fitting and asked:
            of_kind = [reading for reading in READINGS.values() if reading.kind == asked]
            raise UserError(
                f"sources.{self._name}.types asks for {column!r} as {asked}, but not all its "
                f"values are.{self._misfit(column, of_kind)}"
            )
        if not fitting or (_TEXT in stored_types and self._is_ambiguous(column, fitting)):
            return _TEXT
        return fitting[0]

    def _may_infer(self, column: str, name: str, parts: list[SourcePart]) -> bool:
        reading, texts = READINGS[name], [part for part in parts if part.types[column] == _TEXT]
        if reading.on_request or (texts and column.casefold() in self._as_written):
            return False
        if texts and column.casefold() in self._never_decimal and name != "integer":
            return False
        if column.casefold() in self._numbers:
            return name in ("integer", "decimal point")
        return reading.kind in ("date", "timestamp") or not any(part.typed for part in texts)

    def _is_ambiguous(self, column: str, fitting: list[str]) -> bool:
        """Whether two readings fit and give other values. It is an error if a query needs it."""
        first, *others = (READINGS[name] for name in fitting)
        rival = next((each for each in others if each.option and each.kind == first.kind), None)
        if not first.option or not rival or not rival.option:
            return False
        quoted = identifier(column)
        example = self._example(column, f"{first.convert(quoted)} <> {rival.convert(quoted)}")
        if not example:
            return False
        option = first.option[0]
        message = (
            f"The column {column!r} can be read in two ways.{example} Set "
            f'`{option}: "{first.option[1]}"` or `{option}: "{rival.option[1]}"` on the source '
            f"{self._name!r}, or `types: {{{column}: text}}`."
        )
        if column.casefold() in self._used or column.casefold() in self._asked:
            raise UserError(message)
        log.warning("%s Until then it stays text.", message)
        self.ambiguous.append(column)
        return True

    def _misfit(self, column: str, readings: list[Reading]) -> str:
        """A value that fits none of the readings."""
        fits = " or ".join(f"({each.fits(identifier(column))})" for each in readings)
        return self._example(column, f"not ({fits})") if readings else ""

    def _example(self, column: str, condition: str) -> str:
        for part in self._parts:
            if part.types.get(column) == _TEXT:
                scan = self._workspace.scan([part])
                found = f"select _file, _row, {identifier(column)} from {scan} where {condition}"
                if examples := self._workspace.rows(f"{found} limit 1"):
                    file, row, value = examples[0]
                    return f" Row {row} of {file} has {value[:80]!r}."
        return ""


def find_column(names: list[str], wanted: str, role: str) -> str:
    for name in names:
        if name.casefold() == wanted.casefold():
            return name
    raise UserError(
        f"{role} names the column {wanted!r}, but the source has "
        f"{', '.join(map(repr, names))}.{did_you_mean(wanted, names)}"
    )
