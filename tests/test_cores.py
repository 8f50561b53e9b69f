import json
import os
import subprocess
import sys

SCRIPT = """
import json, os, sys, threading, numpy, threadpoolctl, torch
from textmill import Pipeline
from textmill.models.threads import limit_library_threads

started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: (started.append(thread.name), start(thread))[1]
Pipeline.load(sys.argv[1]).predict(["win " * length for length in range(1, 60)])
torch.set_num_threads(8)
limit_library_threads()
pools = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
engine = sum(name.startswith("textmill-engine") for name in started)
print(json.dumps([engine, torch.get_num_threads(), max(pools)]))
"""


def test_threads_follow_a_limit_that_the_machines_core_count_does_not_show(scored):
    # joblib takes the least of this variable, the affinity and the container's quota.
    limited = os.environ | {"LOKY_MAX_CPU_COUNT": "1", "OMP_NUM_THREADS": "8"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, scored.file], env=limited)
    assert json.loads(printed) == [1, 1, 1]
