"""Scoring on one and on two Dask workers with a core each, and what the committer spends.

The scheduler and the committer share the workers' cores. Times are of the whole score stage.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import cases
import harness
import psutil
import timing
from large_night import write

from textmill import Pipeline
from textmill.tasks.score import shards, stage

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import servers
import tiny

ROWS, ROUNDS = 20_000, 3
TINY_ROWS, SHARD_ROWS = 1_000_000, (32_768, 512)


def workers(count: int):
    cores = sorted(os.sched_getaffinity(0))[:count]
    launchers = {f"core{core}": ["taskset", "--cpu-list", str(core)] for core in cores}
    return servers.dask(dict.fromkeys(launchers, ("--no-nanny",)), launchers)


def score_seconds(folder: Path, address: str, **keys: object) -> float:
    """Of a night on a copy of the warehouse."""
    shutil.rmtree(folder / "warehouse")
    shutil.copytree(folder / "before", folder / "warehouse")
    score = {"from": "inbox", "cluster": address}
    file = harness.write_pipeline(folder, sources={"inbox": "inbox/*.csv"}, score=score, **keys)
    return next(run.seconds for run in Pipeline.load(file).score() if run.stage == "score")


def first_night(folder: Path, **keys: object) -> None:
    file = harness.write_pipeline(
        folder, sources={"inbox": "inbox/*.csv"}, score={"from": "inbox"}, **keys
    )
    Pipeline.load(file).score()
    shutil.copytree(folder / "warehouse", folder / "before")


def scaling(folder: Path) -> None:
    """MiniLM's embeddings of pairs of Banking77's questions."""
    texts, keys = (
        [text for text, _ in cases.banking77().labelled],
        {"task": "embed", "model": harness.MINILM},
    )
    harness.write_texts(folder / "inbox/1.csv", texts[:1000])
    first_night(folder, **keys)
    pairs = (f"{texts[i % len(texts)]} {texts[i // len(texts)]}" for i in range(ROWS))
    harness.write_texts(folder / "inbox/2.csv", list(pairs))

    def rate(count: int) -> float:
        with workers(count) as (address, _):
            return ROWS / score_seconds(folder, address, **keys)

    one, two = timing.medians_in_turns(
        {f"{n} workers": partial(rate, n) for n in (1, 2)}, ROUNDS
    ).values()
    timing.print_table(
        ["rows/s", "one worker", "two", "ratio"],
        [["MiniLM", f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]],
    )


def committer(folder: Path) -> None:
    """The same rows in few and in many shards tell the cost of a shard from that of a row."""
    keys = {"model": str(tiny.save(folder / "model", labels=list(tiny.TOPICS)))}
    write(folder / "inbox/1.csv", 0, 1000)
    first_night(folder, **keys)
    write(folder / "inbox/2.csv", 1000, TINY_ROWS)
    run, table = stage.run, []
    for size in SHARD_ROWS:
        with workers(2) as (address, _):
            children = psutil.Process().children()
            scheduler = next(each for each in children if "scheduler" in each.cmdline())

            def measured(context, size=size, scheduler=scheduler):
                own, other = time.process_time(), sum(scheduler.cpu_times()[:2])
                outcome = run(context)
                spent = time.process_time() - own, sum(scheduler.cpu_times()[:2]) - other
                table.append([f"{-(-TINY_ROWS // size):,}", *(f"{each:.1f}" for each in spent)])
                return outcome

            with (
                mock.patch.multiple(shards, _LEAST_ROWS=size, _MOST_ROWS=size),
                mock.patch.object(stage, "run", measured),
            ):
                score_seconds(folder, address, **keys)
    timing.print_table(
        ["shards of a million rows", "committer's CPU seconds", "scheduler's"], table
    )


if __name__ == "__main__":
    for benchmark in (scaling, committer):
        with tempfile.TemporaryDirectory() as temporary:
            benchmark(Path(temporary))
