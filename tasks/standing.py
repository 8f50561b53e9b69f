"""A version's main metric, with its interval, beside the baselines."""

from dataclasses import dataclass

from textmill.warehouse.database import Connection
from textmill.warehouse.queries import query


@dataclass(frozen=True)
class Standing:
    split: str
    rows: int
    metric: str
    value: float
    low: float
    """With `high`, the 95% bootstrap interval."""
    high: float
    baselines: dict[str, float]

    @property
    def unbeaten(self) -> list[str]:
        return [name for name, value in self.baselines.items() if value >= self.value]


def standing_of(views: Connection, version: int) -> Standing | None:
    """On the test rows or, with none, the validation rows."""
    found = views.sql(query("standing", version=version)).fetchall()
    return Standing(*found[0]) if found else None
