"""How many cores this process may really use."""

from functools import cache


@cache
def usable_cores() -> int:
    """The least of the machine's cores, the process's affinity and a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())
