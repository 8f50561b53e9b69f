"""Keeps the numeric libraries' threads within the cores that the process may use."""

import torch
from threadpoolctl import ThreadpoolController

from textmill.cores import usable_cores


def limit_library_threads() -> None:
    """They count the machine's cores, and stall under a container's lower quota."""
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads, usable_cores()))
