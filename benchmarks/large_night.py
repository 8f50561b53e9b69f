"""A night with 10,000 new rows, on top of millions. Give the number of millions as an argument.

The model is tiny, and the time includes it. `score.from` filters and adds a column, and has a key.
"""

import sys
from itertools import count
from pathlib import Path

import harness
import timing

from textmill import Pipeline
from textmill.warehouse.database import connect
from textmill.warehouse.queries import literal

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import tiny

NEW_ROWS, ROUNDS = 10_000, 3


def write(path: Path, start: int, rows: int) -> None:
    """Each text spells its number in the model's words, so that all are distinct."""
    base, words = len(tiny.WORDS), ", ".join(map(literal, tiny.WORDS))
    text = ", ".join(f"[{words}][id // {base**place} % {base} + 1]" for place in range(6))
    path.parent.mkdir(parents=True, exist_ok=True)
    with connect() as database:
        rows_ = (
            f"select id, concat_ws(' ', {text}) as text from range({start}, {start + rows}) t(id)"
        )
        database.execute(f"copy ({rows_}) to {literal(path)}")


def main(millions: int) -> None:
    folder, million = harness.work_folder() / f"night-{millions}", 10**6
    if not (folder / "pipeline.yaml").exists():
        tiny.save(folder / "model", labels=list(tiny.TOPICS))
        for number in range(millions):
            write(folder / f"inbox/{number:03}.csv", number * million, million)
    file = harness.write_pipeline(
        folder,
        model="model",
        sources={"inbox": "inbox/*.csv"},
        export={"fidelity": "exact"},
        score={"from": "select *, length(text) as size from inbox where size > 0", "key": "id"},
    )
    first = harness.measure_process("-m", "textmill", "score", file)
    starts, peaks = count(Pipeline.load(file).status().predictions, NEW_ROWS), []

    def night() -> float:
        write(folder / f"inbox/night-{(start := next(starts))}.csv", start, NEW_ROWS)
        usage = harness.measure_process("-m", "textmill", "score", file)
        assert Pipeline.load(file).status().predictions == start + NEW_ROWS
        peaks.append(usage.megabytes)
        return usage.seconds

    (seconds,) = timing.medians_in_turns({"night": night}, ROUNDS).values()
    print(f"Catching up took {first.seconds:.0f} s and {first.megabytes:,.0f} MB.", file=sys.stderr)
    row = [f"{millions} million", f"{seconds:.1f}", f"{max(peaks):,.0f}"]
    timing.print_table([f"{NEW_ROWS:,} new rows on top of", "seconds", "peak memory, MB"], [row])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
