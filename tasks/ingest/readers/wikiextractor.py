"""What WikiExtractor writes by default: articles between `<doc ...>` and `</doc>` lines."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import unescape

import pyarrow as pa

from textmill.tasks.ingest.readers.request import RECORD_LIMIT, Request, in_batches

_OPENING = re.compile(r'<doc id="(?P<id>.*?)".*? url="(?P<url>.*?)" title="(?P<title>.*)">\s*')
# HTML's rules would also read the `&reg` in a link's `&region=`.
_QUOTES = {"&quot;": '"', "&#x27;": "'", "&#39;": "'"}


def read(request: Request) -> Iterator[pa.RecordBatch]:
    yield from map(pa.RecordBatch.from_pylist, in_batches(_articles(request)))


def _blocks(request: Request) -> Iterator[tuple[int, list[str]]]:
    first, size, lines = request.first_line, 0, list[str]()
    for line in request.lines():
        if line.startswith("<doc id="):
            yield first, lines
            first, size, lines = first + len(lines), 0, []
        lines.append(line)
        if (size := size + len(line)) > RECORD_LIMIT:
            request.within_limit("".join(lines))
    yield first, lines


def _articles(request: Request) -> Iterator[tuple[dict[str, str], int]]:
    for first, lines in _blocks(request):
        if not (raw := "".join(lines).rstrip()):
            continue
        if (opening := _OPENING.fullmatch(lines[0])) and raw.endswith("</doc>"):
            body = "\n".join(line.rstrip("\r\n") for line in lines[1:])
            text = body.rstrip().removesuffix("</doc>").strip()
            fields = opening.groupdict() | {"text": text}
            yield {name: unescape(value, _QUOTES) for name, value in fields.items()}, len(raw)
        else:
            request.reject(first, "not an article between <doc ...> and </doc>", raw)
