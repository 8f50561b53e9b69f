"""The keys of a source."""

import codecs
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from textmill.spec.section import Columns, Section
from textmill.spec.times import Duration

Format = Literal[
    "csv",
    "tsv",
    "json",
    "jsonl",
    "parquet",
    "arrow",
    "xlsx",
    "lines",
    "documents",
    "conll",
    "wikiextractor",
    "duckdb",
    "sqlite",
]


class Source(Section):
    short_for = "path"

    path: str = Field(min_length=1)
    """A file, a folder, a glob (`**` included), a place in an archive, or a URL. It may stand
    alone. Hidden files are passed over.
    """
    format: Format | None = None
    """Default: from the file's extension."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """Default: the comma, semicolon, tab or bar that the header uses."""
    quote: str | None = Field(None, max_length=1)
    """The quote character, or `""` for none. Default: `"`."""
    header: bool | None = None
    """Whether the first row names the columns. Default: yes, unless `columns` is given."""
    columns: Columns | None = None
    """Names for a file with no header or, with `header: true`, in place of its own."""
    skip: int | None = Field(None, ge=0)
    """Lines to skip at the top of each file. Default: those above the header."""
    encoding: str = "utf-8"
    """Any that Python knows, such as `cp1252`, `shift-jis` or `utf-16`."""
    sheet: str | None = None
    """Of a workbook. Default: its only sheet, or the only one with the pipeline's columns."""
    table: str | None = None
    """Of a database. Default: its only table."""
    query: str | None = None
    """For PostgreSQL, in place of `table`."""
    cursor: str | None = None
    """For PostgreSQL: a column that grows when a row is added or edited."""
    types: dict[str, Literal["text", "integer", "number", "boolean", "date", "timestamp"]] = {}
    """Types for columns, in place of the ones that their values suggest."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where values such as 1,234 do not show it."""
    dates: Literal["dmy", "mdy"] | None = None
    """The order of day and month, where values such as 03/04/2026 do not show it."""
    key: Columns = []
    """Of records with the same key, the one ingested last wins, in path order within a run. The
    overridden ones are counted.
    """
    mode: Literal["append", "mirror"] | None = None
    """What a replaced or removed file does to its stored rows."""
    max_rejects: float = Field(0.01, ge=0, le=1)
    """The share of the records read in a run that may be unusable before the stage fails."""
    max_age: Duration | None = None
    """With no new data for this long, `status` reports the pipeline as unhealthy."""

    @property
    def has_header(self) -> bool:
        return not self.columns if self.header is None else self.header

    @model_validator(mode="after")
    def _database_keys_fit(self) -> Self:
        if self.table and self.query:
            raise ValueError("give `table` or `query`, not both")
        if self.cursor and not self.key:
            raise ValueError("`cursor` needs a `key`, so that an edited row replaces its old self")
        if self.cursor and self.mode:
            raise ValueError("with a `cursor`, rows always accumulate, so there is no `mode`")
        return self

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, value: Any) -> Any:
        return "\t" if value in ("\\t", "tab") else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding that Python knows") from None
        return codecs.lookup(value).name
