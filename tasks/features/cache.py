"""Tokenized texts in memory-mapped Arrow files, found by the text's hash."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.errors import TextmillError
from textmill.files import replacing
from textmill.models.batch import Ints, TokenBatch
from textmill.models.tokenizer import TOKENS, Tokenizer, text_rows
from textmill.progress import Advance, log

_SCHEMA = TOKENS.append(pa.field("text_hash", pa.string()))


@dataclass(frozen=True)
class Features:
    """A list of rows whose tokens stay on disk until a batch takes them."""

    chunks: list[TokenBatch]
    chunk_of_row: Ints
    row_in_chunk: Ints

    def __len__(self) -> int:
        return len(self.chunk_of_row)

    def take(self, rows: Ints) -> TokenBatch:
        chunks, places = self.chunk_of_row[rows], self.row_in_chunk[rows]
        pieces = [self.chunks[chunk].take(places[chunks == chunk]) for chunk in np.unique(chunks)]
        return TokenBatch.concat(pieces).take(np.argsort(np.argsort(chunks, kind="stable")))


class FeatureCache:
    """One folder for each way to tokenize. Files are only ever added to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._batches = [
            batch for shard in sorted(folder.glob("*.arrow")) for batch in _read_shard(shard)
        ]

    @property
    def text_hashes(self) -> pa.ChunkedArray:
        return pa.chunked_array([batch["text_hash"] for batch in self._batches], pa.string())

    def add(self, texts: Iterable[pa.RecordBatch], tokenizer: Tokenizer, advance: Advance) -> None:
        """Tokenize batches of texts with their `text_hash`."""
        shard = self._folder / f"{uuid.uuid4().hex}.arrow"
        with replacing(shard) as draft, pa.ipc.new_file(draft, _SCHEMA) as writer:
            for batch in texts:
                tokens = tokenizer.encode(text_rows(batch))
                writer.write(tokens.append_column("text_hash", batch["text_hash"]))
                advance(len(batch))
        self._batches += _read_shard(shard)

    def lookup(self, text_hashes: pa.ChunkedArray) -> Features:
        found = pc.index_in(text_hashes, value_set=self.text_hashes)
        if found.null_count:
            raise TextmillError(f"Features are missing from {self._folder}. Run the command again.")
        places = found.to_numpy()
        starts = np.cumsum([0] + [len(batch) for batch in self._batches])
        chunks = np.searchsorted(starts, places, side="right") - 1
        tokens = [TokenBatch.from_arrow(batch) for batch in self._batches]
        return Features(tokens, chunks, places - starts[chunks])


def _read_shard(shard: Path) -> list[pa.RecordBatch]:
    try:
        table = pa.ipc.open_file(pa.memory_map(str(shard))).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError):
        log.warning("The feature file %s is damaged, so its texts are tokenized again.", shard)
        shard.unlink()
        return []
    return list(table.to_batches())
