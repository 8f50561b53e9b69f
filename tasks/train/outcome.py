"""What a training leaves in its folder."""

from typing import Any

from pydantic import BaseModel, ConfigDict

MODEL, SNAPSHOTS, CHECKPOINT = "model", "snapshots", "checkpoint.pt"


class Trained(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    history: list[dict[str, float]]
    best: int
    """A place in `history`."""
    error: float
    recipe: dict[str, Any]
    rows: int
    summary: str
    tables: dict[str, list[dict[str, Any]]] = {}
    """Rows for the views `trials` and `learning_curve`."""
