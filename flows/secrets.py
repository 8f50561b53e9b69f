"""Puts the Prefect secrets that a pipeline file names in the environment, for one command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from textmill.errors import UserError
from textmill.flows.served import served_at
from textmill.spec.load import PipelineFile
from textmill.warehouse.store import Store


@contextmanager
def with_secrets(file: PipelineFile) -> Iterator[None]:
    """A variable that is set stays as it is, so the same file works with no server."""
    missing = {name: block for name, block in file.spec.secrets.items() if not os.environ.get(name)}
    os.environ.update(_load(file, missing) if missing else {})
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)


def _load(file: PipelineFile, blocks: dict[str, str]) -> dict[str, str]:
    from prefect.blocks.system import Secret
    from prefect.settings import temporary_settings

    from textmill.flows.launch import find_server

    server, values = find_server(served_at(Store(file.warehouse, file.spec.name)), start=False), {}
    if server is None:
        raise UserError(
            f"{file.path.name} takes {', '.join(blocks)} from Prefect secrets, but there is no "
            "server. Set PREFECT_API_URL, or set those variables."
        )
    with temporary_settings(server):
        for name, block in blocks.items():
            try:
                # `get` would read 1234.50 as a number.
                values[name] = str(Secret.load(block, _sync=True).value.get_secret_value())  # type: ignore[call-arg,union-attr]
            except ValueError:
                raise UserError(
                    f"The Prefect server has no secret {block!r}, for {name}."
                ) from None
    return values
