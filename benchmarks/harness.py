"""What the benchmarks share: their data, a textmill project, and whole processes."""

import csv
import os
import random
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

# These also turn telemetry off, before the peers load.
from textmill import Pipeline
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun, execute
from textmill.tasks.planner import Goal

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE = "google-bert/bert-base-uncased"
SST2_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def data_file(name: str) -> Path:
    if not os.environ.get("TEXTMILL_DATA"):
        sys.exit("Set TEXTMILL_DATA to the folder of data sets (see docs/performance.md).")
    return Path(os.environ["TEXTMILL_DATA"]).resolve() / name


def read_rows(name: str) -> list[dict[str, str]]:
    with data_file(name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if name.endswith(".tsv") else ","))


def shuffled(rows: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each distinct text once, with its label."""
    distinct = sorted(dict(rows).items())
    random.Random(0).shuffle(distinct)
    return distinct


def work_folder() -> Path:
    """Models and peers' graphs stay here, since they take longer to make than to time."""
    return Path(os.environ.get("TEXTMILL_BENCH", Path(__file__).parent / "work")).resolve()


def write_rows(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def write_texts(path: Path, texts: list[str]) -> None:
    write_rows(path, ["text"], zip(texts))


def write_pipeline(folder: Path, **keys: object) -> Path:
    path = folder / "pipeline.yaml"
    path.write_text(yaml.safe_dump({"name": "bench", "task": "classify", **keys}))
    return path


def reach(pipeline: Pipeline, goal: Goal) -> list[StageRun]:
    """Without Prefect, for what is not timed."""
    return execute(Context(PipelineFile.read(pipeline.path)), goal)


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """At the peak."""


def measure_process(*arguments: object) -> Usage:
    """Of Python with these arguments."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    line = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    return Usage(*map(float, subprocess.check_output(line).split()))


def command_seconds(*arguments: object) -> float:
    """A textmill command, as a whole process."""
    return measure_process("-m", "textmill", *arguments).seconds
