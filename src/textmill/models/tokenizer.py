"""Texts to token ids, the same way in training and in scoring."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import tokenizers

TOKENS = pa.schema(
    {
        "ids": pa.large_list(pa.int32()),
        "segments": pa.large_list(pa.int8()),
        "truncated": pa.bool_(),
    }
)

# Only this much of a very long text is tokenized, unless it turns out not to fill the row.
_CHARACTERS_PER_TOKEN = 32

Row = tuple[str, ...]
"""One text, or a pair."""

_Encoded = tuple[list[int], list[int], bool]


class _Backend(Protocol):
    keeps_start: bool

    def __call__(self, rows: Sequence[Row]) -> list[_Encoded]: ...


class _RustBackend:
    def __init__(self, definition: str, max_length: int, side: str) -> None:
        self.keeps_start = side == "right"
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        # A tokenizer.json may carry padding and truncation from whoever saved it.
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_length, direction=side)

    def __call__(self, rows: Sequence[Row]) -> list[_Encoded]:
        inputs = [row if len(row) == 2 else row[0] for row in rows]
        encodings = self._tokenizer.encode_batch_fast(inputs)
        return [(each.ids, each.type_ids, bool(each.overflowing)) for each in encodings]


class _PythonBackend:
    """For tokenizers that have no Rust version."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.keeps_start: bool = tokenizer.truncation_side == "right"
        self._tokenizer, self._max_length = tokenizer, max_length

    def __call__(self, rows: Sequence[Row]) -> list[_Encoded]:
        return [self._encode(row) for row in rows]

    def _encode(self, row: Row) -> _Encoded:
        options = {"return_token_type_ids": True, "verbose": False}
        encoded = self._tokenizer(*row, **options)
        truncated = len(encoded["input_ids"]) > self._max_length
        if truncated:
            encoded = self._tokenizer(*row, truncation=True, max_length=self._max_length, **options)
        return encoded["input_ids"], encoded["token_type_ids"], truncated


class Tokenizer:
    def __init__(self, backend: _Backend, max_length: int) -> None:
        self._backend, self.max_length = backend, max_length

    @classmethod
    def from_transformers(cls, tokenizer: Any, max_length: int) -> Tokenizer:
        if not tokenizer.is_fast:
            return cls(_PythonBackend(tokenizer, max_length), max_length)
        definition = tokenizer.backend_tokenizer.to_str()
        return cls(_RustBackend(definition, max_length, tokenizer.truncation_side), max_length)

    @classmethod
    def load(cls, folder: Path, max_length: int, side: str) -> Tokenizer:
        """The tokenizer of a folder that textmill wrote."""
        definition = folder / "tokenizer.json"
        if definition.exists():
            return cls(_RustBackend(definition.read_text("utf-8"), max_length, side), max_length)
        from transformers import AutoTokenizer

        saved = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return cls.from_transformers(saved, max_length)

    def encode(self, rows: Sequence[Row]) -> pa.RecordBatch:
        """One record of `TOKENS` for each row."""
        limit = self.max_length * _CHARACTERS_PER_TOKEN if self._backend.keeps_start else None
        heads = [tuple(text[:limit] for text in row) for row in rows]
        encoded = self._backend(heads)
        for index, (row, head) in enumerate(zip(rows, heads, strict=True)):
            if row != head and (len(row) == 2 or not encoded[index][2]):
                encoded[index] = self._encode_long(row)
        return pa.record_batch([[each[column] for each in encoded] for column in range(3)], TOKENS)

    def _encode_long(self, row: Row) -> _Encoded:
        """Cut each text to a start that overfills a row by itself, so no kept token changes."""
        heads = []
        for text in row:
            limit = self.max_length * _CHARACTERS_PER_TOKEN
            while limit < len(text) and not self._backend([(text[:limit],)])[0][2]:
                limit *= 4
            heads.append(text[:limit])
        return self._backend([tuple(heads)])[0]


def text_rows(texts: pa.RecordBatch | pa.Table) -> list[Row]:
    """The rows of a table's `text` column and, for pairs, its `text_pair` column."""
    names = [name for name in ("text", "text_pair") if name in texts.schema.names]
    return list(zip(*(texts[name].to_pylist() for name in names), strict=True))
