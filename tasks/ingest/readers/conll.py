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

# In numbered files, these stand for several words or for none.
_RANGE = re.compile(r"\d+[-.]\d+")
_Sentence = dict[str, list[str]]


def read(request: Request) -> Iterator[pa.RecordBatch]:
    for sentences in in_batches(_sentences(request)):
        columns = {name: [each[name] for each in sentences] for name in sentences[0]}
        texts = [" ".join(tokens) for tokens in columns.get("tokens", next(iter(columns.values())))]
        yield pa.record_batch({"text": texts, **columns})


def _names(request: Request, rows: list[list[str]]) -> list[str]:
    """From the first sentence."""
    if request.options.columns:
        return request.options.columns
    width, numbers = len(rows[0]), [row[0] for row in rows if not _RANGE.fullmatch(row[0])]
    numbered = width > 2 and numbers == [str(each + 1) for each in range(len(numbers))]
    if request.extension == ".conllu" or (numbered and width == len(_UNIVERSAL)):
        return _UNIVERSAL
    if numbered:
        return ["ids", "tokens", "tags", *(f"column{index}" for index in range(3, width))]
    return ["tokens", *(f"column{index}" for index in range(1, width - 1)), "tags"][:width]


def _token_lines(lines: dict[int, str]) -> dict[int, str]:
    """Without comments, which may look like a hashtag and its tag."""
    first = next((n for n, line in lines.items() if not line.startswith("#")), None)
    start = lines[first] if first else ""
    opening = "#" if re.match(r"1(-\d+)?\t.*\t", start) else "# " if "\t" in start else None
    return {
        number: line
        for number, line in lines.items()
        if not _NOT_A_TOKEN.match(line)
        and not (opening and first and number < first and line.startswith(opening))
    }


def _fields(line: str) -> list[str]:
    return line.rstrip("\r\n\t ").split("\t") if "\t" in line else re.findall(r"[^ \r\n]+", line)


@cache
def _plain_sentence(width: int) -> re.Pattern[str]:
    """Lines that all have this many fields, and nothing else that needs a look."""
    lines = (
        rf"(?:(?!#\s|-DOCSTART-|\d+[-.]\d+\s)\S++(?:{gap}\S++){{{width - 1}}}\r?\n)++"
        for gap in "\t "
    )
    return re.compile("|".join(lines))


def _sentences(request: Request) -> Iterator[tuple[_Sentence, int]]:
    first, names = request.first_line, list[str]()
    for is_break, group in groupby(request.lines(), key=str.isspace):
        lines = list(group)
        numbered, first = enumerate(lines, first), first + len(lines)
        if is_break:
            continue
        raw = request.within_limit("".join(lines))
        # As Python lists, tokens take many times the room of their text.
        size = 8 * len(raw)
        if (width := len(names)) and _plain_sentence(width).fullmatch(raw):
            fields = raw.split()
            yield {name: fields[column::width] for column, name in enumerate(names)}, size
        elif rows := {n: _fields(line) for n, line in _token_lines(dict(numbered)).items()}:
            width = len(names := names or _names(request, list(rows.values())))
            if odd := next((number for number in rows if len(rows[number]) != width), None):
                reason = f"has {len(rows[odd])} fields, but there are {width} columns"
                request.reject(odd, reason, raw)
                continue
            words = [
                row for row in rows.values() if names[0] != "ids" or not _RANGE.fullmatch(row[0])
            ]
            yield {name: [row[column] for row in words] for column, name in enumerate(names)}, size
