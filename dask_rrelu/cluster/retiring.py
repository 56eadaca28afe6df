"""For `dask worker --no-nanny --preload`: on SIGTERM, hand the rows to other workers before leaving.

Dask's own handler just exits. The rows would be read again, and the running tasks would be blamed for a death.
"""

import asyncio
import signal
from types import FrameType

import distributed


def dask_setup(worker: distributed.Worker) -> None:
    loop, leave = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)

    def retire(number: int, frame: FrameType | None) -> None:
        signal.signal(number, leave)
        if worker.status in (distributed.Status.running, distributed.Status.paused):
            asyncio.run_coroutine_threadsafe(worker.close_gracefully(reason="SIGTERM"), loop)
        else:
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, retire)
