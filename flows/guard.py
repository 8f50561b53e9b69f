"""Keeps other web pages away from a Prefect server, whose API can run any command."""

from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import FileResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_COLLECTIONS = "/api/collections/views/"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, loopback_only: bool, collections: Path) -> None:
        self._app, self._loopback_only, self._collections = app, loopback_only, collections

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "DENY"
            await send(message)

        app = self._app if scope["type"] == "lifespan" else self._app_for(scope)
        await app(scope, receive, send_unframed)

    def _app_for(self, scope: Scope) -> ASGIApp:
        if not self._is_ours(Headers(scope=scope), scope["path"]):
            refusal = PlainTextResponse("Other sites may not call this server.", 403)
            return refusal if scope["type"] == "http" else WebSocketClose()
        if scope["type"] == "http" and scope["path"].startswith(_COLLECTIONS):
            # Prefect would fetch these from GitHub. It also ships a copy.
            copies = {path.stem: path for path in self._collections.glob("*.json")}
            copy = copies.get(scope["path"].removeprefix(_COLLECTIONS))
            return FileResponse(copy) if copy else PlainTextResponse("Not found.", 404)
        return self._app

    def _is_ours(self, headers: Headers, path: str) -> bool:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            # A page can point its own name at 127.0.0.1, and so be of the same origin.
            if self._loopback_only and not is_loopback(urlsplit(f"//{host}").hostname):
                return False
            if origin is not None and urlsplit(origin).netloc != host:
                return False
        except ValueError:
            return False
        # Browsers send no origin with a plain GET.
        site = headers.get("sec-fetch-site", "none")
        return site in ("none", "same-origin") or not path.startswith("/api")
