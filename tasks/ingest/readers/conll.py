"""CoNLL: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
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


def read(request: Request) -> Iterator[pa.RecordBatch]:
    for sentences in in_batches(_sentences(request)):
        names = _names(request, len(sentences[0][0]))
        columns = {
            name: [[row[i] for row in rows] for rows in sentences] for i, name in enumerate(names)
        }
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


def _sentences(request: Request) -> Iterator[tuple[_Sentence, int]]:
    numbered, width = enumerate(request.lines(), request.first_line), 0
    for is_break, group in groupby(numbered, key=lambda each: not each[1].strip(" \t\r\n")):
        kept = [] if is_break else [each for each in group if not _NOT_A_TOKEN.match(each[1])]
        if not kept:
            continue
        raw = request.within_limit("".join(line for _, line in kept))
        rows = [_fields(line) for _, line in kept]
        width = width or len(_names(request, len(rows[0])))
        if odd := [
            (number, len(row))
            for (number, _), row in zip(kept, rows, strict=True)
            if len(row) != width
        ]:
            request.reject(odd[0][0], f"has {odd[0][1]} fields, but there are {width} columns", raw)
        else:
            # As Python lists, tokens take many times the room of their text.
            yield rows, 8 * len(raw)
