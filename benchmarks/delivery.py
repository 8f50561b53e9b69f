"""A million predictions to a new PostgreSQL server on loopback, and to the other kinds of place.

The server syncs to its disk as usual. Each figure is the median of three runs of the deliver stage.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import harness
import timing
from large_night import NEW_ROWS, write

from textmill import Pipeline

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import stores
import tiny

ROWS, ROUNDS = 1_000_000, 3


def main(folder: Path, server: stores.Database) -> None:
    tiny.save(folder / "model", labels=list(tiny.TOPICS))
    write(folder / "inbox/first.csv", 0, ROWS)

    def deliver(*places: str) -> float:
        file = harness.write_pipeline(
            folder,
            model="model",
            sources={"inbox": "inbox/*.csv"},
            export={"fidelity": "exact"},
            score={"from": "inbox", "key": "id", "write_to": list(places)},
        )
        runs = harness.reach(Pipeline.load(file), "score")
        return sum(run.seconds for run in runs if run.stage == "deliver")

    deliver()
    times, rows = defaultdict(list), ROWS
    for number in range(ROUNDS):
        database = server.create_another()
        places = {
            "PostgreSQL": database.url,
            "DuckDB": f"{number}.duckdb",
            "Parquet folder": f"{number}/",
        }
        for name, place in places.items():
            whole = deliver(place)
            write(folder / f"inbox/{rows}.csv", rows, NEW_ROWS)
            rows += NEW_ROWS
            times[name].append((whole, deliver(place)))
            print(name, times[name][-1], file=sys.stderr)
            if place == database.url:
                assert database("select count(*) from bench_predictions") == [str(rows)]
    table = [
        [name, *(f"{median(each):.1f}" for each in zip(*found, strict=True))]
        for name, found in times.items()
    ]
    timing.print_table(["seconds", "a million rows, at first", f"{NEW_ROWS:,} more"], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, stores.postgres(durable=True) as first:
        main(Path(temporary), first)
