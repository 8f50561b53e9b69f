"""Each task kind, matching, the report and each reader, through each interface, at two sizes.

The model is tiny, so that what shows is textmill's own time. Each figure is one run.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from unittest import mock

import harness
import ingest
import timing

from textmill import Pipeline
from textmill.warehouse.database import Connection, connect

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import servers
import tiny

SIZES, TRAINING_SIZES = (100, 50_000), (600, 6000)
_LABELLED = {
    "classify": lambda text, label: {"text": text, "label": label},
    "multilabel": lambda text, label: {"text": text, "label": [label]},
    "regress": lambda text, label: {"text": text, "label": len(label)},
    "tag": lambda text, label: {
        "text": text.split(),
        "label": ["B-topic" if word in tiny.TOPICS[label] else "O" for word in text.split()],
    },
    "embed": lambda text, label: {"anchor": text, "positive": " ".join(tiny.TOPICS[label])},
    "pretrain": lambda text, _: {"text": text},
}
Job = tuple[str, int, Path, str]
"""A title, the rows, a pipeline file, and the command to time."""


def pipeline_file(root: Path, name: str) -> Path:
    task = "embed" if name == "match" else name
    (folder := root / name).mkdir(exist_ok=True)
    keys = {"train": {"from": "labelled", "epochs": 1}, "score": {"from": "inbox"}}
    sources = {"inbox": "inbox/*.csv", "labelled": {"path": "labelled.json", "mode": "mirror"}}
    if name == "match":
        sources = {"inbox": "inbox/*.csv", "known": "known.csv"}
        keys = {"score": {"from": "inbox", "match": {"against": "known", "top": 3}}}
        harness.write_texts(folder / "known.csv", [text for text, _ in tiny.labelled_rows(10_000)])
    if not (folder / "inbox").exists():
        harness.write_texts(
            folder / "inbox/first.csv", [text for text, _ in tiny.labelled_rows(800, 1)]
        )
    return harness.write_pipeline(
        folder, task=task, model=str(root / "model"), sources=sources, **keys
    )


def trainings(root: Path, tasks: list[str], seeds: Iterator[int]) -> Iterator[Job]:
    for task in tasks:
        for rows in TRAINING_SIZES:
            file = pipeline_file(root, task)
            examples = [_LABELLED[task](*row) for row in tiny.labelled_rows(rows, next(seeds))]
            file.with_name("labelled.json").write_text(json.dumps(examples))
            yield f"Train and export, `{task}`", rows, file, "train"


def nights(root: Path, seeds: Iterator[int]) -> Iterator[Job]:
    for name in [*_LABELLED, "match"]:
        harness.reach(Pipeline.load(file := pipeline_file(root, name)), "score")
        for rows in SIZES:
            seed, gap = next(seeds), "[MASK] " * (name == "pretrain")
            texts = [gap + text for text, _ in tiny.labelled_rows(rows, seed)]
            harness.write_texts(file.parent / f"inbox/{seed}.csv", texts)
            yield f"Score, `{name}`", rows, file, "score"
            if name in ("classify", "embed"):
                yield f"Report, `{name}`", rows, file, "report"


def readings(root: Path, database: Connection) -> Iterator[Job]:
    for kind in [*ingest.FORMATS, *ingest.SMALL_FORMATS]:
        for rows in SIZES:
            if not (folder := root / f"{kind}-{rows}").exists():
                folder.mkdir()
                ingest.make_rows(database, rows)
                ingest.write(database, kind, folder / f"data.{kind}")
            shutil.rmtree(folder / "warehouse", ignore_errors=True)
            yield f"Ingest, {kind}", rows, ingest.pipeline_for(folder, kind), "ingest"


def in_python(command: str, file: Path) -> float:
    return timing.seconds(getattr(Pipeline.load(file), command))


def main(root: Path) -> None:
    tiny.save(root / "model")
    times, seeds, port = defaultdict(dict), count(2), servers.free_port()

    def measure(interface: str, run: Callable[[str, Path], float], tasks: list[str]) -> None:
        with connect() as database:
            for jobs in (
                trainings(root, tasks, seeds),
                nights(root, seeds),
                readings(root, database),
            ):
                for title, rows, file, command in jobs:
                    times[title].setdefault(interface, []).append(f"{run(command, file):.1f}")
                    print(title, rows, times[title], file=sys.stderr)

    def on_server(command: str, file: Path) -> float:
        with mock.patch.dict(os.environ, PREFECT_API_URL=f"http://127.0.0.1:{port}/api"):
            return harness.command_seconds(command, file)

    # Training is always a flow run, so one task shows what the embedded server adds.
    idle = harness.write_pipeline(root, model="model", sources={"a": "a.csv"}, score={"from": "a"})
    with servers.serving(root / "prefect", port, idle):
        measure("Prefect run", on_server, list(_LABELLED))
    measure("command line", harness.command_seconds, ["classify"])
    measure("Python", in_python, ["classify"])
    columns = ["Python", "command line", "Prefect run"]
    table = [
        [title, *(" / ".join(each.get(name, [])) for name in columns)]
        for title, each in times.items()
    ]
    timing.print_table(["seconds, small / large", *columns], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["PREFECT_HOME"] = str(Path(temporary, "embedded"))
        main(Path(temporary))
