"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from textmill.tasks.ingest.readers.request import BATCH_CHARACTERS, BATCH_ROWS, Request

_Record = dict[str, Any]
_LIST_ITEMS = ({str}, {int}, {float}, {bool}, {int, float})


def _object(pairs: list[tuple[str, Any]]) -> _Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a field is given twice")
    return record


# Python and pandas write NaN for a missing value. Raw tabs inside strings are common too.
_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=lambda _: None, strict=False
).decode


def read(request: Request) -> Iterator[pa.RecordBatch]:
    records, characters = [], 0
    for number, line in enumerate(request.lines(), request.first_line):
        if line.isspace():
            continue
        try:
            records.append(_parse(line))
        except (ValueError, RecursionError) as error:
            request.reject(number, f"not a JSON object: {getattr(error, 'msg', error)}", line)
        characters += len(line)
        if len(records) == BATCH_ROWS or characters > BATCH_CHARACTERS:
            yield from _batches(records)
            records, characters = [], 0
    yield from _batches(records)


def _parse(line: str) -> _Record:
    record = _decode(line.lstrip("\ufeff"))
    if not isinstance(record, dict) or not record:
        raise ValueError("the line has no named fields")
    if "\\ud" in line or "\\uD" in line:
        try:
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("a text holds half of a surrogate pair") from None
    return record


def _batches(records: list[_Record]) -> Iterator[pa.RecordBatch]:
    if records:
        names = dict.fromkeys(name for record in records for name in record)
        yield pa.record_batch({name: _column([r.get(name) for r in records]) for name in names})


def _types(values: Iterable[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _column(values: list[Any]) -> pa.Array:
    """Typed where all values are of one kind. Otherwise text, with objects as JSON."""
    types = _types(values)
    if types == {list}:
        types = _types(item for value in values if value for item in value)
    if not types or types in _LIST_ITEMS:
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers too large for the column stay exact as text.
    texts = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return pa.array(texts, pa.string())
