"""How many cores this process may really use."""

from functools import cache


@cache
def usable_cores() -> int:
    """The least of the machine's cores, the process's affinity and a container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def limit_library_threads() -> None:
    """PyTorch and the BLAS libraries count the machine's cores, and stall under a lower quota."""
    import torch
    from threadpoolctl import ThreadpoolController

    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads, usable_cores()))
