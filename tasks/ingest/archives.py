"""Reads the members of zip and tar archives, and compressed files, within limits."""

import bz2
import gzip
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from textmill.errors import UserError
from textmill.fingerprint import digest

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
COMPRESSED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}

# Text compresses 3 to 30 times.
_MOST_EXPANSION, _ALWAYS_ALLOWED_BYTES = 200, 256 << 20
_MOST_MEMBERS = 2_000_000

_Blocks = Iterator[bytes]


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *_TARS, *COMPRESSED))


def check_expansion(path: Path, name: str, expanded: int) -> None:
    if expanded > _ALWAYS_ALLOWED_BYTES and expanded > _MOST_EXPANSION * path.stat().st_size:
        raise UserError(
            f"{name} expands to over {_MOST_EXPANSION} times its size, which is the limit. "
            "If it is real data, unpack it and name the files."
        )


def digest_members(
    path: Path, name: str, encoding: str, is_wanted: Callable[[str], bool]
) -> list[tuple[str, str, int]]:
    """Each wanted member's name, digest and size. A compressed file has one, with no name."""
    found = {member: digest(blocks) for member, blocks in _read(path, name, encoding, is_wanted)}
    return [(member, *figures) for member, figures in found.items()]


def extract(path: Path, name: str, encoding: str, targets: Mapping[str, Path]) -> None:
    """Where a member lands never depends on its name."""
    for member, blocks in _read(path, name, encoding, targets.__contains__):
        with targets[member].open("wb") as stream:
            stream.writelines(blocks)


def _read(
    path: Path, name: str, encoding: str, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, _Blocks]]:
    declared = streamed = 0

    def blocks(open_member: Callable[[], IO[bytes]]) -> _Blocks:
        nonlocal streamed
        with _explained(name), open_member() as stream:
            while block := stream.read(1 << 20):
                streamed += len(block)
                check_expansion(path, name, streamed)
                yield block

    with _explained(name):
        for count, (member, size, open_member) in enumerate(_entries(path, name, encoding)):
            declared += size
            check_expansion(path, name, declared)
            if count > _MOST_MEMBERS:
                raise UserError(f"{name} has over {_MOST_MEMBERS:,} members, which is the limit.")
            if not member or is_wanted(member):
                yield member, blocks(open_member)


def _entries(path: Path, name: str, encoding: str) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """Files only: a symbolic link is never followed."""
    # Archivers write names in the system's code page, which is never UTF-16.
    encoding = "utf-8" if encoding.startswith("utf") else encoding
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(path, metadata_encoding=encoding) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield _tidy(entry.filename), entry.file_size, partial(zipped.open, entry)
    elif name.lower().endswith(_TARS):
        with tarfile.open(path, encoding=encoding) as tar:
            for item in tar:
                if item.isfile() or item.islnk():
                    yield _tidy(item.name), item.size, partial(tar.extractfile, item)
            _require_end_mark(tar)
    else:
        yield "", 0, partial(COMPRESSED[posixpath.splitext(name)[1].lower()], path)


def _require_end_mark(tar: tarfile.TarFile) -> None:
    """tarfile takes a missing or broken header for the end, whatever follows."""
    stream: Any = tar.fileobj
    stream.seek(tar.offset)
    rest = stream.read(1 << 20)
    if not rest or rest.strip(b"\0"):
        raise tarfile.ReadError("its members break off before its end")


def _tidy(member: str) -> str:
    return posixpath.normpath("/" + member.replace("\\", "/")).lstrip("/")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UserError(
            f"The names in {name} are not valid text. Set the source's `encoding`."
        ) from None
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        lzma.LZMAError,
        zlib.error,
        EOFError,
        RuntimeError,
        KeyError,
        OSError,
    ) as error:
        # bz2 says so with an OSError that has no number.
        if getattr(error, "errno", None):
            raise
        raise UserError(f"{name} is damaged, unfinished or encrypted: {error}") from None
