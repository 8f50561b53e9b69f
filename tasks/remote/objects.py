"""Object stores, web servers and the hub, through fsspec."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from textmill.credentials import WEB, concealed
from textmill.errors import PassingError, TextmillError, UserError
from textmill.extras import require_extra

INDEX = "_textmill.json"
"""Lists the files of a folder that predictions are delivered to."""
_EXTRAS = {"s3": "s3", "gs": "gcs", "https": "https", "http": "https", "hf": None}
# What each kind of store changes whenever an object's content changes.
_VERSION_FIELDS = ("ETag", "generation", "blob_id", "Last-Modified")
_CREDENTIAL_ERRORS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 120


class ObjectStore:
    """The file system behind one address. `name` is that address with no credentials."""

    def __init__(self, url: str, name: str) -> None:
        self.url, self.name, self.scheme = url, name, url.partition("://")[0]
        if self.scheme not in _EXTRAS:
            known = ", ".join(f"{each}://" for each in (*_EXTRAS, "postgresql"))
            raise UserError(f"textmill knows {known}, but not {self.scheme}://.")
        if extra := _EXTRAS[self.scheme]:
            require_extra(extra)
        import fsspec

        with self.explained():
            # A listing that is kept in the process would hide changes.
            self.files = fsspec.filesystem(self.scheme, skip_instance_cache=True, **self._options())

    def _options(self) -> dict[str, Any]:
        if not self.url.startswith(WEB):
            return {"use_listings_cache": False} if self.scheme != "hf" else {}
        from aiohttp import ClientTimeout

        # By default, a download may take five minutes in all.
        timeout = ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
        # A signed link has to be sent as it is.
        return {
            "client_kwargs": {"timeout": timeout, "trust_env": True},
            "encoded": "%" in self.url,
        }

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except TextmillError:
            raise
        except Exception as error:  # Each store's library has errors of its own.
            raise self._explain(error) from None

    def _explain(self, error: BaseException) -> TextmillError:
        if self.url.startswith(WEB):
            # fsspec calls each fault a missing file, and aiohttp's messages have the whole link.
            error = error.__cause__ or error
            status = getattr(error, "status", 404 if isinstance(error, FileNotFoundError) else 0)
            cause = f"HTTP status {status}" if status else type(error).__name__
            lasts = 400 <= status < 500 and status not in (408, 429)
        else:
            cause = concealed(f"{type(error).__name__}: {error}", self.url)
            lasts = type(error).__name__ in _CREDENTIAL_ERRORS or isinstance(
                error, FileNotFoundError | PermissionError | ValueError | NotImplementedError
            )
        if lasts:
            return UserError(f"Cannot use {self.name} ({cause}). Check it, and its credentials.")
        return PassingError(f"Cannot reach {self.name} ({cause}).")

    def has(self, url: str, empty: bool = True) -> bool:
        with self.explained(), suppress(FileNotFoundError):
            return bool(self.files.info(url)["size"] or empty)
        return False

    def list(self) -> Iterator[tuple[str, str, list[object] | None, int]]:
        """Each object's address, name, version (if the store tells one) and size."""
        with self.explained():
            entries = self._entries()
        for path, entry in entries.items():
            if entry["type"] == "file" and (self.url.startswith(WEB) or not path.endswith("/")):
                marks = [entry.get(field) for field in _VERSION_FIELDS]
                version = [*marks, entry["size"]] if any(marks) else None
                name = self.name if self.url.startswith(WEB) else f"{self.scheme}://{path}"
                yield path, name, version, entry["size"] or 0

    def _entries(self) -> dict[str, dict[str, Any]]:
        if self.url.startswith(WEB):
            return {self.url: self.files.info(self.url)}
        found: dict[str, dict[str, Any]]
        if "*" not in self.url:
            try:
                entry = self.files.info(self.url)
                is_file = entry["type"] == "file" and not self.url.endswith("/")
                found = (
                    {entry["name"]: entry} if is_file else self.files.find(self.url, detail=True)
                )
                return found
            except FileNotFoundError:
                if not glob.has_magic(self.url):
                    return {}
        found = self.files.glob(self.url, detail=True)
        return found
