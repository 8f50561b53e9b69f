"""`textmill serve`: takes its port, and sets Prefect up before that is imported."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path

from textmill.errors import UserError
from textmill.flows.dispatch import prefect_home
from textmill.flows.guard import is_loopback
from textmill.spec.load import PipelineFile

_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"


def serve(paths: Sequence[Path], host: str, port: int) -> None:
    files, password = [PipelineFile.read(path) for path in paths], os.environ.get(_PASSWORD)
    if not is_loopback(host) and not password:
        raise UserError(
            f"Whoever reaches {host or 'this server'} could run commands as you. Set {_PASSWORD} "
            "to `user:password`, or leave --host out."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}. See --port.") from None
    with listener:
        bound, port = listener.getsockname()[:2]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)
        url = f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
        _configure(url, port, password)

        from textmill.flows.server import run_server

        run_server(files, listener, url, loopback_only=is_loopback(bound))


def _configure(url: str, port: int, password: str | None) -> None:
    """A home of its own, so that no profile sends its runs elsewhere."""
    shared = prefect_home().resolve()
    (home := shared / "textmill" / str(port)).mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (
        _PASSWORD,
        "PREFECT_API_AUTH_STRING",
        "PREFECT_API_KEY",
        "PREFECT_PROFILE",
        "PREFECT_PROFILES_PATH",
    ):
        os.environ.pop(name, None)
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_API_URL=f"{url}/api",
        PREFECT_UI_URL=url,
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=url,
    )
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "2")
    # Prefect would repeat each of our lines.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "ERROR")
    if password:
        os.environ.update({_PASSWORD: password, "PREFECT_API_AUTH_STRING": password})
