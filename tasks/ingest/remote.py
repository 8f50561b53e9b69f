"""Content that has to be downloaded, and the version by which a change shows without that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from textmill.credentials import WEB, public
from textmill.fingerprint import fingerprint
from textmill.tasks.context import Context
from textmill.tasks.remote.objects import ObjectStore
from textmill.warehouse.manifest import Cursor

TABLE = "postgresql"
"""The name of a table's one file."""


@dataclass(frozen=True)
class Remote:
    name: str
    version: str
    size: int
    download: Callable[[Path], None] = field(repr=False)
    since: Cursor | None = None
    """For a table: where this download starts, as `cursor` is for the next."""
    cursor: Cursor | None = None
    numbers: list[str] = field(default_factory=list)


def list_objects(context: Context, source: str, url: str) -> list[Remote]:
    store = ObjectStore(url, public(url, context.spec.sources[source].path))
    # Another query may give other rows under the same tag.
    link = url.rpartition("@")[2] if url.startswith(WEB) else None

    def download(path: str, target: Path) -> None:
        with store.explained():
            store.files.get_file(path, str(target))

    return [
        # With no version, only a download tells, once for each command.
        Remote(
            name,
            fingerprint(name, link, version or str(context.started_at)),
            size,
            partial(download, path),
        )
        for path, name, version, size in store.list()
    ]
