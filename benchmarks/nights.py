"""A night's overhead and a query after 365 nights, beside the same rows loaded at once.

The model is tiny, so that the overhead is all there is. Give the rows of a night as an argument.
"""

import logging
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import duckdb
import harness
import timing

from textmill import Pipeline

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import tiny

NIGHTS, ROUNDS = 365, 9
QUERY = "select prediction, count(*), avg(confidence) from bench.predictions group by 1"


def query_seconds(folder: Path) -> float:
    def read() -> None:
        with duckdb.connect(folder / "warehouse/catalog.duckdb", read_only=True) as client:
            client.sql(QUERY).fetchall()

    return min(timing.seconds(read) for _ in range(5))


def main(root: Path, rows: int) -> None:
    logging.getLogger("textmill").setLevel(logging.WARNING)
    model = tiny.save(root / "model", labels=list(tiny.TOPICS))
    texts = [text for text, _ in tiny.labelled_rows(rows * (NIGHTS + 2 * ROUNDS))]
    nights = [texts[start : start + rows] for start in range(0, len(texts), rows)]
    folders = {name: root / name for name in ("night by night", "at once")}
    files, numbers = {}, {name: count(NIGHTS) for name in folders}
    for name, folder in folders.items():
        folder.mkdir()
        files[name] = harness.write_pipeline(
            folder,
            model=str(model),
            sources={"inbox": "inbox/*.csv"},
            export={"fidelity": "exact"},
            score={"from": "inbox"},
        )
    for number in range(NIGHTS):
        harness.write_texts(folders["night by night"] / f"inbox/{number:03}.csv", nights[number])
        Pipeline.load(files["night by night"]).score()
    harness.write_texts(folders["at once"] / "inbox/all.csv", texts[: rows * NIGHTS])
    Pipeline.load(files["at once"]).score()

    def night(name: str, whole_process: bool) -> float:
        number = next(numbers[name])
        harness.write_texts(folders[name] / f"inbox/{number:03}.csv", nights[number])
        if whole_process:
            return harness.command_seconds("score", files[name])
        return timing.seconds(Pipeline.load(files[name]).score)

    measures = {
        "a query on `predictions`, opening included": lambda name: query_seconds(folders[name]),
        "a night, in Python": lambda name: night(name, False),
        "a night, whole process": lambda name: night(name, True),
    }
    table = []
    for title, measure in measures.items():
        contenders = {name: partial(measure, name) for name in folders}
        nightly, at_once = timing.medians_in_turns(contenders, ROUNDS).values()
        table.append([title, f"{nightly:.3f} s", f"{at_once:.3f} s", f"{nightly / at_once:.2f}"])
    timing.print_table(["what", f"after {NIGHTS} nights", "loaded at once", "ratio"], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 1000)
