"""What the benchmarks share: their data, a textmill project, and timing in turns."""

import csv
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import yaml

import textmill  # noqa: F401 (it turns telemetry off before the peers load)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SST2_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def data_file(name: str) -> Path:
    if not os.environ.get("TEXTMILL_DATA"):
        sys.exit("Set TEXTMILL_DATA to the folder of data sets (see docs/performance.md).")
    return Path(os.environ["TEXTMILL_DATA"]).resolve() / name


def read_rows(name: str) -> list[dict[str, str]]:
    with data_file(name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t" if name.endswith(".tsv") else ","))


def write_texts(path: Path, texts: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([["text"], *([text] for text in texts)])


def write_pipeline(folder: Path, **keys: object) -> Path:
    path = folder / "pipeline.yaml"
    path.write_text(yaml.safe_dump({"name": "bench", "task": "classify", **keys}))
    return path


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command_seconds(*arguments: object) -> float:
    """A textmill command, as a whole process."""
    line = [sys.executable, "-m", "textmill", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, stdout=sys.stderr))


def medians_in_turns(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Turns spread a machine's changes of speed over all contenders."""
    measured: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            measured[name].append(measure())
            print(f"{name}: {measured[name][-1]:.1f}", file=sys.stderr)
    return {name: statistics.median(values) for name, values in measured.items()}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()
