"""The examples' tokens: from the cache, once it has every text."""

from collections.abc import Iterator

import pyarrow as pa

from textmill.models.examples import Examples
from textmill.models.tokenizer import Tokenizer, text_rows
from textmill.progress import track
from textmill.tasks.context import Context
from textmill.tasks.features.cache import FeatureCache
from textmill.tasks.features.labelled import inputs_of
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

_CHUNK_ROWS, _CHUNK_DOCUMENTS = 8192, 512


class Tokens:
    """For the view `_examples`."""

    def __init__(self, context: Context, workspace: Workspace, name: str, tokenizer: Tokenizer):
        self._context, self._workspace = context, workspace
        self.cache = FeatureCache(context.store.folder / "cache" / "features" / name)
        workspace.connection.register("_cached", pa.table({"text_hash": self.cache.text_hashes}))
        workspace.define("_uncached", query("features/uncached", texts=context.text_columns))
        self.computed: int = workspace.value("select count(*) from _uncached")
        if self.computed:
            self.cache.add(self._tokenized(tokenizer))

    def _tokenized(self, tokenizer: Tokenizer) -> Iterator[pa.RecordBatch]:
        size = _CHUNK_DOCUMENTS if tokenizer.trains_on_documents else _CHUNK_ROWS
        with track("tokenize", self.computed) as advance:
            for batch in self._workspace.connection.sql("from _uncached").to_arrow_reader(size):
                tokens = tokenizer.encode_examples(text_rows(batch))
                yield tokens.append_column("text_hash", batch["text_hash"])
                advance(len(batch))

    def examples(self, split: str) -> Examples:
        hashes = ", ".join(f"text_hash({each})::varchar" for each in inputs_of(self._context))
        labels, *inputs = self._workspace.table(
            f"select label, {hashes} from _examples where split = {literal(split)}"
        ).columns
        return Examples([self.cache.tokens(each) for each in inputs], labels.to_pylist())
