"""The two kinds of tokenizer that a model folder can have, behind one interface."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import tokenizers

Row = tuple[str, ...]
"""One text, or a pair."""


class Encoded(NamedTuple):
    ids: list[int]
    segments: list[int]
    truncated: bool
    spans: Sequence[tuple[int, int]] = ()


class Backend(Protocol):
    def encode(self, rows: Sequence[Row], limit: int | None) -> list[Encoded]: ...

    def spans(self, text: str) -> Sequence[tuple[int, int]]:
        """Of its tokens, as far as they are known."""

    def ids_by_piece(self) -> dict[str, int]: ...

    def decode(self, ids: list[int]) -> str: ...


class RustBackend:
    def __init__(self, definition: str, side: str, with_spans: bool) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._side, self._with_spans = side, with_spans
        # A tokenizer.json may carry padding and truncation from whoever saved it.
        self._tokenizer.no_padding()

    def encode(self, rows: Sequence[Row], limit: int | None) -> list[Encoded]:
        tokenizer, spans = self._tokenizer, self._with_spans
        if limit:
            tokenizer.enable_truncation(limit, direction=self._side)
        else:
            tokenizer.no_truncation()
        encode = tokenizer.encode_batch if spans else tokenizer.encode_batch_fast
        return [
            Encoded(each.ids, each.type_ids, bool(each.overflowing), each.offsets if spans else ())
            for each in encode([row if len(row) == 2 else row[0] for row in rows])
        ]

    def spans(self, text: str) -> Sequence[tuple[int, int]]:
        self._tokenizer.no_truncation()
        return list(self._tokenizer.encode(text).offsets)

    def ids_by_piece(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))


class PythonBackend:
    """For tokenizers that have no Rust version."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, rows: Sequence[Row], limit: int | None) -> list[Encoded]:
        return [self._encode(row, limit) for row in rows]

    def spans(self, text: str) -> Sequence[tuple[int, int]]:
        return [each.span() for each in re.finditer(r"\S", text)]

    def _encode(self, row: Row, limit: int | None) -> Encoded:
        options = {"return_token_type_ids": True, "verbose": False}
        encoded = self._tokenizer(*row, **options)
        truncated = limit is not None and len(encoded["input_ids"]) > limit
        if truncated:
            encoded = self._tokenizer(*row, truncation=True, max_length=limit, **options)
        return Encoded(encoded["input_ids"], encoded["token_type_ids"], truncated)

    def ids_by_piece(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))
