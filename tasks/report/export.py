"""The section on the graph that ships."""

from collections.abc import Iterator

from textmill.tasks.report.blocks import Chart, Points, Table, bars
from textmill.tasks.report.subject import Subject


def export(subject: Subject) -> Iterator[Chart | Table]:
    version = subject.version
    rows: Points = [
        ["fidelity", version.fidelity],
        ["engines, the first in use", ", ".join(subject.context.engines_of(version))],
        ["rows checked against fp32 at export", version.check.rows],
        ["same answer", version.check.same_answer],
        ["mean difference", version.check.mean_difference],
    ]
    yield Table("Fidelity", ["", ""], rows)
    if speeds := sorted(version.speeds.items(), key=lambda each: -each[1]):
        note = "Each is from one pass over its checked rows, on the machine that exported it."
        yield bars("Speed", speeds, "tokens a second", note)
