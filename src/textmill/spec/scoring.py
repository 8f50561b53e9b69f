"""The keys of the section `score`."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from textmill.spec.places import Cluster, Places
from textmill.spec.section import Columns, Section
from textmill.spec.times import Cron, Zone
from textmill.spec.training import Device


class Match(Section):
    against: str = Field(min_length=1)
    """The candidates: a source's name, or a SELECT over sources."""
    top: int = Field(1, ge=1, le=1000)
    """How many candidates each row gets, up to 1,000."""
    within: Columns = []
    """Columns in which a row and its candidates have to be equal."""
    min_similarity: float = Field(-1, ge=-1, le=1)
    """The least cosine of a match."""
    text: str | None = None
    """The candidates' column. Default: the one that is scored."""
    key: Columns = []
    """Columns that identify a candidate. Default: `score.key`."""


class Score(Section):
    from_: str = Field(alias="from", min_length=1)
    """A source's name, or a SELECT over sources."""
    text: Columns = []
    """Where the rows to score name their texts otherwise. Default: `text`."""
    match: Match | None = None
    """For `embed`: find each row's nearest candidates."""
    key: Columns = []
    """Columns that identify a row. A repeated key is an error."""
    schedule: Cron | None = None
    """When `serve` and the deployments score."""
    timezone: Zone | None = None
    """The zone of the schedules, and of the clock in queries. Default for schedules: UTC."""
    device: Device = "auto"
    """`cuda` never falls back to the CPU."""
    cluster: Cluster | None = None
    """Dask workers to score on."""
    write_to: Places = []
    """Places that keep a copy of `predictions`."""
    min_precision: float | None = Field(None, gt=0, lt=1)
    """Rows whose confidence is too low for this precision on the validation rows are `unsure`."""
    rescore: Literal["all", "new"] = "all"
    """Which rows a newly promoted version scores."""
    checks: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """SQL assertions, by name or as a list. If one fails, nothing is published."""

    @field_validator("checks", mode="before")
    @classmethod
    def _named_by_their_text(cls, value: Any) -> Any:
        listed = [value] if isinstance(value, str) else value
        return {str(each): each for each in listed} if isinstance(listed, list) else value
