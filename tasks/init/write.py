"""Writes a commented pipeline file for some data."""

import os
import re
import sys
from pathlib import Path

import yaml

from textmill.credentials import has_credentials, is_url
from textmill.errors import UserError
from textmill.spec.schema import check_pipeline_name
from textmill.tasks.init import guess
from textmill.tasks.init.profile import Column, Profile, profile
from textmill.warehouse.queries import identifier, literal


def write_pipeline(data: str, output: Path, encoding: str) -> str:
    """Write the file, and return its text."""
    if has_credentials(data):
        raise UserError(
            "That address has a secret, which the pipeline file must not. Put the secret in a "
            "variable, and write ${VARIABLE} in its place, within single quotes."
        )
    if output.exists():
        raise UserError(f"{output} exists already. Name another file with --output.")
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    as_given = is_url(data) or data.startswith(("/", "~", "$"))
    found = profile(data if as_given else os.path.relpath(data, output.parent), encoding, output)
    text = "\n".join(_lines(_name(data), found)) + "\n"
    with output.open("x", encoding="utf-8") as file:
        file.write(text)
    return text


def _name(data: str) -> str:
    for part in reversed(Path(data).parts):
        try:
            return check_pipeline_name(re.sub(r"\W+", "_", part.split(".")[0]).strip("_").lower())
        except ValueError:
            continue
    return "texts"


def _value(value: object) -> str:
    """On one line, whatever it holds."""
    style = '"' if "\\" in repr(value) else None
    listed = yaml.safe_dump(
        [value], default_style=style, default_flow_style=True, allow_unicode=True, width=sys.maxsize
    )
    return listed.strip()[1:-1]


def _lines(name: str, found: Profile) -> list[str]:
    if not (texts := guess.texts(found)):
        raise UserError(f"{found.options['path']} has no column of text.")
    task, label = guess.task_and_label(found, texts)
    key = guess.key(found, [*texts, *filter(None, [label])])
    model, why = guess.model(texts[0].sample)
    names = [column.name for column in texts]
    lines = [
        f"# The columns are {_value([column.name for column in found.columns])}.",
        f"name: {name}",
        f"task: {task}",
        f"model: {model}  # {why}",
        f"text: {_value(names if len(names) > 1 else names[0])}",
    ]
    if label:
        classes = f"  # {label.classes} classes" * (task == "classify")
        lines.append(f"label: {_value(label.name)}{classes}")
    lines += ["", "sources:", "  data:"]
    lines += [f"    {option}: {_value(value)}" for option, value in found.options.items()]
    train = ["train:  # Each query is a source, or a SELECT over sources."]
    for split, files in (guess.splits(found) or {"from": []}).items():
        train.append(f"  {split}: {_value(_rows(label if task == 'classify' else None, files))}")
    score = ["score:", "  from: data  # Add a source for new rows, and name it here."]
    if key:
        # Beyond the rows that were looked at, it may repeat.
        score.append(f"  {'' if found.is_complete else '# '}key: {_value(key.name)}")
    sections = [*train, "", *score]
    if not label and task != "embed":
        advice = [
            "No column looks like a label, so `run` only ingests. To train, set `label` and use",
            "both sections. To score with a fine-tuned classifier as `model`, use `score` alone.",
        ]
        sections = [f"# {line}".rstrip() for line in (*advice, *sections)]
    return [*lines, "", *sections]


def _rows(label: Column | None, files: list[str]) -> str:
    rows = f"from data where _file in ({', '.join(map(literal, files))})" if files else "from data"
    if not label or label.spellings == label.classes:
        return rows if files else "data"
    column = identifier(label.name)
    return f"select * replace (lower({column}) as {column}) {rows}"
