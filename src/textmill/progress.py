"""Progress of long work: a bar on a terminal, plain log lines elsewhere."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = "warning: " if record.levelno >= logging.WARNING else ""
        clock = time.strftime("%H:%M:%S", time.localtime(record.created))
        print(f"{clock} {warning}{printable(record.getMessage())}", file=sys.stderr)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal obeys none."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


log = logging.getLogger("textmill")
log.addHandler(_ToStandardError())
log.setLevel(log.level or logging.INFO)
log.propagate = False

_SECONDS_BETWEEN_LINES = 10.0

Advance = Callable[[float], None]
watcher: ContextVar[Callable[[str, float], None] | None] = ContextVar("watcher", default=None)
"""Is told now and then which share of which work is done."""


class _Pace:
    """Work done so far, with its rate and the time left."""

    def __init__(self, total: int, done: float, unit: str) -> None:
        self.total, self.done, self.unit = total, done, unit
        self._done_at_start, self._start = done, time.monotonic()

    def __str__(self) -> str:
        count = f"{self.done:,.0f}/{self.total:,} {self.unit}"
        rate = (self.done - self._done_at_start) / max(time.monotonic() - self._start, 1e-9)
        if not rate:
            return count
        left = timedelta(seconds=round(max(self.total - self.done, 0) / rate))
        return f"{count}, {rate:,.{0 if rate >= 10 else 1}f} {self.unit}/s, {left} left"


@contextmanager
def track(title: str, total: int, unit: str = "rows", done: int = 0) -> Iterator[Advance]:
    """Yield a function to call with each amount of work that is finished."""
    pace = _Pace(total, done, unit)
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
    on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)

    def advance(amount: float) -> None:
        nonlocal next_line
        pace.done += amount
        if time.monotonic() >= next_line:
            if not on_terminal:
                log.info("%s: %s", title, pace)
            if watch := watcher.get():
                watch(title, min(pace.done / max(total, 1), 1))
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    if not on_terminal:
        yield advance
        return

    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def bar() -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(title), ProgressBar(total, pace.done, width=20), Text(str(pace)))
        return row

    with Live(console=Console(stderr=True), get_renderable=bar, transient=True):
        yield advance
