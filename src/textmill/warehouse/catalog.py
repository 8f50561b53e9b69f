"""The file that stock DuckDB clients open. It holds views only, and is replaced whole."""

from pathlib import Path

import duckdb

from textmill.errors import TextmillError
from textmill.files import replacing
from textmill.fingerprint import fingerprint
from textmill.warehouse.database import connect, create_views

Schemas = dict[str, dict[str, str]]


class Catalog:
    def __init__(self, root: Path) -> None:
        self.path = root / "catalog.duckdb"
        self._stamp = root / "catalog.stamp"
        self._log = root / "catalog.duckdb.wal"

    def _expected_stamp(self, schemas: Schemas) -> str:
        status = self.path.stat()
        return fingerprint(schemas, status.st_size, status.st_mtime_ns)

    def shows(self, schemas: Schemas) -> bool:
        try:
            return self._stamp.read_text() == self._expected_stamp(schemas)
        except FileNotFoundError:
            return False

    def write(self, schemas: Schemas) -> None:
        """Build a new file aside, since a reader of the old one would block a writer."""
        with replacing(self.path) as draft:
            with connect(draft, storage_compatibility_version="v1.0.0") as connection:
                connection.begin()
                add_schemas(connection, schemas)
                connection.commit()
            draft.chmod(0o444 & draft.stat().st_mode)
            # A log left by someone who wrote to the old catalog would make the new one unopenable.
            self._log.unlink(missing_ok=True)
        self._stamp.write_text(self._expected_stamp(schemas))


def add_schemas(connection: duckdb.DuckDBPyConnection, schemas: Schemas) -> None:
    for schema, views in schemas.items():
        try:
            create_views(connection, schema, views)
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            raise TextmillError(f"The stored data of {schema!r} is damaged: {error}") from error
