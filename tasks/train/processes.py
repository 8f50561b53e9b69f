"""Starts the processes of a team on this machine, and ends all of them when one fails."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from textmill.cores import usable_cores
from textmill.errors import TextmillError, UserError
from textmill.progress import log

REFUSED = 2
"""The status of a process whose last line explains a user's mistake."""
_LOGGED = re.compile(r"\d\d:\d\d:\d\d (warning: )?(.*)")
_SECONDS_BETWEEN_LOOKS = 0.2


def run_team(job: Path, output: Path, size: int) -> None:
    """They meet through a file, so that no port is open to other machines."""
    threads = str(max(1, usable_cores() // size))
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": threads}
    with ExitStack() as stack:
        meeting, members = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for rank in range(size):
            line = [sys.executable, "-P", "-m", "textmill.tasks.train.member"]
            line += map(str, (job, output, meeting / "store", rank, size))
            with (said := meeting / f"{rank}.log").open("w") as stream:
                members[said] = member = subprocess.Popen(
                    line,
                    stdin=subprocess.PIPE,
                    stdout=stream,
                    stderr=stream,
                    env=defaults | os.environ,
                )
            stack.callback(stack.enter_context(member).kill)
        _watch(members)


def _watch(members: dict[Path, "subprocess.Popen[bytes]"]) -> None:
    """A process that waits for a dead one may never notice."""
    with next(iter(members)).open(errors="replace") as leader:
        while True:
            statuses = {said: member.poll() for said, member in members.items()}
            for logged in filter(None, map(_LOGGED.match, leader.readlines())):
                (log.warning if logged[1] else log.info)("%s", logged[2])
            if failed := [said for said in statuses if statuses[said]]:
                # The others end with 1, having lost their peer.
                said = min(failed, key=lambda each: statuses[each] == 1)
                cause = said.read_text(errors="replace").strip().rpartition("\n")[2]
                if statuses[said] == REFUSED:
                    raise UserError(cause)
                raise TextmillError(
                    f"A training process ended with status {statuses[said]}. Its last line: "
                    f"{cause or 'none'}\nThe next run carries on from the last checkpoint."
                )
            if None not in statuses.values():
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)
