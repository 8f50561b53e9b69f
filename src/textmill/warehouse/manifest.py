"""The stored state of one pipeline. Replacing this one file is a commit."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel

from textmill.tally import Tally

FORMAT_VERSION = 1

SOURCE_COLUMNS = ("_file", "_row", "_order", "_rank")
"""Ours, in a source's parts. `_rank`, if it is there, is the `_order` that a record first had."""


class Part(BaseModel):
    name: str
    """Of a Parquet file in the pipeline's `parts` folder."""
    rows: int


class SourcePart(Part):
    """Records as their files had them. The source's view gives them their types."""

    types: dict[str, str]
    readings: dict[str, list[str]] = {}
    """For each column that has values, the readings that all of them fit."""
    typed: bool = False
    """Whether its format tells numbers from text, so that text is never read as a number."""
    first_load: int
    last_load: int


class Load(BaseModel):
    """One file's content at one time. Its number is the high half of its records' `_order`."""

    number: int
    file: str
    digest: str
    size: int
    head: str | None
    """The digest of its first bytes, if it has that many. It tells which files may continue it."""
    rows: int
    rejected: int
    settled: bool = True
    """False if the file changed while it was read."""
    current: bool = True
    """False once the file holds other content, whose rows were added to these."""


class StoredSource(BaseModel):
    path: str = ""
    reading_settings: str = ""
    view_settings: str = ""
    key: list[str] = []
    columns: dict[str, str] = {}
    """Each column's reading, or its DuckDB type where the files carry types."""
    ambiguous: list[str] = []
    """Columns that stay text because two readings fit them."""
    loads: list[Load] = []
    next_load: int = 0
    parts: list[SourcePart] = []
    rejects: list[SourcePart] = []
    overridden: int = 0

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts) - self.overridden


class Base(BaseModel):
    """The model that a version started from."""

    name: str
    revision: str
    """A hub commit, or a digest of a folder's files."""
    words: str | None = None
    """The fingerprint of the tokenizer and text preparation that the pipeline gives it."""

    @property
    def identity(self) -> list[str | None]:
        return [self.revision, self.words]


class TrainingSet(BaseModel):
    inputs: str
    """The fingerprint of all that it was made from, which tells whether to make it again."""
    fingerprint: str
    """Of the examples themselves."""
    examples: list[Part]
    check: list[Part]
    """The rows of the view `data_check`."""
    new_labels: int
    """Examples that the last training did not have."""
    labels: list[str]
    base: Base
    words_folder: str | None
    """Of the tokenizer and text preparation, unless they are the base model's own."""
    max_length: int
    features: str
    """The name of its folder in the feature cache."""


class Weights(BaseModel):
    """A finished training."""

    fingerprint: str
    settings: str
    task: str
    pairs: bool
    training_set: TrainingSet
    folder: str
    history: list[dict[str, float]]
    """The figures of each evaluation, with its `epoch` and `step`."""


class Version(BaseModel):
    version: int
    fingerprint: str
    created_at: datetime
    base: Base
    data_fingerprint: str | None
    settings_fingerprint: str
    libraries: dict[str, str]
    task: str
    text_columns: list[str]
    output_columns: dict[str, str]
    """Their types."""
    fidelity: str
    engines: list[str]
    """The one in use, then ever safer ones."""
    check: Tally
    """What export measured for the engine that it shipped."""
    awaits_rows: str | None = None
    """If there were too few rows to check int8: the fingerprint of the rows that there were."""
    evidence: list[Tally] = []
    """From the latest runs with the engine in use."""
    reports: dict[str, list[Part]] = {}
    """Its rows of the views `metrics`, `class_metrics`, `confusion` and `training_log`."""
    outputs: list[Part] = []
    """Outputs by text hash."""
    unchecked: list[Part] = []
    """Outputs whose run has not yet had its check against fp32."""

    @property
    def folder(self) -> str:
        return f"models/v{self.version}"


class Predictions(BaseModel):
    columns: dict[str, str]
    """The types of the input and output columns."""
    parts: list[Part]


class Matches(BaseModel):
    settings: str
    pairs: Part
    rows: Part
    """Those that were matched, as `candidates` are those that they were matched against."""
    candidates: Part


class Published(Predictions):
    version: int
    inputs: str
    matches: Matches | None = None


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    sources: dict[str, StoredSource] = {}
    hub_commits: dict[str, str] = {}
    splits: list[Part] = []
    training_set: TrainingSet | None = None
    weights: Weights | None = None
    versions: list[Version] = []
    live: int | None = None
    published: Published | None = None
    history: list[Predictions] = []
    """A new entry starts whenever the columns change."""
    runs: list[Part] = []
    retired: dict[str, float] = {}
    """Parts that nothing refers to any more, and since when."""

    def version(self, number: int) -> Version:
        return next(version for version in self.versions if version.version == number)

    def part_names(self) -> set[str]:
        return {part.name for part in _parts_in(self)}


def _parts_in(value: object) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
    elif isinstance(value, BaseModel | dict | list) and not isinstance(value, Load):
        fields = vars(value) if isinstance(value, BaseModel) else value
        for item in fields.values() if isinstance(fields, dict) else fields:
            yield from _parts_in(item)
