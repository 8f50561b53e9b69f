"""Runs a flow from a command: on the configured Prefect server, or on an embedded one."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.settings import get_current_settings, temporary_settings

from textmill.errors import TextmillError, UserError
from textmill.flows import pipelines
from textmill.flows.served import served_at
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.executor import StageRun
from textmill.tasks.planner import Goal
from textmill.warehouse.store import Store

Settings = dict[Any, str]


def find_server(served: str | None, start: bool) -> Settings | None:
    """A client's settings for the configured server, that of `serve`, or an embedded one."""
    if get_current_settings().api.url:
        require_server()
        return {}
    if served:
        try:
            with temporary_settings(settings := Settings({"api.url": served})):
                require_server()
            return settings
        except TextmillError as error:
            log.info("This run is not shown in `textmill serve`. %s", error)
    return _embedded_server() if start else None


def require_server() -> None:
    if not get_current_settings().api.url:
        raise UserError("Set PREFECT_API_URL to a Prefect server, or use `textmill serve`.")
    with get_client(sync_client=True) as client:
        server = f"The Prefect server at {client.api_url.copy_with(userinfo=b'')}"
        if error := client.api_healthcheck():
            raise TextmillError(
                f"{server} does not answer ({error}). Start it, or unset PREFECT_API_URL."
            )
        try:
            client.read_flows(limit=1)
        except httpx.HTTPStatusError as refusal:
            raise TextmillError(
                f"{server} answers {refusal.response.status_code}. If it has a password, set "
                "PREFECT_API_AUTH_STRING."
            ) from None


def describe_server(file: PipelineFile | None) -> str:
    served = served_at(Store(file.warehouse, file.spec.name)) if file else None
    if (server := find_server(served, start=False)) is None:
        return "no server is set or serving, so training starts an embedded one"
    with temporary_settings(server), get_client(sync_client=True) as client:
        return f"the server at {client.api_url.copy_with(userinfo=b'')} answers"


def run_flow(server: Settings, path: Path, goal: Goal, limit: int | None) -> list[StageRun]:
    with _quiet_console(), temporary_settings(server):
        stages: list[StageRun] = getattr(pipelines, goal)(str(path), limit)
        return stages


@cache
def _embedded_server() -> Settings:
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
