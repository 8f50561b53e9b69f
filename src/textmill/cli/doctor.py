"""`textmill doctor`. It also runs on a GPU machine that has no Prefect."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from textmill.cli.lines import print_lines
from textmill.errors import TextmillError
from textmill.spec.load import PipelineFile
from textmill.tasks.doctor import Finding, examine_machine, examine_pipeline


def print_findings(path: Path | None) -> int:
    """The exit status."""
    file = PipelineFile.read(path) if path else None
    findings = [*examine_machine(), *_prefect(file), *(examine_pipeline(file) if file else ())]
    print_lines((each.topic, each.text) for each in findings)
    return int(any(each.is_problem for each in findings))


def _prefect(file: PipelineFile | None) -> Iterator[Finding]:
    if not find_spec("prefect"):
        yield Finding("prefect", "not installed, so only `textmill job run` works here")
        return
    from textmill.flows.launch import describe_server

    try:
        yield Finding("prefect", describe_server(file))
    except TextmillError as error:
        yield Finding("problem", str(error))
