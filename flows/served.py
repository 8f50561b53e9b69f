"""How a command finds the server of a running `textmill serve`."""

from urllib.parse import unquote

from textmill.warehouse.store import Store

SERVING = "serving"


def served_at(store: Store) -> str | None:
    """The API of a `textmill serve` that has this pipeline."""
    alive = (unquote(folder.name) for folder, in_use in store.claims(SERVING).items() if in_use)
    return next(alive, None)
