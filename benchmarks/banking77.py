"""A whole `textmill run` on Banking77 with default settings: quality and time for each seed."""

import statistics
import sys
import tempfile
from pathlib import Path

from harness import MINILM, command_seconds, data_file, write_pipeline
from timing import print_table

from textmill import Pipeline


def run(seed: int) -> tuple[float, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        file = write_pipeline(
            Path(folder),
            model=MINILM,
            label="category",
            sources={name: str(data_file(f"banking77/{name}.csv")) for name in ("train", "test")},
            train={"from": "train", "test": "test", "seed": seed},
            score={"from": "test"},
        )
        first, second = command_seconds("run", file), command_seconds("run", file)
        pipeline = Pipeline.load(file)
        accuracy = pipeline.status().metrics["test"]["accuracy"]
        model = pipeline.sql("from models").to_pylist()[0]
    fidelity = f"{model['same_answer']:.2%}"
    times = f"{first:.0f} s", f"{second:.2f} s"
    return accuracy, [str(seed), f"{accuracy:.2%}", model["engine"], fidelity, *times]


if __name__ == "__main__":
    accuracies, rows = zip(*(run(int(seed)) for seed in sys.argv[1:] or (0, 1, 2)), strict=True)
    header = ["seed", "test accuracy", "engine", "same answer", "whole run", "second run"]
    print_table(header, [*rows, ["mean", f"{statistics.mean(accuracies):.2%}", "", "", "", ""]])
