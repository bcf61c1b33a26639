"""The network calls that a round's streams share."""

import threading
import time

from lipwise.frontends.media import Seconds
from lipwise.models.scorers.network import Batch


class SharedBatch:
    """Belongs to the thread that makes it. A stream that is on another runs its network alone."""

    def __init__(self) -> None:
        self._batch, self._thread = Batch(), threading.get_ident()
        self.cpu_of_each: Seconds = 0.0

    def here(self) -> Batch | None:
        return self._batch if threading.get_ident() == self._thread else None

    def run(self, streams: int) -> None:
        began = time.thread_time()
        self._batch.run()
        self.cpu_of_each = (time.thread_time() - began) / streams
