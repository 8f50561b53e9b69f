"""The names that a pipeline and its sources can have, since each becomes a name in SQL."""

import re
from collections.abc import Iterable

_NAME = re.compile(r"[^\W\d_][\w-]{0,62}")
_DUCKDB_SCHEMAS = {
    "catalog",
    "information_schema",
    "main",
    "memory",
    "pg_catalog",
    "system",
    "temp",
}
OUR_VIEWS = (
    "baselines",
    "class_metrics",
    "confusion",
    "data_check",
    "disagreements",
    "drift",
    "label_issues",
    "learning_curve",
    "live_metrics",
    "matches",
    "metrics",
    "models",
    "prediction_history",
    "predictions",
    "rejects",
    "review_queue",
    "runs",
    "splits",
    "training_log",
    "trials",
)


def check_source_names(names: Iterable[str]) -> None:
    taken = set(OUR_VIEWS)
    for name in names:
        _check_name(name)
        if name.lower() in taken:
            raise ValueError(f"the name {name!r} is taken by another view; choose another")
        taken.add(name.lower())


def check_pipeline_name(name: str) -> str:
    _check_name(name)
    if name.lower() in _DUCKDB_SCHEMAS:
        raise ValueError(f"DuckDB uses the name {name!r} itself; choose another")
    return name


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} must start with a letter and have up to 63 letters, digits, _ and -"
        )
