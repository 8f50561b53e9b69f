"""Python values to an Arrow column, for formats in which each value has a type of its own."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

import pyarrow as pa

_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,(\d\d?|\d{4,})\s*")
_ONE_KIND = ({str}, {int}, {float}, {bool}, {int, float}, {bytes}, {date}, {datetime})


def _types(values: Iterable[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def to_column(values: Sequence[Any]) -> pa.Array:
    """Typed where all values are of one kind. Otherwise text, with objects as JSON."""
    types = _types(values)
    if types == {list}:
        types = _types(item for value in values if value for item in value)
    if not types or types in _ONE_KIND:
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers too large for the column stay exact as text.
    texts = [value for value in values if isinstance(value, str)]
    has_commas = float in types and any(map(_DECIMAL_COMMA.fullmatch, texts))
    if has_commas and not any(character.isalpha() for text in texts for character in text):
        # Beside 4,5 the number 1.234 would be read as a thousand.
        values = [str(each).replace(".", ",") if type(each) is float else each for each in values]
    return pa.array([as_text(value) for value in values], pa.string())


def as_text(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bytes):
        return value.decode()
    return None if value is None else str(value)
