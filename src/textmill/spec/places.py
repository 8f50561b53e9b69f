"""The keys that say where scoring runs, and where its predictions go."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from textmill.spec.section import Section, listed

LOCAL = "local"


class Cluster(Section):
    short_for = "address"

    address: str = LOCAL
    """Of a Dask scheduler, such as `tcp://10.0.0.5:8786`, or `local`."""
    workers: PositiveInt | None = None
    """Of a local cluster. Default: one for each core, or one with a GPU."""

    @model_validator(mode="after")
    def _local_or_scheduler(self) -> Self:
        if self.address != LOCAL and not self.address.startswith(("tcp://", "tls://", "${")):
            raise ValueError("give `local`, or a scheduler's tcp:// or tls:// address")
        if self.address != LOCAL and self.workers:
            raise ValueError("`workers` is for a local cluster")
        return self


class WriteTo(Section):
    short_for = "path"

    path: str = Field(min_length=1)
    """A `postgresql://` address, a `.duckdb` or `.parquet` file, or a folder. It may stand alone.
    """
    table: str | None = Field(None, min_length=1)
    """In a database, with its schema or without. Default: `NAME_predictions`."""


Places = Annotated[list[WriteTo], BeforeValidator(listed)]
