"""Checks that the warehouse's locks hold, also between machines."""

import os
import re
from pathlib import Path

from textmill.errors import UserError

ONE_MACHINE = "TEXTMILL_ONE_MACHINE"
MOUNTS = Path("/proc/self/mounts")
# File systems, and mount options, with which each machine has locks of its own.
_LOCAL_LOCKS = re.compile(
    r"^fuse\.(sshfs|s3fs|gcsfuse|rclone|goofys|mountpoint-s3|blobfuse2?)\b"
    r"|\b(nolock|local_lock=(all|flock)|nobrl|localflocks?)\b"
)
_NEEDS = (
    "A warehouse needs a local disk, or a shared file system with working locks, such as NFS 4."
)


def mount_of(folder: Path) -> str:
    """The kind of its file system, and its options. Empty where the system does not tell."""
    found, longest = "", -1
    for line in MOUNTS.read_text(errors="replace").splitlines() if MOUNTS.exists() else ():
        _, point, kind, options, *_ = line.split(" ")
        point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point)
        if folder.is_relative_to(point) and len(point) >= longest:
            found, longest = f"{kind} {options}", len(point)
    return found


def require_shared_locks(root: Path) -> None:
    if (found := _LOCAL_LOCKS.search(mount_of(root))) and not os.environ.get(ONE_MACHINE):
        raise UserError(
            f"The warehouse {root} is mounted with {found[0]}, so other machines do not see its "
            f"locks. {_NEEDS} If only this machine ever uses it, set {ONE_MACHINE}=1."
        )


def no_locks(root: Path, cause: str) -> UserError:
    return UserError(f"Locks do not work in the warehouse {root}: {cause}. {_NEEDS}")
