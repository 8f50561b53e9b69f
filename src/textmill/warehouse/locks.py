"""File locks, which end with the process that holds them."""

import fcntl
from pathlib import Path

from filelock import FileLock, Timeout

IN_USE = "in-use.lock"


def is_claimed(folder: Path) -> bool:
    """Whether a living process has this folder, as far as this machine can see."""
    return is_held(folder / IN_USE)


def is_held(path: Path) -> bool:
    """Unlike taking the lock, this creates no file."""
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def file_lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def try_lock(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except (Timeout, FileNotFoundError):
        return False
    return True
