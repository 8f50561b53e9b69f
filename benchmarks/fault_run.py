"""Kills and other faults, until there have been so many kills (default: 200), with a tiny model."""

import os
import sys
import tempfile
from pathlib import Path

import timing

TESTS = str(Path(__file__).parent.parent / "tests")

if __name__ == "__main__":
    # The path is also for the processes that are killed.
    paths = filter(None, [TESTS, os.environ.get("PYTHONPATH")])
    os.environ.update(PYTHONPATH=os.pathsep.join(paths), OMP_NUM_THREADS="1")
    sys.path.insert(0, TESTS)
    from faults import FaultRun

    wanted = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as folder:
        run = FaultRun(Path(folder))
        with run.reader():
            while run.kills.total() < wanted:
                run.night_with_labels(kills=7)
                run.night(kills=12)
                run.compare()
                print(dict(run.kills), file=sys.stderr)
            run.night_during_a_training()
            run.night_with_a_killed_server()
        run.compare()
    counts = {f"kill -9 in {stage}": count for stage, count in run.kills.items()} | run.faults
    counts["whole reads by another client"] = run.reads
    timing.print_table(["fault", "times"], [[name, str(count)] for name, count in counts.items()])
    print("Every table equals that of the unbroken run.")
