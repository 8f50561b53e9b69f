"""Reads a pipeline file, and explains what is wrong with it by line."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from textmill.errors import UserError, did_you_mean
from textmill.spec.reference import sections
from textmill.spec.schema import Spec
from textmill.spec.section import Section

_Location = tuple[str | int, ...]
_MOST_VALUES = 100_000
_MAY_BE_SECRET = re.compile(r"^(notify|secrets|score\.write_to)|^sources(\.[^.]*(\.path)?)?$")


@dataclass(frozen=True)
class PipelineFile:
    path: Path
    spec: Spec

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> PipelineFile:
        document = _Document(Path(path))
        try:
            spec = Spec.model_validate(document.values)
        except ValidationError as error:
            # A misspelt key also makes the right one missing. Say the cause only.
            faults = error.errors()
            unknown = [fault for fault in faults if fault["type"] == "extra_forbidden"]
            raise UserError("\n".join(map(document.explain, unknown or faults))) from None
        return cls(Path(os.path.abspath(path)), spec)  # noqa: PTH100 (links stay unresolved)

    @property
    def folder(self) -> Path:
        return self.path.parent

    def expand(self, path: str) -> str:
        """Fill in `${VARIABLE}` and `~`."""

        def value(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                raise UserError(f"{self.path.name} uses ${{{match[1]}}}, which is not set.")
            return os.environ[match[1]]

        return os.path.expanduser(re.sub(r"\$\{(\w+)\}", value, path))  # noqa: PTH111

    @property
    def warehouse(self) -> Path:
        if self.spec.warehouse is None and (shared := os.environ.get("TEXTMILL_WAREHOUSE")):
            return Path(shared).expanduser().resolve()
        return (self.folder / self.expand(self.spec.warehouse or "warehouse")).resolve()


class _Document:
    """YAML with every scalar left as text, so that `label: no` names the column "no"."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[_Location, int] = {}
        try:
            root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
            if not isinstance(root, yaml.MappingNode):
                raise UserError(f"{path} is not a pipeline file: it has no `key: value` lines.")
            self.values = self._convert(root, ())
        except OSError as error:
            raise UserError(f"Cannot read the pipeline file {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "Indent with spaces, and put quotes around a value with `: ` or a leading `*`."
            raise UserError(f"{path}, line {line}: invalid YAML: {error.problem}. {hint}") from None
        except yaml.YAMLError as error:
            raise UserError(f"{path} is not UTF-8 text: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise UserError(f"{path} nests too deeply to be a pipeline file.") from None

    def _convert(self, node: yaml.Node, location: _Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._lines) > _MOST_VALUES:
            raise UserError(f"{self._path} has over {_MOST_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, i)) for i, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag.endswith(":null") else node.value
        merged, own = {}, {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in own:
                raise UserError(f"{self._path}, line {line}: the key {name!r} is given twice.")
            if name == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._convert(value, location)
            else:
                self._lines[(*location, name)] = line
                own[name] = self._convert(value, (*location, name))
        return merged | own

    def explain(self, fault: ErrorDetails) -> str:
        location = known = fault["loc"]
        while known not in self._lines:
            known = known[:-1]
        name = ".".join(part for part in location if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            message = f"unknown key {name!r}.{_advice_on_key(location)}"
        elif fault["type"] == "missing":
            message = f"the key {name!r} is missing."
        elif fault["type"] in ("model_type", "dict_type"):
            message = f"{name}: expected indented `key: value` lines."
        elif fault["type"] == "value_error":
            message = f"{name}{name and ': '}{fault['ctx']['error']}."
        else:
            message = f"{name}: {fault['msg'].replace('Input should', 'should')}"
            given = "that" if _MAY_BE_SECRET.search(name) else repr(fault["input"])
            message += ", but is empty." if fault["input"] is None else f", not {given}."
        return f"{self._path}, line {self._lines[known]}: {message}"


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _advice_on_key(location: _Location) -> str:
    *parents, key = (part for part in location if isinstance(part, str))
    section = "sources" if parents[:1] == ["sources"] else ".".join(parents)
    known = dict(sections())
    valid = _keys(known.get(section, Spec))
    homes = [name for name, other in known.items() if name and key in _keys(other)]
    if homes and not did_you_mean(key, valid):
        return f" It belongs under {' or '.join(map(repr, homes))}."
    return f"{did_you_mean(key.lower(), valid, cutoff=0)} Valid here: {', '.join(valid)}."
