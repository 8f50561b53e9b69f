"""Writes a commented pipeline file for some data."""

import os
import re
import sys
from pathlib import Path

import yaml

from textmill.credentials import has_credentials, is_url
from textmill.errors import UserError
from textmill.spec.names import check_pipeline_name
from textmill.tasks.init import guess
from textmill.tasks.init.profile import Column, Profile, profile
from textmill.warehouse.queries import identifier, literal


def write_pipeline(data: str, to_score: str | None, output: Path, encoding: str) -> Profile:
    """Write the file, and return what was found in the labelled data."""
    if has_credentials(data) or has_credentials(to_score or ""):
        raise UserError(
            "That address has a secret, which the pipeline file must not. Put the secret in a "
            "variable, and write ${VARIABLE} in its place, within single quotes."
        )
    if output.exists():
        raise UserError(f"{output} exists already. Name another file with --output.")
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)

    def look_at(path: str) -> Profile:
        as_given = is_url(path) or path.startswith(("/", "~", "$"))
        return profile(path if as_given else os.path.relpath(path, output.parent), encoding, output)

    sources = {"data": look_at(data)} | ({"inbox": look_at(to_score)} if to_score else {})
    text = "\n".join(_lines(_name(data), sources)) + "\n"
    with output.open("x", encoding="utf-8") as file:
        file.write(text)
    return sources["data"]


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


def _names(columns: list[Column]) -> str:
    names = [column.name for column in columns]
    return _value(names if len(names) > 1 else names[0])


def _texts(found: Profile) -> list[Column]:
    if not (texts := guess.texts(found)):
        raise UserError(f"{found.options['path']} has no column of text.")
    return texts


def _lines(name: str, sources: dict[str, Profile]) -> list[str]:
    found = sources["data"]
    texts = _texts(found)
    task, label = guess.task_and_label(found, texts)
    model, why = guess.model(texts[0].sample)
    lines = [
        f"# The columns are {_value([column.name for column in found.columns])}.",
        f"name: {name}",
        f"task: {task}",
        f"model: {model}  # {why}",
        f"text: {_names(texts)}",
    ]
    if label:
        classes = f"  # {label.classes} classes" * (task == "classify")
        lines.append(f"label: {_value(label.name)}{classes}")
    lines += ["", "sources:"]
    for source, each in sources.items():
        lines.append(f"  {source}:")
        lines += [f"    {option}: {_value(value)}" for option, value in each.options.items()]
    train = ["train:  # Each query is a source, or a SELECT over sources."]
    for split, files in (guess.splits(found) or {"from": []}).items():
        train.append(f"  {split}: {_value(_rows(label if task == 'classify' else None, files))}")
    if task in ("classify", "multilabel", "regress"):
        train.append(
            "  # method: probe  # Fits only the head: far quicker, and often nearly as good."
        )
    if inbox := sources.get("inbox"):
        score = _score_inbox(inbox, texts[:1] if task == "embed" else texts)
    else:
        score = ["  from: data  # Add a source for new rows, and name it here."]
        score += _key(found, [*texts, *filter(None, [label])])
    schedule = '  # schedule: "0 2 * * *"  # `textmill serve` then scores each night at two.'
    sections = [*train, "", "score:", *score, schedule]
    if not label and task != "embed":
        advice = [
            "No column looks like a label, so `run` only ingests. To train, set `label` and use",
            "both sections. To score with a fine-tuned classifier as `model`, use `score` alone.",
        ]
        sections = [f"# {line}".rstrip() for line in (*advice, *sections)]
    return [*lines, "", *sections]


def _score_inbox(inbox: Profile, trained_on: list[Column]) -> list[str]:
    by_name = {column.name.lower(): column for column in inbox.columns}
    namesakes = [by_name[name] for each in trained_on if (name := each.name.lower()) in by_name]
    # With no header, a column's name is only its place.
    if len(namesakes) == len(trained_on) and "header" not in inbox.options:
        return ["  from: inbox", *_key(inbox, namesakes)]
    if len(texts := _texts(inbox)[: len(trained_on)]) < len(trained_on):
        raise UserError(
            f"The labelled rows have the texts {_names(trained_on)}, but "
            f"{inbox.options['path']} has only {_names(texts)}."
        )
    return ["  from: inbox", f"  text: {_names(texts)}", *_key(inbox, texts)]


def _key(found: Profile, taken: list[Column]) -> list[str]:
    key = guess.key(found, taken)
    # Beyond the rows that were looked at, it may repeat.
    return [f"  {'' if found.is_complete else '# '}key: {_value(key.name)}"] if key else []


def _rows(label: Column | None, files: list[str]) -> str:
    rows = f"from data where _file in ({', '.join(map(literal, files))})" if files else "from data"
    if not label or label.spellings == label.classes:
        return rows if files else "data"
    column = identifier(label.name)
    return f"select * replace (lower({column}) as {column}) {rows}"
