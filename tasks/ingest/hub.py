"""Files of Hugging Face repositories, by `hf://` path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textmill.errors import PassingError, UserError
from textmill.files import replacing
from textmill.fingerprint import fingerprint

_SCHEME = "hf://"


def is_url(path: str) -> bool:
    if "://" in path and not path.startswith(_SCHEME):
        raise UserError(
            f"Of paths with a scheme, only {_SCHEME} is read, not {path.split('://')[0]}://."
        )
    return path.startswith(_SCHEME)


@contextmanager
def _file_system(url: str) -> Iterator[Any]:
    import fsspec
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    try:
        # A listing that is kept in the process would hide changes.
        yield fsspec.filesystem("hf", skip_instance_cache=True)
    except (FileNotFoundError, HFValidationError, NotImplementedError) as error:
        raise UserError(f"The hub has no {url}, or it needs HF_TOKEN: {error}") from None
    except (HfHubHTTPError, ConnectionError, httpx2.TransportError) as error:
        raise PassingError(f"The hub did not supply {url}: {error}") from error


def list_files(pattern: str) -> list[tuple[str, str, int]]:
    """Each matching file's URL, digest and size, with nothing downloaded."""
    with _file_system(pattern) as hub:
        found = hub.glob(
            f"{pattern}/**" if "*" not in pattern and hub.isdir(pattern) else pattern, detail=True
        )
    return [
        (_SCHEME + name, fingerprint(entry["blob_id"]), entry["size"])
        for name, entry in found.items()
        if entry["type"] == "file"
    ]


def download(url: str, target: Path) -> None:
    with _file_system(url) as hub, replacing(target) as draft:
        hub.get_file(url, draft)
