"""SQL text: the files in `sql/`, and the quoting of all that goes into them."""

import glob
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template


@cache
def _template(name: str) -> Template:
    return Template(files("textmill.sql").joinpath(f"{name}.sql").read_text("utf-8"))


def query(name: str, /, **fragments: object) -> str:
    """A file of `sql/`, filled in with fragments that are already quoted."""
    return _template(name).substitute(fragments)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def literal(value: str | float | datetime | Path | None) -> str:
    if value is None:
        return "null"
    if isinstance(value, int | float):
        return repr(value)
    return "'" + str(value).replace("'", "''") + "'"


def read_parquet(paths: Iterable[Path], options: str = "") -> str:
    # DuckDB would take `[`, `*` and `?` in a folder's name for a glob, and `a=b` for a column.
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    more = f", {options}" if options else ""
    return f"read_parquet([{listed}], hive_partitioning = false{more})"
