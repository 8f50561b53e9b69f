"""Values computed from texts, in memory-mapped Arrow files, found by the text's hash."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.errors import TextmillError
from textmill.files import replacing
from textmill.fingerprint import file_digest
from textmill.models.batch import Ints, TokenBatch
from textmill.models.examples import Features
from textmill.progress import log


class FeatureCache:
    """One folder for each way to compute them. Files are only ever added to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        shards = filter(_is_whole, sorted(folder.glob("*.arrow")))
        self._batches = [batch for shard in shards for batch in _batches_of(shard)]

    @property
    def text_hashes(self) -> pa.ChunkedArray:
        return pa.chunked_array([batch["text_hash"] for batch in self._batches], pa.string())

    def add(self, batches: Iterable[pa.RecordBatch]) -> None:
        """Store one batch or more, each with a column `text_hash`."""
        first, written = next(batches := iter(batches)), self._folder / "shard.new"
        with replacing(written) as draft, pa.ipc.new_file(draft, first.schema) as writer:
            for batch in chain([first], batches):
                writer.write(batch)
        shard = written.rename(self._folder / f"{file_digest(written)}.arrow")
        self._batches += _batches_of(shard)

    def _places(self, text_hashes: pa.ChunkedArray) -> Ints:
        found = pc.index_in(text_hashes, value_set=self.text_hashes)
        if found.null_count:
            raise TextmillError(f"Features are missing from {self._folder}. Run the command again.")
        places: Ints = found.to_numpy()
        return places

    def column(self, name: str, text_hashes: pa.ChunkedArray) -> pa.Array:
        values = pa.chunked_array(batch[name] for batch in self._batches)
        return values.take(self._places(text_hashes)).combine_chunks()

    def copy_to(self, folder: Path, text_hashes: Iterable[pa.ChunkedArray]) -> None:
        """The values of these texts, and of no others."""
        wanted = np.zeros(len(self.text_hashes), bool)
        for each in text_hashes:
            wanted[self._places(each)] = True
        masks = np.split(wanted, np.cumsum([len(batch) for batch in self._batches]))
        FeatureCache(folder).add(map(pa.RecordBatch.filter, self._batches, masks))

    def tokens(self, text_hashes: pa.ChunkedArray) -> Features:
        places = self._places(text_hashes)
        starts = np.cumsum([0] + [len(batch) for batch in self._batches])
        chunks = np.searchsorted(starts, places, side="right") - 1
        tokens = [TokenBatch.from_arrow(batch) for batch in self._batches]
        return Features(tokens, chunks, places - starts[chunks], text_hashes)


def _is_whole(shard: Path) -> bool:
    """Its name is its digest. A flipped bit in a token id would otherwise go unseen."""
    if not (whole := file_digest(shard) == shard.stem):
        log.warning("The feature file %s is damaged, so its texts are tokenized again.", shard)
        shard.unlink()
    return whole


def _batches_of(shard: Path) -> list[pa.RecordBatch]:
    return list(pa.ipc.open_file(pa.memory_map(str(shard))).read_all().to_batches())
