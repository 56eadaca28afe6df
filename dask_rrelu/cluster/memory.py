"""Refusing at once a job that cannot fit."""

import dask
import psutil
from dask.utils import format_bytes, parse_bytes

from dask_rrelu.core.errors import ClusterError


def available_memory() -> float:
    """The bytes that this process may still take."""
    limit = dask.config.get("rrelu.client-memory", None)
    return float(psutil.virtual_memory().available if limit is None else parse_bytes(limit))


def check_client_memory(needed: float, purpose: str, mend: str) -> None:
    if needed > (available := available_memory()):
        raise ClusterError(
            f"This process needs about {format_bytes(int(needed))} for {purpose}, "
            f"but {format_bytes(int(available))} is free. {mend}"
        )


def check_task_memory(task_bytes: float, spare: list[tuple[float, int]]) -> None:
    """Every thread must be able to work on one chunk at a time."""
    room, threads = min(spare, key=lambda worker: worker[0] / worker[1])
    if task_bytes * threads > room:
        raise ClusterError(
            f"Working on one chunk of this data takes about {format_bytes(int(task_bytes))}, but a worker with "
            f"{threads} thread{'s' * (threads > 1)} has only {format_bytes(int(max(room, 0)))} to spare. Give it "
            f"{format_bytes(int(2 * (task_bytes * threads - room)))} more, or store the data in smaller chunks."
        )
