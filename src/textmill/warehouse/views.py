"""The SQL of each view, made from a manifest."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from textmill.warehouse.manifest import (
    Manifest,
    Part,
    Predictions,
    SourcePart,
    StoredSource,
    Version,
)
from textmill.warehouse.queries import identifier, identifiers, literal, query, read_parquet
from textmill.warehouse.readings import READINGS, type_of

_REPORTS = ("metrics", "class_metrics", "confusion", "training_log")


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
        if manifest.published:
            views["predictions"] = self._predictions([manifest.published])
            views["prediction_history"] = self._predictions(
                manifest.history or [manifest.published]
            )
            if matches := manifest.published.matches:
                pairs = self._scan([matches.pairs])
                views["matches"] = f"select * exclude (_hash, _candidate_hash) from {pairs}"
        return views

    def _predictions(self, entries: Sequence[Predictions]) -> str:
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
            shown = f"* exclude (_row_hash, _entry_hash){casts and f' replace ({casts})'}"
            selects.append(f"select {shown} from {self._scan(entry.parts)}")
        return " union all by name ".join(selects)

    def _scan(self, parts: Sequence[Part]) -> str:
        return read_parquet(self._folder / "parts" / part.name for part in parts)

    def _fixed(self, name: str, parts: Sequence[Part]) -> str:
        """A view whose columns are known before it has rows."""
        empty = query(f"views/{name}")
        return f"select {_column_names(empty)} from {self._scan(parts)}" if parts else empty

    def _models(self) -> str:
        rows = [self._model_row(version) for version in self._manifest.versions]
        return " union all ".join([query("views/models"), *rows])

    def _model_row(self, version: Version) -> str:
        check = version.check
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
        )
        return (
            f"select {', '.join(map(literal, values))}, timestamptz {literal(version.created_at)}"
        )


def source_view(source: StoredSource, scan: Callable[[Sequence[Part]], str]) -> str:
    alike: dict[tuple[tuple[str, str], ...], list[SourcePart]] = defaultdict(list)
    for part in source.parts:
        alike[tuple(part.types.items())].append(part)
    records = " union all ".join(
        f"select {_typed_columns(source, dict(types))} from {scan(parts)}"
        for types, parts in alike.items()
    )
    if not records:
        typed = _typed_columns(source, {})
        nothing = "select '' as _file, 0::bigint as _row, 0::bigint as _order where false"
        records = f"select {typed} from ({nothing})"
    if source.key:
        texts = ", ".join(f"{identifier(name)}::varchar" for name in source.key)
        key = identifiers(source.key)
        return query("views/keyed_source", records=records, key=key, key_texts=texts)
    return f"select * exclude (_order) from ({records})"


def _column_names(empty_view: str) -> str:
    return ", ".join(line.split(" as ")[1].rstrip(",") for line in empty_view.splitlines()[1:-1])


def _typed_columns(source: StoredSource, stored: dict[str, str]) -> str:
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
        [*columns, "_file", "_row", "_rank as _order" if "_rank" in stored else "_order"]
    )
