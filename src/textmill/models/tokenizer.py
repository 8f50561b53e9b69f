"""Texts to token ids, the same way in training and in scoring."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textmill.models.backends import Backend, Encoded, PythonBackend, Row, RustBackend
from textmill.models.batch import Ints, TokenBatch, offsets_of
from textmill.models.folder import Tokenization, explaining_damage
from textmill.models.preparation import Preparation
from textmill.models.words import mark_words, words_of

MASK = "[MASK]"
"""How users write a gap, whatever the model's own token for it is."""
MOST_WINDOWS = 64
# Only this much of a very long text is tokenized, unless it turns out not to fill the row.
_CHARACTERS_PER_TOKEN = 32
_HEAD_SHARE = 0.25
_SENTENCE_END = re.compile(r"(?=\n)|(?<=[.!?])(?=\s)|(?<=[。！？])")
_TOKENS = pa.schema(
    {
        "ids": pa.large_list(pa.int32()),
        "segments": pa.large_list(pa.int8()),
        "truncated": pa.bool_(),
    }
)


class Tokenizer:
    def __init__(self, backend: Backend, folder: Path, rules: Tokenization) -> None:
        self._backend, self._preparation, self.rules = backend, Preparation(folder), rules

    @classmethod
    def from_transformers(cls, tokenizer: Any, folder: Path, rules: Tokenization) -> Tokenizer:
        if not tokenizer.is_fast:
            tokenizer.truncation_side = rules.truncation_side
            return cls(PythonBackend(tokenizer), folder, rules)
        return cls._from_definition(tokenizer.backend_tokenizer.to_str(), folder, rules)

    @classmethod
    def _from_definition(cls, definition: str, folder: Path, rules: Tokenization) -> Tokenizer:
        backend = RustBackend(definition, rules.truncation_side, rules.outputs_per == "token")
        return cls(backend, folder, rules)

    @classmethod
    def load(cls, folder: Path, rules: Tokenization) -> Tokenizer:
        """The tokenizer of a folder that textmill wrote."""
        with explaining_damage(folder, "its tokenizer"):
            if (definition := folder / "tokenizer.json").exists():
                return cls._from_definition(definition.read_text("utf-8"), folder, rules)
            from transformers import AutoTokenizer

            saved = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            return cls.from_transformers(saved, folder, rules)

    @cached_property
    def pieces(self) -> list[str]:
        """By id."""
        by_id = {number: piece for piece, number in self._backend.ids_by_piece().items()}
        return [by_id.get(number, "") for number in range(max(by_id) + 1)]

    def decode(self, ids: list[int]) -> str:
        return self._preparation.from_pieces(self._backend.decode(ids))

    def tokens(self, rows: Sequence[Row]) -> TokenBatch:
        return TokenBatch.from_arrow(self.encode(rows))

    def encode(self, rows: Sequence[Row]) -> pa.RecordBatch:
        """For each row: `ids`, `segments`, `truncated`, and the task's marks."""
        rules = self.rules
        rows = [tuple(map(self._prepared, row)) for row in rows]
        if rules.outputs_per == "token":
            encoded = self._backend.encode(rows, None)
            lengths = np.array([len(each.ids) for each in encoded], int)
            spans = np.array([span for each in encoded for span in each.spans], int).reshape(-1, 2)
            return _as_arrow(
                encoded, mark_words([row[0] for row in rows], lengths, spans, rules.splits_unspaced)
            )
        encoded = self._starts(
            rows, rules.max_length * (MOST_WINDOWS if rules.long_text == "windows" else 1)
        )
        if rules.long_text == "head_tail":
            encoded = [self._with_tail(*each) for each in zip(rows, encoded, strict=True)]
        return _as_arrow(encoded, {})

    def word_spans(self, text: str, most: int) -> list[tuple[int, int]]:
        """Of its first words. In a script with no spaces, each token is one."""
        text = text[: most * _CHARACTERS_PER_TOKEN]
        spans = np.array(self._backend.spans(text), int).reshape(-1, 2)
        marks = mark_words([text], np.array([len(spans)]), spans, splits_unspaced=True)
        firsts, ends = words_of(marks, whole_links=True)
        return list(zip(marks["start"][firsts].tolist(), ends.tolist(), strict=True))[:most]

    @property
    def trains_on_documents(self) -> bool:
        return self.rules.outputs_per == "mask"

    def encode_examples(self, rows: Sequence[Row]) -> pa.RecordBatch:
        """As training and evaluation take them."""
        return self.encode_documents(rows) if self.trains_on_documents else self.encode(rows)

    def encode_documents(self, rows: Sequence[Row]) -> pa.RecordBatch:
        """Whole texts with no special tokens. The mark `sentence` is 1 where one starts."""
        preparation, rules = self._preparation, self.rules
        documents = [_SENTENCE_END.split(preparation.apply_steps(row[0])) for row in rows]
        sentences = [(preparation.as_pieces(each),) for parts in documents for each in parts]
        bodies = (
            each.ids[len(rules.prefix) : len(each.ids) - len(rules.suffix)]
            for each in self._backend.encode(sentences, None)
        )
        encoded, starts = [], []
        for parts in documents:
            ids: list[int] = []
            for _, body in zip(parts, bodies, strict=False):
                ids += body
                if body:
                    starts += [1] + [0] * (len(body) - 1)
            encoded.append(Encoded(ids, [0] * len(ids), False))
        return _as_arrow(encoded, {"sentence": np.array(starts, int)})

    def _prepared(self, text: str) -> str:
        rules, preparation = self.rules, self._preparation
        if rules.outputs_per == "mask" and rules.mask_id is not None:
            mask = self.pieces[rules.mask_id]
            parts = text.replace(mask, MASK).split(MASK)
            return mask.join(preparation.as_pieces(preparation.apply_steps(each)) for each in parts)
        text = rules.prompt + preparation.apply_steps(text)
        return preparation.as_pieces(text.lower() if rules.lowercase else text)

    def _starts(self, rows: Sequence[Row], limit: int) -> list[Encoded]:
        characters = (
            limit * _CHARACTERS_PER_TOKEN if self.rules.truncation_side == "right" else None
        )
        heads = [tuple(text[:characters] for text in row) for row in rows]
        encoded = self._backend.encode(heads, limit)
        for index, (row, head) in enumerate(zip(rows, heads, strict=True)):
            if row != head and (len(row) == 2 or not encoded[index].truncated):
                enough = tuple(self._overfilling_start(text, limit) for text in row)
                encoded[index] = self._backend.encode([enough], limit)[0]
        return encoded

    def _overfilling_start(self, text: str, limit: int) -> str:
        """A start that overfills a row by itself, so that cutting there changes no kept token."""
        size = limit * _CHARACTERS_PER_TOKEN
        while size < len(text) and not self._backend.encode([(text[:size],)], limit)[0].truncated:
            size *= 4
        return text[:size]

    def _with_tail(self, row: Row, head: Encoded) -> Encoded:
        if not head.truncated:
            return head
        limit = self.rules.max_length
        for text in (row[0][-limit * _CHARACTERS_PER_TOKEN :], row[0]):
            if len(tail := self._backend.encode([(text,)], None)[0].ids) > limit:
                break
        kept = len(self.rules.prefix) + int(limit * _HEAD_SHARE)
        return head._replace(ids=head.ids[:kept] + tail[kept - limit :])


def _as_arrow(encoded: list[Encoded], marks: dict[str, Ints]) -> pa.RecordBatch:
    rows = pa.record_batch([[each[column] for each in encoded] for column in range(3)], _TOKENS)
    offsets = offsets_of(np.array([len(each.ids) for each in encoded], int))
    for name, values in marks.items():
        column = pa.LargeListArray.from_arrays(offsets, values.astype(np.int32))
        rows = rows.append_column(name, column)
    return rows


def text_rows(texts: pa.RecordBatch | pa.Table) -> list[Row]:
    """The rows of a table's `text` column and, for pairs, its `text_pair` column."""
    names = [name for name in ("text", "text_pair") if name in texts.schema.names]
    return list(zip(*(texts[name].to_pylist() for name in names), strict=True))
