"""The process inside one simulated pod."""

import dataclasses
import time
from collections.abc import Callable

from sandbox.kube import Json, Kube
from simulator import knobs
from simulator.config import Config, Endpoint, MissingConfigError, parse_url, read_config
from simulator.session import Session
from simulator.status import PodState

_RECONNECT_EVERY = 0.2
_LONGEST_RETRY = 2.0
_LONGEST_CRASH_BACKOFF = 300

type SessionFactory = Callable[[Json, list[Endpoint], str | None], Session]


class Workload:
    """Like a real process, it reads its config once, when it starts. Not thread-safe."""

    def __init__(self, kube: Kube, new_session: SessionFactory) -> None:
        self._kube = kube
        self._new_session = new_session
        self._config: Config | None = None
        self._sessions: list[Session] = []
        self._state = PodState("waiting")
        self._failures = 0
        self._next_attempt = 0.0

    def step(self, pod: Json) -> tuple[PodState, float | None]:
        """Returns the pod's state, and the seconds until there is more to do."""
        remaining = self._next_attempt - time.monotonic()
        if remaining <= 0:
            self._state, delay = self._attempt(pod)
            self._next_attempt = time.monotonic() + (delay or 0)
        else:
            delay = remaining
        if self._state.ready and knobs.is_set(pod, knobs.UNREADY):
            return dataclasses.replace(self._state, ready=False, message="probe failed"), delay
        return self._state, delay

    def stop(self) -> None:
        """Ends the process. A later `step` starts it afresh."""
        for session in self._sessions:
            session.close()
        self._config, self._sessions = None, []
        self._next_attempt = 0

    def _attempt(self, pod: Json) -> tuple[PodState, float | None]:
        try:
            self._config = self._config or read_config(self._kube, pod)
        except MissingConfigError as error:
            return PodState("waiting", reason=error.reason, message=str(error)), self._backoff()

        policy = pod["spec"]["restartPolicy"]
        if knobs.image_has(pod, knobs.FAIL) and policy != "OnFailure":
            return PodState("failed"), None
        if self._config.crashes or any(knobs.image_has(pod, w) for w in (knobs.CRASH, knobs.FAIL)):
            return self._crash(pod, "it was told to crash")
        if policy != "Always" and not knobs.image_has(pod, knobs.HANG):
            return PodState("succeeded"), None
        restarts = self._state.restarts
        if not self._config.urls:
            return PodState("running", ready=True, restarts=restarts), None

        if not self._sessions:
            try:
                brokers = [parse_url(url) for url in self._config.urls]
            except ValueError as error:
                return self._crash(pod, str(error))
            self._sessions = [self._new_session(pod, each, self._config.ca) for each in brokers]
        reconnects = knobs.is_set(pod, knobs.RECONNECT)
        if reconnects:
            for session in self._sessions:
                session.close()
        problems = [session.maintain() for session in self._sessions]
        if problem := next(filter(None, problems), ""):
            return PodState("running", message=problem, restarts=restarts), self._backoff()
        self._failures = 0
        state = PodState("running", ready=True, restarts=restarts)
        return state, _RECONNECT_EVERY if reconnects else None

    def _crash(self, pod: Json, why: str) -> tuple[PodState, float | None]:
        self.stop()
        if pod["spec"]["restartPolicy"] == "Never":
            return PodState("failed", message=why), None
        restarts = self._state.restarts + 1
        delay = min(2 ** (restarts - 1), _LONGEST_CRASH_BACKOFF)
        return PodState("crashing", message=why, restarts=restarts), delay

    def _backoff(self) -> float:
        self._failures = min(self._failures + 1, 10)
        return min(0.1 * 2.0**self._failures, _LONGEST_RETRY)
