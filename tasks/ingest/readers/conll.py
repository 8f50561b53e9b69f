"""CoNLL: a token on each line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby, islice
from statistics import mode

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
_SAMPLE_SENTENCES = 200
_Sentence = dict[str, list[str]]


def read(request: Request) -> Iterator[pa.RecordBatch]:
    for sentences in in_batches(_sentences(request)):
        columns = {name: [each[name] for each in sentences] for name in sentences[0]}
        texts = [" ".join(tokens) for tokens in columns.get("tokens", next(iter(columns.values())))]
        yield pa.record_batch({"text": texts, **columns})


def _layout(request: Request) -> tuple[list[str], bool]:
    """The columns, and whether the first numbers the words. One sentence alone may mislead."""
    sample = [
        rows
        for _, lines in islice(_blocks(request), _SAMPLE_SENTENCES)
        if (rows := [_fields(line) for line in lines if not line.startswith(("#", "-DOCSTART-"))])
    ]
    width = mode([len(row) for rows in sample for row in rows] or [2])
    is_numbered = width > 2 and 2 * sum(map(_is_numbered, sample)) > len(sample)
    names = request.options.columns or _usual_names(request, width, is_numbered)
    return names, is_numbered or names[0] == "ids"


def _usual_names(request: Request, width: int, is_numbered: bool) -> list[str]:
    if request.extension == ".conllu" or (is_numbered and width == len(_UNIVERSAL)):
        return _UNIVERSAL
    if is_numbered:
        return ["ids", "tokens", "tags", *(f"column{index}" for index in range(3, width))]
    return ["tokens", *(f"column{index}" for index in range(1, width - 1)), "tags"][:width]


def _is_numbered(rows: list[list[str]]) -> bool:
    numbers = [row[0] for row in rows if not _RANGE.fullmatch(row[0])]
    first = 0 if numbers[:1] == ["0"] else 1
    return numbers == [str(first + place) for place in range(len(numbers))]


def _token_rows(lines: list[str], first: int, is_numbered: bool) -> dict[int, list[str]]:
    """By line. Without comments, which may look like a hashtag and its tag."""
    has_tabs = any("\t" in line for line in lines)
    opening = "#" if is_numbered else "# " if has_tabs else None
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(lines, first):
        is_comment = opening and not rows and line.startswith(opening)
        if not is_comment and not _NOT_A_TOKEN.match(line):
            rows[number] = _fields(line)
    return rows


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


def _blocks(request: Request) -> Iterator[tuple[int, list[str]]]:
    """The lines between blank ones, with the number of the first."""
    first = request.first_line
    for is_break, group in groupby(request.lines(), key=str.isspace):
        lines = list(group)
        if not is_break:
            yield first, lines
        first += len(lines)


def _sentences(request: Request) -> Iterator[tuple[_Sentence, int]]:
    names, is_numbered = _layout(request)
    width = len(names)
    for first, lines in _blocks(request):
        raw = request.within_limit("".join(lines))
        # As Python lists, tokens take many times the room of their text.
        size = 8 * len(raw)
        if _plain_sentence(width).fullmatch(raw):
            fields = raw.split()
            yield {name: fields[column::width] for column, name in enumerate(names)}, size
        elif rows := _token_rows(lines, first, is_numbered):
            if odd := next((number for number in rows if len(rows[number]) != width), None):
                reason = f"has {len(rows[odd])} fields, but there are {width} columns"
                request.reject(odd, reason, raw)
                continue
            words = [row for row in rows.values() if not (is_numbered and _RANGE.fullmatch(row[0]))]
            yield {name: [row[column] for row in words] for column, name in enumerate(names)}, size
