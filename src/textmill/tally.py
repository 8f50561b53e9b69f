"""A comparison with fp32, in a form that adds up over runs."""

from __future__ import annotations

from pydantic import BaseModel


class Tally(BaseModel):
    rows: int = 0
    changed: int = 0
    """Rows with another answer."""
    difference: float = 0.0
    squared_difference: float = 0.0

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in self})

    @property
    def same_answer(self) -> float:
        return 1 - self.changed / self.rows

    @property
    def mean_difference(self) -> float:
        return self.difference / self.rows

    def __str__(self) -> str:
        return (
            f"same answer as fp32 on {self.same_answer:.2%} of {self.rows:,} rows, "
            f"mean probability difference {self.mean_difference:.4f}"
        )
