"""Times the passes that export makes anyway."""

import time
from collections.abc import Callable

from textmill.models.batch import Floats, TokenBatch
from textmill.progress import Advance, track


class Speeds:
    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def run(
        self, engine: str, run: Callable[[TokenBatch, Advance], Floats], rows: TokenBatch
    ) -> Floats:
        start = time.perf_counter()
        with track(f"check {engine}", len(rows)) as advance:
            outputs = run(rows, advance)
        self._last[engine] = len(rows.ids) / (time.perf_counter() - start)
        return outputs

    def of(self, engines: list[str]) -> dict[str, float]:
        """In tokens a second, since each engine had other rows."""
        return {name: self._last[name] for name in engines if name in self._last}
