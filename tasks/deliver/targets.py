"""Where `score.write_to` points, and which of those places are behind."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from textmill.credentials import POSTGRES, WEB, is_url, public
from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.spec.places import WriteTo
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Manifest, Predictions

Kind = Literal["postgresql", "duckdb", "parquet file", "parquet folder"]
_KIND_OF_SUFFIX: dict[str, Kind] = {
    **dict.fromkeys((".duckdb", ".ddb", ".db"), "duckdb"),
    ".parquet": "parquet file",
    "": "parquet folder",
}


@dataclass(frozen=True)
class Target:
    kind: Kind
    address: str = field(repr=False)
    place: str
    """The address with no credentials."""
    table: str | None

    def __str__(self) -> str:
        return f"{self.table} in {self.place}" if self.table else self.place


def target_of(context: Context, options: WriteTo) -> Target:
    assert context.spec.score
    path = context.file.expand(options.path)
    place = public(path, options.path)
    suffix = "" if path.endswith("/") else PurePosixPath(path).suffix.lower()
    kind = "postgresql" if path.startswith(POSTGRES) else _KIND_OF_SUFFIX.get(suffix)
    if not kind or path.startswith((*WEB, "hf://")) or (kind == "duckdb" and is_url(path)):
        raise UserError(
            f"score.write_to cannot write to {place}. It takes a postgresql:// address, a local "
            ".duckdb file, a .parquet file, or a folder for Parquet files that ends with /."
        )
    if not is_url(path):
        path = place = str((context.file.folder / path).resolve())
        if Path(path).is_relative_to(context.file.warehouse):
            raise UserError(f"score.write_to names {place}, which is inside the warehouse.")
    if kind not in ("postgresql", "duckdb"):
        if options.table:
            raise UserError(f"score.write_to has a `table` for {place}, which is no database.")
        return Target(kind, path.rstrip("/"), place.rstrip("/"), None)
    if not context.spec.score.key:
        raise UserError(f"To keep a table in {place} up to date, set `score.key`.")
    usual = f"{context.spec.name.lower().replace('-', '_')}_predictions"
    return Target(kind, path, place, options.table or usual)


def state_of(context: Context, table: Predictions) -> str:
    """The fingerprint of what a place holds once it has this table."""
    key = context.spec.score.key if context.spec.score else []
    return fingerprint([part.name for part in table.parts], list(table.columns.items()), key)


def is_behind(context: Context, manifest: Manifest, options: WriteTo) -> bool:
    """With no connection. A place that is named wrongly is behind, so that the stage says why."""
    try:
        delivered = manifest.deliveries.get(str(target_of(context, options)))
    except UserError:
        return True
    published = manifest.published
    return not (delivered and published and delivered.state == state_of(context, published))
