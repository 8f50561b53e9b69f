"""A row's label as entities: from a tag for each word, or from spans."""

import json
import re
from itertools import pairwise
from typing import Any, NamedTuple

OUTSIDE = "O"


class Entity(NamedTuple):
    start: int
    end: int
    label: str


class Tag(NamedTuple):
    label: str | None
    opens: bool
    closes: bool


def parse_tag(tag: str) -> Tag:
    """In the schemes BIO, IOB, BIOES and BILOU, or a bare label."""
    if tag == OUTSIDE:
        return Tag(None, False, False)
    scheme = re.fullmatch(r"([BIESLU])[-_](.+)", tag)
    place, label = scheme.groups() if scheme else ("I", tag)
    return Tag(label, place in "BSU", place in "ESLU")


def entities_in(label: str) -> list[Entity]:
    """From JSON with the row's `text`, its `label`, and its `words` if it has them."""
    row = json.loads(label)
    text, items = row["text"], row["label"]
    if isinstance(items, str):
        items = json.loads(items) if items.lstrip().startswith("[") else items.split()
    if not isinstance(items, list):
        raise ValueError("is not a list of tags or of spans")
    if items and all(isinstance(item, str) for item in items):
        if all(item.strip().isdigit() for item in items):
            raise ValueError("has numbers for tags. Turn them into names such as O and B-person")
        return _from_tags(text, row.get("words") or text.split(), items)
    entities = sorted(_from_span(text, item) for item in items)
    if any(a.end > b.start for a, b in pairwise(entities)):
        raise ValueError("has spans that overlap")
    return entities


def _from_span(text: str, span: Any) -> Entity:
    try:
        values = [span[key] for key in Entity._fields] if isinstance(span, dict) else span
        start, end, label = values
        entity = Entity(int(start), int(end), label.strip())
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            "has neither tag names, such as B-person, nor spans with `start`, `end` and `label`"
        ) from None
    covered = text[entity.start : entity.end]
    if not 0 <= entity.start < entity.end <= len(text) or covered.isspace():
        raise ValueError(f"has the span {entity.start} to {entity.end}, which covers no text")
    start = entity.start + len(covered) - len(covered.lstrip())
    return Entity(start, start + len(covered.strip()), entity.label)


def _from_tags(text: str, words: list[str], tags: list[str]) -> list[Entity]:
    if len(words) != len(tags):
        raise ValueError(f"has {len(tags)} tags for {len(words)} words")
    entities: list[Entity] = []
    end, open_label = 0, None
    for word, tag in zip(words, map(parse_tag, map(str.strip, tags)), strict=True):
        if word is None or (start := text.find(word, end)) < 0:
            raise ValueError(f"is for the word {word!r}, which the text does not have there")
        end = start + len(word)
        if tag.label and tag.label == open_label and not tag.opens:
            entities[-1] = entities[-1]._replace(end=end)
        elif tag.label:
            entities.append(Entity(start, end, tag.label))
        open_label = None if tag.closes else tag.label
    return entities
