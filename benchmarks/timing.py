"""Timing in turns, and its tables."""

import statistics
import sys
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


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
