"""Runs a flow from a command: on the configured Prefect server, or on an embedded one."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import get_client
from prefect.settings import get_current_settings, temporary_settings

from textmill.errors import TextmillError
from textmill.flows import pipelines
from textmill.progress import log
from textmill.tasks.executor import StageRun
from textmill.tasks.planner import Goal


def has_server() -> bool:
    return bool(get_current_settings().api.url)


def run_flow(path: Path, goal: Goal, limit: int | None) -> list[StageRun]:
    with _quiet_console(), temporary_settings({} if has_server() else _embedded_server()):
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise TextmillError(
                    f"The Prefect server at {client.api_url.copy_with(userinfo=b'')} does not "
                    f"answer ({error}). Start it, or unset PREFECT_API_URL."
                )
        stages: list[StageRun] = getattr(pipelines, goal)(str(path), limit)
        return stages


@cache
def _embedded_server() -> dict[Any, str]:
    """Start a server on loopback for the life of this process, and return a client's settings."""
    from prefect.server.api.server import SubprocessASGIServer, subprocess_server_logger

    log.info("starting Prefect's embedded server")
    # With no password, any web page could call it.
    password = f"textmill:{secrets.token_urlsafe()}"
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    server = SubprocessASGIServer()
    subprocess_server_logger.setLevel(logging.WARNING)
    # Two servers that create the database at once both fail.
    with (
        FileLock(home / "textmill-server.lock"),
        temporary_settings({"server.api.auth_string": password}),
    ):
        server.start(timeout=120)
    return {"api.url": server.api_url, "api.auth_string": password}


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's log goes to its server only. The console has our lines, and no tracebacks."""

    def is_not_prefect(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    consoles = [each for each in logging.getLogger().handlers if each.name == "console"]
    for console in consoles:
        console.addFilter(is_not_prefect)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(is_not_prefect)
