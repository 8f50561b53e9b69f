"""Parquet, on a disk or in an object store: one file, or a folder with a file for each part."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from textmill.credentials import is_url
from textmill.files import move_into_place, replacing
from textmill.fingerprint import fingerprint
from textmill.tasks.deliver.shipment import Shipment, not_ours
from textmill.tasks.deliver.targets import Target
from textmill.tasks.remote.objects import INDEX, ObjectStore
from textmill.warehouse.queries import literal, query

_OUR_FILES = re.compile(r"part-[0-9a-f]{32}\.parquet|\.(waiting|draft)-[0-9a-f]{32}")


class _Files:
    """Each write is whole or absent."""

    def __init__(self, target: Target) -> None:
        self._store = ObjectStore(target.address, target.place) if is_url(target.address) else None
        self.system = self._store.files if self._store else fsspec.filesystem("file")

    @contextmanager
    def explained(self) -> Iterator[None]:
        with self._store.explained() if self._store else nullcontext():
            yield

    def put(self, local: Path, path: str) -> None:
        if self._store:
            self.system.put_file(str(local), path)
        else:
            with replacing(Path(path)) as draft:
                shutil.copyfile(local, draft)
        local.unlink()

    def move(self, old: str, new: str) -> None:
        if self._store:
            self.system.cp_file(old, new)
            self.system.rm_file(old)
        else:
            move_into_place(Path(old), Path(new))

    def names_in(self, folder: str) -> set[str]:
        with suppress(FileNotFoundError):
            paths = self.system.ls(folder, detail=False)
            return {path.rpartition("/")[2] for path in paths} - {""}
        return set()


def _written(shipment: Shipment, rows: str) -> Path:
    path = shipment.workspace.new_path()
    options = f", compression zstd, kv_metadata {{kept_by: {literal(shipment.owner)}}}"
    shipment.workspace.rows(query("write_part", rows=rows, path=literal(path), options=options))
    return path


def deliver_file(target: Target, shipment: Shipment) -> tuple[int, int]:
    files, owner = _Files(target), None
    with files.explained():
        try:
            with files.system.open(target.address, "rb") as stream:
                owner = (pq.read_metadata(stream).metadata or {}).get(b"kept_by", b"").decode()
        except FileNotFoundError:
            owner = shipment.owner
        except (pa.ArrowInvalid, IsADirectoryError):
            pass
        if owner != shipment.owner:
            raise not_ours(target, owner)
        files.put(_written(shipment, shipment.rows(shipment.parts)), target.address)
    return sum(part.rows for part in shipment.parts), 0


def deliver_folder(target: Target, shipment: Shipment) -> tuple[int, int]:
    """The index is the commit. New files wait under hidden names until all of them are there."""
    files, folder = _Files(target), target.address
    parts = {fingerprint(part.name, shipment.types): part for part in shipment.parts}
    names = {each: f"part-{each}.parquet" for each in parts}

    def write_index(listed: list[str]) -> None:
        index = shipment.workspace.scratch / INDEX
        index.write_text(json.dumps({"kept_by": shipment.owner, "files": listed}, indent=1))
        files.put(index, f"{folder}/{INDEX}")

    with files.explained():
        if INDEX in (present := files.names_in(folder)):
            found = re.search(rb'"kept_by": ("[^"]*")', files.system.cat_file(f"{folder}/{INDEX}"))
            owner = json.loads(found[1]) if found else None
            if owner != shipment.owner:
                raise not_ours(target, owner)
        elif any(not name.startswith(".") for name in present):
            raise not_ours(f"{target} is not empty, and", None)
        else:
            write_index([])
        new = [each for each in parts if names[each] not in present]
        for each in (each for each in new if f".waiting-{each}" not in present):
            files.put(_written(shipment, shipment.rows([parts[each]])), f"{folder}/.waiting-{each}")
        for each in new:
            files.move(f"{folder}/.waiting-{each}", f"{folder}/{names[each]}")
        write_index(list(names.values()))
        for name in filter(_OUR_FILES.fullmatch, files.names_in(folder) - set(names.values())):
            files.system.rm_file(f"{folder}/{name}")
    return sum(parts[each].rows for each in new), 0
