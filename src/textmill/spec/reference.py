"""The JSON Schema of a pipeline file and its reference page, made from the sections' fields."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from textmill.spec.schema import Spec
from textmill.spec.section import Section, listed

_SCALAR = {"type": ["string", "number", "boolean"]}
_HEADER = """# Reference

Every key of a [pipeline file](pipeline.md). A key that takes a list also takes one value.
`make reference` writes this page and `pipeline.schema.json` from `src/textmill/spec/`.
"""


def sections(section: type[Section] = Spec, path: str = "") -> Iterator[tuple[str, type[Section]]]:
    """Each with its place in the file, such as `train.split`."""
    yield path, section
    for name, field in section.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Section):
                yield from sections(inner, f"{path}.{name}".lstrip("."))


def _descriptions(section: type[Section]) -> dict[str, str]:
    """The text under each field. pydantic could read it, but would do so at every start."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    found = {
        ast.unparse(field.target): " ".join(ast.literal_eval(text.value).split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    return {field.alias or name: found[name] for name, field in section.model_fields.items()}


class _WithShortForms(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full, function = super().function_before_schema(schema), schema["function"]["function"]
        if "properties" in full:
            return full
        if function is listed:
            return {"anyOf": [full, full["items"]]}
        return {"anyOf": [full, _SCALAR, {"type": "array", "items": _SCALAR}]}

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema(schema_generator=_WithShortForms)
    for path, section in sections():
        definition = schema["$defs"][section.__name__] if path else schema
        for key, text in _descriptions(section).items():
            definition["properties"][key]["description"] = text
            if isinstance(definition["properties"][key].get("default"), dict):
                del definition["properties"][key]["default"]
        if section.short_for:
            definition["type"] = ["object", "string", "number"]
    return {"$schema": _WithShortForms.schema_dialect, **schema, "title": "textmill pipeline"}


def _choices(schema: dict[str, Any]) -> list[str]:
    inner = [
        *schema.get("anyOf", ()),
        *(schema.get(each) for each in ("items", "additionalProperties")),
    ]
    nested = (value for each in inner if isinstance(each, dict) for value in _choices(each))
    return list(dict.fromkeys([*schema.get("enum", ()), *nested]))


def reference_page() -> str:
    schema, lines = json_schema(), [_HEADER]
    for path, section in sections():
        definition = schema["$defs"][section.__name__] if path else schema
        lines += [f"## {f'`{path}`' if path else 'Top level'}\n"]
        lines += [f"{section.__doc__}\n"] * bool(section.__doc__)
        lines += ["| key | default | meaning |", "|---|---|---|"]
        for key, field in definition["properties"].items():
            default = field.get("default")
            default = default[0] if isinstance(default, list) and default else default
            shown = "" if default in (None, []) else f"`{json.dumps(default).strip(chr(34))}`"
            meaning = field["description"]
            if choices := _choices(field):
                meaning += f" Takes {', '.join(f'`{each}`' for each in choices)}."
            shown = "required" if key in definition.get("required", ()) else shown
            lines.append(f"| `{key}` | {shown} | {meaning} |")
        lines.append("")
    return "\n".join(lines)
