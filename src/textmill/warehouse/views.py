"""The SQL of each view, made from a manifest."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from textmill.warehouse.manifest import (
    Manifest,
    Part,
    Predictions,
    Published,
    SourcePart,
    StoredSource,
    Version,
)
from textmill.warehouse.queries import identifier, identifiers, literal, query, read_parquet
from textmill.warehouse.readings import READINGS, type_of

_REPORTS = (
    "metrics",
    "class_metrics",
    "confusion",
    "training_log",
    "live_metrics",
    "baselines",
    "trials",
    "learning_curve",
)
_WITH_LATER_COLUMNS = ("metrics", "trials")
"""Their parts may lack a column, or have only nulls in one."""
_Scan = Callable[[Sequence[Part]], str]


class Views:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest

    def all(self) -> dict[str, str]:
        manifest = self._manifest
        rejects = [part for source in manifest.sources.values() for part in source.rejects]
        views = {name: source_view(source, self._scan) for name, source in manifest.sources.items()}
        views["models"] = self._models()
        views["runs"] = self._fixed("runs", manifest.runs)
        views["rejects"] = self._fixed("rejects", rejects)
        views["splits"] = self._fixed("splits", manifest.splits)
        for name in _REPORTS:
            parts = [part for each in manifest.versions for part in each.reports.get(name, [])]
            views[name] = self._fixed(name, parts)
        views["data_check"] = self._fixed(
            "data_check", manifest.training_set.check if manifest.training_set else []
        )
        if (weights := manifest.weights) and weights.doubts:
            examples, doubts = self._scan(weights.training_set.examples), self._scan(weights.doubts)
            views["label_issues"] = query("views/label_issues", examples=examples, doubts=doubts)
        views["drift"] = self._fixed("drift", manifest.drift_log)
        return views | (self._of_predictions(manifest.published) if manifest.published else {})

    def _of_predictions(self, published: Published) -> dict[str, str]:
        manifest = self._manifest
        history = manifest.history or [published]
        views = {
            "predictions": predictions_view([published], self._scan),
            "prediction_history": predictions_view(history, self._scan),
            "review_queue": self._review_queue(published),
        }
        if answer := answer_column(manifest.version(published.version).output_columns):
            name, comparable = answer
            alike = [each for each in history if each.columns.get(name) == published.columns[name]]
            views["disagreements"] = query(
                "views/disagreements",
                history=predictions_view(alike or [published], self._scan, hidden="_row_hash"),
                answer=name,
                ours=comparable.format(f"ours.{name}"),
                theirs=comparable.format(f"theirs.{name}"),
            )
        if published.matches:
            pairs = self._scan([published.matches.pairs])
            views["matches"] = f"select * exclude (_hash, _candidate_hash) from {pairs}"
        return views

    def _review_queue(self, published: Published) -> str:
        monitored = self._manifest.monitored
        queue = "(select null::uuid as _entry_hash, 0 as review_rank where false)"
        if monitored and monitored.review and monitored.version == published.version:
            queue = self._scan(monitored.review)
        rows = predictions_view([published], self._scan, hidden="_row_hash")
        return query("views/review_queue", queue=queue, predictions=rows)

    def _scan(self, parts: Sequence[Part], options: str = "") -> str:
        return read_parquet((self._folder / "parts" / part.name for part in parts), options)

    def _fixed(self, name: str, parts: Sequence[Part]) -> str:
        """A view whose columns are known before it has rows."""
        empty = query(f"views/{name}")
        if not parts:
            return empty
        if name in _WITH_LATER_COLUMNS:
            stored = self._scan(parts, "union_by_name = true")
            return f"{empty} union all by name select * from {stored}"
        return f"select {_column_names(empty)} from {self._scan(parts)}"

    def _models(self) -> str:
        rows = [self._model_row(version) for version in self._manifest.versions]
        return " union all ".join([query("views/models"), *rows])

    def _model_row(self, version: Version) -> str:
        check, verdict = version.check, version.verdict
        values = (
            version.version,
            version.version == self._manifest.live,
            version.base.name,
            version.base.revision,
            version.data_fingerprint,
            version.settings_fingerprint,
            version.fidelity,
            version.engines[0],
            check.rows,
            check.same_answer,
            check.mean_difference,
            self._folder / version.folder,
            verdict.state if verdict else None,
            verdict.reason if verdict else None,
            version.trained_because,
            json.dumps(version.settings, ensure_ascii=False),
            json.dumps(version.libraries),
        )
        return (
            f"select {', '.join(map(literal, values))}, timestamptz {literal(version.created_at)}"
        )


def predictions_view(
    entries: Sequence[Predictions], scan: _Scan, hidden: str = "_row_hash, _entry_hash"
) -> str:
    """A column whose type changed over time is shown as text."""
    types = defaultdict(set)
    for name, kind in (column for entry in entries for column in entry.columns.items()):
        types[name.lower()].add(kind)
    selects = []
    for entry in entries:
        kinds = {
            identifier(name): "varchar" if len(types[name.lower()]) > 1 else kind
            for name, kind in entry.columns.items()
            # Parquet does not keep the length of an array.
            if len(types[name.lower()]) > 1 or re.fullmatch(r"FLOAT\[\d+\]", kind)
        }
        casts = ", ".join(f"{name}::{kind} as {name}" for name, kind in kinds.items())
        shown = f"* exclude ({hidden})"
        if casts:
            shown += f" replace ({casts})"
        selects.append(f"select {shown} from {scan(entry.parts)}")
    return " union all by name ".join(selects)


def answer_column(outputs: dict[str, str]) -> tuple[str, str] | None:
    """The output that two versions may disagree on, and SQL around it that makes it comparable."""
    if "entities" in outputs:
        return "entities", "regexp_replace({}::varchar, 'confidence.: [0-9.e-]+', '', 'g')"
    if "prediction" in outputs:
        return "prediction", "list_sort({})" if outputs["prediction"].endswith("[]") else "{}"
    return None


def typed_records(source: StoredSource, scan: _Scan, ranked: bool = False) -> str:
    """All stored records, overridden ones too. `ranked` makes `_order` their precedence."""
    alike: dict[tuple[tuple[str, str], ...], list[SourcePart]] = defaultdict(list)
    for part in source.parts:
        alike[tuple(part.types.items())].append(part)
    nothing = "select '' as _file, 0::bigint as _row, 0::bigint as _order where false"
    selects = [
        f"select {_typed_columns(source, dict(types), ranked)} from {scan(parts)}"
        for types, parts in alike.items()
    ]
    return (
        " union all ".join(selects)
        or f"select {_typed_columns(source, {}, ranked)} from ({nothing})"
    )


def records_since(source: StoredSource, scan: _Scan, first_load: int) -> str:
    """Those of the later loads, given that they override none."""
    parts = [part for part in source.parts if part.last_load >= first_load]
    records = typed_records(source.model_copy(update={"parts": parts}), scan)
    return f"select * exclude (_order) from ({records}) where _order >= {first_load << 32}"


def source_view(source: StoredSource, scan: _Scan) -> str:
    records = typed_records(source, scan, ranked=True)
    if source.key:
        texts = ", ".join(f"{identifier(name)}::varchar" for name in source.key)
        key = identifiers(source.key)
        return query("views/keyed_source", records=records, key=key, key_texts=texts)
    return f"select * exclude (_order) from ({records})"


def _column_names(empty_view: str) -> str:
    return ", ".join(line.split(" as ")[1].rstrip(",") for line in empty_view.splitlines()[1:-1])


def _typed_columns(source: StoredSource, stored: dict[str, str], ranked: bool) -> str:
    columns = []
    for name, read_as in source.columns.items():
        reading, column = READINGS.get(read_as), identifier(name)
        if reading and stored.get(name) == "VARCHAR":
            value = reading.convert(column)
        elif read_as == "VARCHAR" and stored.get(name, "").endswith("[]"):
            value = f"to_json({column})::varchar"
        else:
            value = f"cast({column if name in stored else 'null'} as {type_of(read_as)})"
        columns.append(f"{value} as {column}")
    return ", ".join(
        [*columns, "_file", "_row", "_rank as _order" if ranked and "_rank" in stored else "_order"]
    )
