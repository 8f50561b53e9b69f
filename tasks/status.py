"""What a pipeline has in the warehouse now."""

from dataclasses import dataclass
from pathlib import Path

from textmill.tasks.context import Context
from textmill.tasks.runs import last_of_each_stage, latest_runs
from textmill.tasks.standing import Standing, standing_of
from textmill.warehouse.queries import literal
from textmill.warehouse.reading import open_views


@dataclass(frozen=True)
class Status:
    catalog: Path
    sources: dict[str, int]
    """Rows by source."""
    rejects: int
    live_version: int | None
    model_folder: Path | None
    task: str | None
    engine: str | None
    """The first on a CPU that the file's `fidelity` allows."""
    metrics: dict[str, dict[str, float]]
    """Of the live version, by split and name."""
    standing: Standing | None
    report: Path | None
    unsure_below: float | None
    """With `score.min_precision`: the confidence under which a published row is `unsure`."""
    predictions: int | None
    matches: int | None
    last_failure: str | None
    """If the latest run of a stage failed, its message."""


def status(context: Context) -> Status:
    store, manifest = context.store, context.store.read()
    live = manifest.version(manifest.live) if manifest.live else None
    metrics: dict[str, dict[str, float]] = {}
    with open_views(store) as views:
        figures = "select split, metric, value from metrics where version = "
        measured = views.sql(figures + literal(manifest.live)).fetchall()
        standing = standing_of(views, manifest.live) if manifest.live else None
        last_runs = last_of_each_stage(latest_runs(store, views))
    failures = [f"{run.stage}: {run.message}" for run in last_runs if run.state == "failed"]
    for split, metric, value in measured:
        metrics.setdefault(split, {})[metric] = value
    published = manifest.published
    return Status(
        catalog=store.catalog.path,
        sources={name: source.rows for name, source in manifest.sources.items()},
        rejects=sum(part.rows for source in manifest.sources.values() for part in source.rejects),
        live_version=manifest.live,
        model_folder=store.folder / live.folder if live else None,
        engine=context.engines_of(live)[0] if live else None,
        task=live.task if live else None,
        metrics=metrics,
        standing=standing,
        report=store.report if store.report.exists() else None,
        unsure_below=published.unsure_below.get(published.version) if published else None,
        matches=published.matches.pairs.rows if published and published.matches else None,
        predictions=sum(part.rows for part in published.parts) if published else None,
        last_failure=failures[0] if failures else None,
    )
