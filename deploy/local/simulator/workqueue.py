"""A work queue of keys."""

import heapq
import logging
import threading
import time
from collections.abc import Callable

from sandbox.kube import FAILURES


class WorkQueue:
    """Duplicates collapse, and no key runs on two workers at once.

    `sync` returns the seconds after which it wants to run again, or None.
    """

    def __init__(self, sync: Callable[[str], float | None]) -> None:
        self._sync = sync
        self._changed = threading.Condition()
        # When each key is due. The heap may also hold later, superseded times.
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._running: set[str] = set()

    def start(self, workers: int) -> None:
        for _ in range(workers):
            threading.Thread(target=self._work, daemon=True).start()

    def add(self, key: str, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if due < self._due.get(key, float("inf")):
                self._due[key] = due
                self._schedule(key)

    def _schedule(self, key: str) -> None:
        if key in self._due and key not in self._running:
            heapq.heappush(self._heap, (self._due[key], key))
            self._changed.notify()

    def _take(self) -> str:
        with self._changed:
            while True:
                wait = self._heap[0][0] - time.monotonic() if self._heap else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                due, key = heapq.heappop(self._heap)
                if self._due.get(key) == due and key not in self._running:
                    del self._due[key]
                    self._running.add(key)
                    if self._heap:
                        self._changed.notify()  # Someone must keep time for the rest.
                    return key

    def _work(self) -> None:
        while True:
            key = self._take()
            try:
                again = self._sync(key)
            except FAILURES as error:
                logging.info("%s: %s", key, error)
                again = 0.5
            except Exception:
                logging.exception("%s", key)
                again = 5
            with self._changed:
                self._running.remove(key)
                self._schedule(key)
            if again is not None:
                self.add(key, again)
