"""Puts a report together. It holds all that it needs, and its policy lets it fetch nothing."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from textmill.errors import UserError
from textmill.files import replacing
from textmill.tasks.context import Context
from textmill.tasks.registry.live import stored_version
from textmill.tasks.report.blocks import Chart, Section
from textmill.tasks.report.export import export
from textmill.tasks.report.mistakes import mistakes
from textmill.tasks.report.over_time import over_time
from textmill.tasks.report.quality import quality
from textmill.tasks.report.subject import Subject
from textmill.tasks.report.texts import texts
from textmill.tasks.report.training import training
from textmill.tasks.standing import standing_of
from textmill.warehouse.reading import open_views

_LONGEST_TEXT = 400


def write_report(
    context: Context,
    path: Path | None = None,
    number: int | None = None,
    probe: str | None = None,
    others: Sequence[str] = (),
) -> Path:
    """By default of the live version, and in the warehouse."""
    manifest, path = context.store.read(), path or context.store.report
    if number is None and not (number := manifest.live or len(manifest.versions)):
        raise UserError("There is no model to report on yet. Run `textmill run` first.")
    version = stored_version(context, manifest, number)
    with open_views(context.store) as views:
        subject = Subject(context, manifest, version, views)
        found = {
            "Quality": quality(subject),
            "Mistakes": mistakes(subject),
            "Training": training(subject),
            "Texts": texts(subject, probe, others),
            "Export": export(subject),
            "Over time": over_time(subject),
        }
        sections = [Section(title, list(blocks)) for title, blocks in found.items()]
        standing = standing_of(views, number)
    templates = Environment(
        loader=PackageLoader("textmill.tasks.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters["cell"] = _cell
    templates.tests["chart"] = lambda block: isinstance(block, Chart)
    page = templates.get_template("page.html.jinja").render(
        name=manifest.name,
        version=version,
        is_live=number == manifest.live,
        standing=standing,
        sections=[each for each in sections if each.blocks],
        written_at=datetime.now(UTC),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path


def _cell(value: object) -> str:
    if isinstance(value, float):
        if 0 < abs(value) < 0.001:
            return f"{value:.2g}"
        return f"{value:.3f}" if abs(value) < 10 else f"{value:,.1f}"
    text = f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
