"""The stored state of one pipeline. Replacing this one file is a commit."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from textmill.tally import Tally

FORMAT_VERSION = 2
_MOST_ALERTS = 50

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
    forgotten: int = 0
    settled: bool = True
    """False if the file changed while it was read."""
    current: bool = True
    """False once the file holds other content, whose rows were added to these."""


class Tombstones(BaseModel):
    """Forgotten records, as hashes of what they had in these columns."""

    columns: list[str]
    hashes: Part


class Cursor(BaseModel):
    start: str | None
    """The value from which the next run reads."""
    shape: str
    """The fingerprint of the table and its columns. With another, all rows are read."""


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
    cursor: Cursor | None = None
    numbers: list[str] = []
    """Columns of a database that are stored as text, so that they lose no digit."""
    tombstones: list[Tombstones] = []
    erased_rejects: list[Part] = []
    """Hashes of their raw texts."""
    changed_at: datetime | None = None
    """When content last came that it did not have."""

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
    label_inputs: str | None = None
    """The same, of the data alone."""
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
    tables: dict[str, list[dict[str, Any]]] = {}
    """Rows for the views `trials` and `learning_curve`."""
    doubts: list[Part] = []
    """For the view `label_issues`, by text hash."""
    reason: str = ""
    finished_at: datetime | None = None
    chosen: dict[str, Any] = {}
    """The settings, as the pipeline file had them and as the recipe filled them in."""


class Unchecked(Part):
    engines: list[str]
    """The one that was checked, then any that it passed rows on to."""
    check: Tally
    overflowed: bool = False
    """Then its outputs are mere fillers."""


class Verdict(BaseModel):
    state: Literal["promoted", "refused", "waiting", "rolled back"]
    reason: str


class Version(BaseModel):
    version: int
    fingerprint: str
    created_at: datetime
    base: Base
    data_fingerprint: str | None
    settings_fingerprint: str
    libraries: dict[str, str]
    settings: dict[str, Any] = {}
    weights: str | None = None
    """Their fingerprint, which versions share that differ only in fidelity."""
    trained_because: str | None = None
    label_inputs: str | None = None
    known: list[Part] = []
    """Its examples, as hashes with their splits."""
    labels: list[str] = []
    verdict: Verdict | None = None
    references: list[Part] = []
    """Samples that drift is measured against."""
    task: str
    text_columns: list[str]
    output_columns: dict[str, str]
    """Their types."""
    fidelity: str
    engines: list[str]
    """The one in use, then ever safer ones."""
    check: Tally
    """What export measured for the engine that it shipped."""
    speeds: dict[str, float] = {}
    """Tokens a second by engine, as export saw them."""
    has_tried_int8: bool = False
    rows_at_last_student: int = 0
    awaits_rows: str | None = None
    """If there were too few rows for int8 or a student: the fingerprint of those rows."""
    retired_on_gpu: list[str] = []
    recent_checks: dict[str, list[Tally]] = {}
    """By inexact engine: what its latest runs measured against fp32."""
    reports: dict[str, list[Part]] = {}
    """Its rows of the views `metrics`, `class_metrics`, `confusion` and the like."""
    outputs: list[Part] = []
    """Outputs by text hash."""
    unchecked: list[Unchecked] = []
    """Outputs whose run has not yet been judged by its check against fp32."""

    @property
    def folder(self) -> str:
        return f"models/v{self.version}"

    @property
    def rolled_back(self) -> bool:
        return bool(self.verdict and self.verdict.state == "rolled back")

    def is_like(self, other: Version) -> bool:
        """Whether rows from the two fit in one table."""
        ours, theirs = ((v.task, len(v.text_columns), v.output_columns) for v in (self, other))
        return ours == theirs


class Predictions(BaseModel):
    columns: dict[str, str]
    """The types of the input and output columns."""
    parts: list[Part]
    sources: list[str] = []


class Matches(BaseModel):
    settings: str
    pairs: Part
    rows: Part
    """Those that were matched, as `candidates` are those that they were matched against."""
    candidates: Part


class Basis(BaseModel):
    """A table was made from a source's first so many loads, as they then were."""

    loads: int
    fingerprint: str


class Published(Predictions):
    version: int
    carried: list[int] = []
    """Other versions that it has rows from, with `rescore: new`."""
    inputs: str
    basis: Basis | None = None
    matches: Matches | None = None
    unsure_below: dict[int, float] = {}
    """By version, with `score.min_precision`."""

    @property
    def versions(self) -> set[int]:
        return {self.version, *self.carried}


class Delivery(Predictions):
    """The table as a place of `score.write_to` last got it."""

    state: str


class Drift(BaseModel):
    version: int
    pool: list[Part] = []
    """A sample of new rows that is still too small to judge."""
    judged: list[Part] = []
    """The latest sample that was large enough."""
    judged_rows: int = 0
    """How many new rows that was drawn from."""
    alarms: list[str] = []
    """Its signals that had drifted."""


class Monitored(BaseModel):
    inputs: str
    weights: str | None
    new_labels: int
    """That those `weights` were not trained with."""
    version: int | None
    recent_metrics: dict[str, float] = {}
    review: list[Part] = []


AlertKind = Literal["failure", "promotion", "drift", "quality"]


class Alert(BaseModel):
    kind: AlertKind
    message: str
    at: datetime


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    identity: str | None = None
    """Tells its deliveries from those of a pipeline of the same name in another warehouse."""
    sources: dict[str, StoredSource] = {}
    hub_commits: dict[str, str] = {}
    splits: list[Part] = []
    training_set: TrainingSet | None = None
    exported_training_set: TrainingSet | None = None
    """Of the last job that was sent elsewhere."""
    weights: Weights | None = None
    versions: list[Version] = []
    live: int | None = None
    formerly_live: list[int] = []
    """A rollback returns to the last of these."""
    judged: int | None = None
    """The version that the promote stage last decided on."""
    retraining_requested: datetime | None = None
    retraining_settled: datetime | None = None
    """Requests and ticks up to this time have been dealt with."""
    published: Published | None = None
    history: list[Predictions] = []
    """A new entry starts whenever the columns change."""
    deliveries: dict[str, Delivery] = {}
    runs: list[Part] = []
    drift: Drift | None = None
    drift_log: list[Part] = []
    monitored: Monitored | None = None
    alerts: list[Alert] = []
    """Not yet delivered."""
    retired: dict[str, float] = {}
    """Parts that nothing refers to any more, and since when."""

    def version(self, number: int) -> Version:
        return next(version for version in self.versions if version.version == number)

    @property
    def training_sets(self) -> list[TrainingSet]:
        """The latest one, and those that were last trained on and last exported."""
        trained_on = self.weights.training_set if self.weights else None
        return [
            each for each in (self.training_set, trained_on, self.exported_training_set) if each
        ]

    @property
    def alarms(self) -> list[str]:
        """The signals that have drifted under the live version."""
        return self.drift.alarms if self.drift and self.drift.version == self.live else []

    def queue(self, *alerts: Alert) -> None:
        self.alerts = [*self.alerts, *alerts][-_MOST_ALERTS:]

    def part_names(self) -> set[str]:
        return {part.name for part in _parts_in(self)}


def _parts_in(value: object) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
    elif isinstance(value, BaseModel | dict | list) and not isinstance(value, Load):
        fields = vars(value) if isinstance(value, BaseModel) else value
        for item in fields.values() if isinstance(fields, dict) else fields:
            yield from _parts_in(item)
