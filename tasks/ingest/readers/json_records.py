"""JSON Lines and JSON arrays. The content tells which, not the extension."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from textmill.errors import UserError
from textmill.tasks.ingest.readers.json_object import records_in
from textmill.tasks.ingest.readers.request import Request, in_batches
from textmill.tasks.ingest.readers.values import to_column

_Record = dict[str, Any]
_MOST_DEPTH = 100
_TOO_DEEP = f"it nests over {_MOST_DEPTH} levels deep, which is the limit"
_BLOCK = 1 << 20
_SPANS_LINES = re.compile(r"\[|\{[ \t]*[\r\n]")
# In a file that is named as JSON Lines, this is more likely a record that was cut off.
_ENDS_OPEN = re.compile(r"\{[^\r\n]*[\[{][ \t]*[\r\n]")
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class _Ambiguous(dict[str, Any]):
    """An object that gives a field twice."""


def _object(pairs: list[tuple[str, Any]]) -> _Record:
    record = dict(pairs)
    return record if len(record) == len(pairs) else _Ambiguous(record)


# Python and pandas write NaN for a missing value. Raw tabs inside strings are common too.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_constant=lambda name: None if name == "NaN" else float(name),
    strict=False,
)


def read(request: Request) -> Iterator[pa.RecordBatch]:
    with request.text() as file:
        start = file.read(_BLOCK).lstrip()
    named_as_lines = request.extension in (".jsonl", ".ndjson")
    spans_lines = _SPANS_LINES.match(start) or (not named_as_lines and _ENDS_OPEN.match(start))
    usable = _usable(request, _values(request) if spans_lines else _lines(request))
    first = list(islice(usable, 2))
    is_one_object = len(first) == 1 and not start.startswith("[")
    if is_one_object and not named_as_lines:
        items = records_in(request, first[0][0])
        first = list(_usable(request, _without_lines(request, items)))
    for records in in_batches(chain(first, usable)):
        names = dict.fromkeys(name for record in records for name in record)
        if len({name.strip().casefold() for name in names}) < len(names):
            records = _spelled_alike(records, list(names))
            names = dict.fromkeys(name for record in records for name in record)
        yield pa.record_batch({name: to_column([r.get(name) for r in records]) for name in names})


def _spelled_alike(records: list[_Record], names: list[str]) -> list[_Record]:
    """One spelling for each field, but in a record that has two of them."""
    firsts = {name.strip().casefold(): name for name in reversed(names)}
    alike = ({firsts[k.strip().casefold()]: v for k, v in each.items()} for each in records)
    return [new if len(new) == len(old) else old for new, old in zip(alike, records, strict=True)]


def _without_lines(request: Request, items: list[Any]) -> Iterator[tuple[int, str, Any]]:
    """Those of one object. A reject has the line where that starts."""
    return ((request.first_line, json.dumps(item, ensure_ascii=False), item) for item in items)


def _lines(request: Request) -> Iterator[tuple[int, str, Any]]:
    for number, line in enumerate(request.lines(), request.first_line):
        try:
            if not line.isspace():
                yield number, line, _DECODER.decode(line.lstrip("\ufeff"))
        except ValueError as error:
            request.reject(number, f"not valid JSON: {getattr(error, 'msg', error)}", line)
        except RecursionError:
            request.reject(number, _TOO_DEEP, line)


def _values(request: Request) -> Iterator[tuple[int, str, Any]]:
    """The items of an array, or objects that each span lines. Nothing follows a syntax error."""
    line, buffer, place, in_array, arrays = request.first_line, "", 0, False, 0

    def broken(reason: object) -> UserError:
        return UserError(f"{request.name}, from line {line}: not valid JSON: {reason}.")

    with request.text() as file:
        while True:
            gap = _BETWEEN_VALUES.match(buffer, place)
            assert gap
            line, place = line + gap[0].count("\n"), gap.end()
            if buffer.startswith("]" if in_array else "[", place):
                in_array = not in_array
                place += 1
                if in_array:
                    arrays += 1
                continue
            try:
                value, end = _DECODER.raw_decode(buffer, place)
            except RecursionError:
                raise broken(_TOO_DEEP) from None
            except ValueError as error:
                # The value may only be cut off by the end of the buffer.
                rest = request.within_limit(buffer[place:])
                if more := file.read(max(_BLOCK, len(rest))):
                    buffer, place = rest + more, 0
                    continue
                if rest or in_array:
                    raise broken(
                        getattr(error, "msg", error) if rest else "the array is not closed"
                    ) from None
                return
            if arrays > 1 and not isinstance(value, dict):
                raise UserError(
                    f"{request.name}, line {line}: records have to be objects, not arrays."
                )
            raw = buffer[place:end]
            yield line, raw, {"text": value} if isinstance(value, str) else value
            line, place = line + raw.count("\n"), end


def _usable(
    request: Request, values: Iterator[tuple[int, str, Any]]
) -> Iterator[tuple[_Record, int]]:
    for line, raw, value in values:
        if fault := _fault(raw, value):
            request.reject(line, fault, raw)
        else:
            yield value, len(raw)


def _fault(raw: str, value: Any) -> str | None:
    if type(value) is _Ambiguous:
        return "a field is given twice"
    if not isinstance(value, dict) or not value:
        return "not a JSON object with fields"
    if (
        len(raw) > 2 * _MOST_DEPTH
        and raw.count("[") + raw.count("{") > _MOST_DEPTH
        and _is_too_deep(value)
    ):
        return _TOO_DEEP
    if "\\ud" in raw or "\\uD" in raw:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return "a text holds half of a surrogate pair"
    return None


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MOST_DEPTH):
        items = (
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        )
        level = [item for item in items if isinstance(item, dict | list)]
    return bool(level)
