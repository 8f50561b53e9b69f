"""Finds the records of a JSON file that is one object."""

from collections.abc import Iterable
from typing import Any

from textmill.errors import UserError
from textmill.tasks.ingest.readers.request import Request


def records_in(request: Request, whole: dict[str, Any]) -> list[Any]:
    """Its list of them, its values or its columns. Otherwise it is a record itself."""
    lists = {
        name: value
        for name, value in whole.items()
        if isinstance(value, list) and any(isinstance(item, dict) and item for item in value)
    }
    own = _plain(whole.keys() - lists.keys()) & request.expected_columns
    scalars = own & _plain(name for name in whole if not isinstance(whole[name], dict | list))

    def are_the_records(items: Iterable[Any]) -> bool:
        """A post's replies or entities have texts too, and an export has an `id` of its own."""
        fields = _plain({name for item in items if isinstance(item, dict) for name in item})
        if own & request.text_columns:
            return False
        return bool(fields & request.text_columns) and scalars <= fields

    found = [items for items in lists.values() if are_the_records(items)]
    if not found and not scalars and not own & request.text_columns:
        found = list(lists.values())
    if len(found) > 1:
        raise UserError(f"{request.name} is one object with several lists of records. Split it.")
    if found:
        return found[0]
    values = whole.values()
    if not own and all(isinstance(each, dict) for each in values) and are_the_records(values):
        return [{"index": key, **record} for key, record in whole.items()]
    return _from_columns(whole)


def _plain(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in names}


def _from_columns(whole: dict[str, Any]) -> list[dict[str, Any]]:
    columns = [dict(enumerate(each)) if isinstance(each, list) else each for each in whole.values()]
    if not all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        return [whole]
    return [dict(zip(whole, (each[row] for each in columns), strict=True)) for row in columns[0]]
