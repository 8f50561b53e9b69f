"""CoNLL: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby

import pyarrow as pa

from textmill.tasks.ingest.readers.request import Request, in_batches

_UNIVERSAL = [
    "ids",
    "tokens",
    "lemmas",
    "tags",
    "xpos",
    "feats",
    "heads",
    "deprels",
    "deps",
    "misc",
]
# A line that starts with `#` may also be a hashtag and its tag.
_NOT_A_TOKEN = re.compile(r"-DOCSTART-|# ([\w.:]+ ?=|new(doc|par)\b|id )")

_Sentence = list[list[str]]
"""By column."""


def read(request: Request) -> Iterator[pa.RecordBatch]:
    for sentences in in_batches(_sentences(request)):
        names = _names(request, len(sentences[0]))
        columns = dict(zip(names, map(list, zip(*sentences, strict=True)), strict=True))
        texts = [" ".join(tokens) for tokens in columns.get("tokens", columns[names[0]])]
        yield pa.record_batch({"text": texts, **columns})


def _names(request: Request, width: int) -> list[str]:
    if request.options.columns:
        return request.options.columns
    if request.extension == ".conllu":
        return _UNIVERSAL
    return ["tokens", *(f"column{index}" for index in range(1, width - 1)), "tags"][:width]


def _fields(line: str) -> list[str]:
    return line.rstrip("\r\n\t ").split("\t") if "\t" in line else re.findall(r"[^ \r\n]+", line)


@cache
def _plain_sentence(width: int) -> re.Pattern[str]:
    """Lines that all have this many fields, and nothing else that needs a look."""
    lines = (rf"(?:(?!# |-DOCSTART-)\S++(?:{gap}\S++){{{width - 1}}}\r?\n)++" for gap in "\t ")
    return re.compile("|".join(lines))


def _sentences(request: Request) -> Iterator[tuple[_Sentence, int]]:
    first, width = request.first_line, 0
    for is_break, group in groupby(request.lines(), key=str.isspace):
        lines = list(group)
        numbered, first = enumerate(lines, first), first + len(lines)
        if is_break:
            continue
        raw = request.within_limit("".join(lines))
        # As Python lists, tokens take many times the room of their text.
        size = 8 * len(raw)
        if width and _plain_sentence(width).fullmatch(raw):
            fields = raw.split()
            yield [fields[column::width] for column in range(width)], size
        elif rows := {n: _fields(line) for n, line in numbered if not _NOT_A_TOKEN.match(line)}:
            width = width or len(_names(request, len(rows[min(rows)])))
            if odd := next((number for number in rows if len(rows[number]) != width), None):
                reason = f"has {len(rows[odd])} fields, but there are {width} columns"
                request.reject(odd, reason, raw)
            else:
                yield list(map(list, zip(*rows.values(), strict=True))), size
