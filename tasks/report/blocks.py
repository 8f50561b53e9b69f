"""What a page is made of: charts for Plotly, and tables."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Points = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Chart:
    title: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    note: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Points
    note: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Chart | Table]


def as_text(value: object, most: int = 60) -> str:
    """Plotly reads some HTML tags in its labels."""
    text = " ".join(str(value).split())
    return html.escape(text if len(text) <= most else text[: most - 1] + "…", quote=False)


def axes(x: str, y: str, **x_options: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": x}, **x_options}, "yaxis": {"title": {"text": y}}}


def by_series(rows: Iterable[Sequence[Any]]) -> dict[Any, Points]:
    """From rows of a series' name and a point."""
    series: dict[Any, list[Sequence[Any]]] = {}
    for name, *point in rows:
        series.setdefault(name, []).append(point)
    return dict(series)


def lines(
    series: Mapping[Any, Points], mode: str = "lines+markers", **style: Any
) -> list[dict[str, Any]]:
    return [
        {
            "name": as_text(name),
            "x": [p[0] for p in points],
            "y": [p[1] for p in points],
            "mode": mode,
            **style,
        }
        for name, points in series.items()
    ]


def guide(x: Sequence[Any], y: Sequence[Any]) -> dict[str, Any]:
    line = {"color": "#888", "dash": "dot", "width": 1}
    return {"x": x, "y": y, "mode": "lines", "line": line, "showlegend": False, "hoverinfo": "skip"}


def bars(title: str, rows: Points, unit: str, note: str = "", wide: bool = False) -> Chart:
    """From rows of a label and a value, the first on top. Labels may repeat."""
    places, labels = list(range(len(rows))), [as_text(label) for label, _ in rows]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [value for _, value in rows],
        "y": places,
        "hovertext": labels,
        "hoverinfo": "text+x",
        "texttemplate": "%{x:,.3~r}",
    }
    ticks = {
        "tickvals": places,
        "ticktext": labels,
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
    }
    layout = {"xaxis": {"title": {"text": unit}}, "yaxis": ticks, "height": 90 + 28 * len(rows)}
    return Chart(title, [trace], layout, note, wide)
