"""A model folder's README.md. Like the rest of the folder, it has none of the user's texts."""

import json
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from textmill.files import replacing
from textmill.models.folder import ModelInfo
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Version, Weights
from textmill.warehouse.workspace import Workspace

# A query may spell out values of the data.
_QUERIES = ("from", "validation", "test")


def write_card(
    context: Context, workspace: Workspace, version: Version, weights: Weights | None, folder: Path
) -> None:
    def rows(report: str, columns: str) -> list[tuple[object, ...]]:
        parts = version.reports.get(report)
        return workspace.rows(f"select {columns} from {workspace.scan(parts)}") if parts else []

    settings, splits, checks = dict(version.settings), [], {}
    # A version of the warehouse's first format has no settings.
    if train := settings.get("train"):
        settings["train"] = {key: each for key, each in train.items() if key not in _QUERIES}
    if weights:
        examples = workspace.scan(weights.training_set.examples)
        splits = workspace.rows(
            f"select split, count(*) from {examples} group by 1 order by 2 desc, 1"
        )
        checks = dict(workspace.rows(f"from {workspace.scan(weights.training_set.check)}"))
    queries = (each for key, each in context.selections.items() if key.startswith("train."))
    sources = {name for each in queries for name in each.sources}
    templates = Environment(
        loader=PackageLoader("textmill.tasks.export", ""),
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["text"] = _as_text
    card = templates.get_template("card.md.jinja").render(
        name=context.spec.name,
        version=version,
        info=ModelInfo.read(folder),
        sources=sorted(sources),
        splits=splits,
        checks=checks,
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
        metrics=rows("metrics", "split, metric, value, low, high"),
        baselines=rows("baselines", "split, baseline, metric, value"),
    )
    with replacing(folder / "README.md") as draft:
        draft.write_text(card, "utf-8")


def _as_text(value: object) -> str:
    """For the middle of a line of Markdown. Hubs also read `$` as mathematics."""
    return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(str(value).split()))
