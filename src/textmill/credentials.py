"""Keeps passwords and tokens out of all that is stored or shown."""

import os
import re
from urllib.parse import unquote, urlsplit

from textmill.errors import UserError

POSTGRES, WEB = ("postgresql://", "postgres://"), ("https://", "http://")
_SECRET_VARIABLES = (
    *(
        "PGPASSWORD",
        "HF_TOKEN",
        "WANDB_API_KEY",
        "MLFLOW_TRACKING_PASSWORD",
        "MLFLOW_TRACKING_TOKEN",
    ),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)
_SERVER_OPTIONS = ("host=", "hostaddr=", "port=", "dbname=", "service=", "options=")
_OTHER_NOTATIONS = re.compile(r"^jdbc:|(^|\s)password\s*=|^\w+\s*=\s*\S+\s+\w+\s*=")


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]*://", path))


def public(path: str, written: str) -> str:
    """`path` with no credentials. `written` is that path before its variables were filled in."""
    if not is_url(path):
        if _OTHER_NOTATIONS.search(path):
            raise UserError("Write a database's address as postgresql://USER@HOST:PORT/DATABASE.")
        return path
    scheme, _, rest = path.partition("://")
    authority = re.split("[/?#]", rest)[0]
    host, rest = authority.rpartition("@")[2], rest[len(authority) :]
    if path.startswith(POSTGRES):
        is_unclear = "@" in rest or authority.count("@") > 1
        rest, _, options = rest.partition("?")
        kept = "&".join(each for each in options.split("&") if each.startswith(_SERVER_OPTIONS))
        rest += kept and f"?{kept}"
    else:
        is_unclear = not re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", host)
    if is_unclear:
        raise UserError(
            f"A {scheme}:// address has a user or a password with @, /, ? or # in it. "
            "Write those as %40, %2F, %3F and %23."
        )
    if path.startswith(WEB):
        rest = "/".join(_as_written(each, written) for each in urlsplit(path).path.split("/"))
    elif not path.startswith(POSTGRES):
        rest = re.sub(r"\?\w+=.*", "", rest)
    return f"{scheme}://{host}{rest}"


def _as_written(part: str, written: str) -> str:
    """What a variable puts in a link's path may be a token. An extension tells the format."""
    extension = re.search(r"(\.[a-zA-Z]\w{0,7}){0,2}$", part)
    return part if part in written else f"…{extension[0] if extension else ''}"


def has_credentials(url: str) -> bool:
    return is_url(url) and bool(
        re.search(r"://[^/]*:[^/$][^/]*@|[?&][\w-]*(token|sig|key|password)[\w-]*=[^$]", url, re.I)
    )


def concealed(message: str, url: str) -> str:
    """A library's message about this address."""
    found = re.findall(r"://[^:/@]*:([^@]+)@|password=([^&]+)", url)
    secrets = [each for pair in found for each in (*pair, *map(unquote, pair))]
    secrets += [os.environ.get(name, "") for name in _SECRET_VARIABLES]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***")
    return " ".join(message.split())
