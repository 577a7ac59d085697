"""Runs your functions on a queue's tasks."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _signals
from ._binary import Span, StrPath, log
from ._call import Function, shared_loop
from ._errors import Error, InvalidError
from ._queue import Queue
from ._running import RunningTask
from ._session import Session

if TYPE_CHECKING:
    import asyncio

    from typing_extensions import Self

F = TypeVar("F", bound=Function)

_ANY = "*"
# A signal that reaches another thread is handled only when the main thread wakes.
_WAKE_SECONDS = 0.2


class Worker:
    """`gitcrew work`, with functions of this process as its executor.

    The worker is a child process, which holds the leases, the outbox, the budgets and the
    timeouts. Each process ends if the other dies.
    """

    def __init__(
        self,
        queue: Queue,
        agent: str | Sequence[str] | None = None,
        *,
        slots: int | None = None,
        group: str | None = None,
        team: bool = False,
        lease: Span | None = None,
        poll: Span | None = None,
        grace: Span | None = None,
        config: StrPath | None = None,
        **flags: object,
    ) -> None:
        """The arguments are the flags of `gitcrew work`. `slots` functions run at once.

        A worker with no function takes its executor from `config`, or from other flags, as in
        `Worker(queue, team=True, model="PROVIDER/NAME", tools=True)`.
        """
        self._binary = queue._binary
        self._flags = {
            "agent": agent,
            "slots": slots,
            "group": group,
            "team": team,
            "lease": lease,
            "poll": poll,
            "grace": grace,
            "config": config and self._binary.path(config),
            **flags,
        }
        self._functions: dict[str, Function] = {}
        self._otherwise: Function | None = None
        self._session: Session | None = None

    def task(self, *types: str) -> Callable[[F], F]:
        """Registers a `def` or an `async def` for tasks of these types, where "*" is every other type.

        With no type, the function gets what comes to the agent and has no function of its own:
        messages, events, and tasks that name the agent. If no function names a type, the worker
        takes the types in the agent's role.
        """
        if not all(
            isinstance(it, str) and it.strip() and "," not in it for it in types
        ):
            raise InvalidError(
                'give each type as an argument of its own, as in @worker.task("sum", "mean")'
            )

        def register(function: F) -> F:
            self._check_idle()
            for kind in types:
                self._functions[kind.strip().lower()] = function
            if not types:
                self._otherwise = function
            return function

        return register

    def run(self, *, drain: bool = False) -> None:
        """Works until it is stopped or, with `drain`, until nothing is left that it could take.

        The first Ctrl-C lets running tasks finish, and the second gives them back. Then this raises
        `KeyboardInterrupt`.
        """
        self._begin(drain, shared_loop)
        self.join()

    async def run_async(self, *, drain: bool = False) -> None:
        """`run`, with `async def` functions on the caller's loop. Cancelling it acts like Ctrl-C."""
        import asyncio

        loop = asyncio.get_running_loop()
        session = self._begin(drain, lambda: loop)
        cancellation = None
        while not session.ended.is_set():
            try:
                await asyncio.sleep(_WAKE_SECONDS / 4)
            except asyncio.CancelledError as error:
                session.stop(now=cancellation is not None)
                cancellation = error
        if raised := session.error or cancellation:
            raise raised

    def start(self, *, drain: bool = False) -> Self:
        """Works in the background, until `stop` or the end of the program. `with worker:` does both."""
        session = self._begin(drain, shared_loop)
        try:
            session.started.wait()
        except BaseException:
            session.stop(now=True)
            raise
        if session.error is not None:
            raise session.error
        atexit.register(self._end)
        threading.Thread(target=self._watch, args=[session], daemon=True).start()
        return self

    def stop(self, *, now: bool = False) -> None:
        """Stops claiming, and lets running tasks finish for the grace period or, with `now`, gives
        them back. It doesn't wait, so any thread and any task's function may call it."""
        if self._session is not None:
            self._session.stop(now)

    def join(self) -> None:
        """Waits until the worker has ended, and raises its error if it had one."""
        session = self._session
        if session is None:
            return
        with _signals.stopping(session):
            try:
                while not session.ended.wait(_WAKE_SECONDS):
                    pass
            except BaseException:
                session.stop(now=True)
                raise
            if session.error is not None:
                raise session.error

    def __enter__(self) -> Self:
        is_running = self._session is not None and not self._session.ended.is_set()
        return self if is_running else self.start()

    def __exit__(self, *_: object) -> None:
        self._end()

    def _end(self) -> None:
        self.stop()
        self.join()

    def _watch(self, session: Session) -> None:
        """Says why a background worker has ended, since nobody may be waiting for it."""
        session.ended.wait()
        atexit.unregister(self._end)
        if session.error is not None:
            log.error("the worker has stopped: %s", session.error)

    def _check_idle(self) -> None:
        if self._session is not None and not self._session.ended.is_set():
            raise Error("the worker is running; `stop` and `join` it first")

    def _begin(
        self, drain: bool, loop: Callable[[], asyncio.AbstractEventLoop]
    ) -> Session:
        self._check_idle()
        has_functions = bool(self._functions) or self._otherwise is not None
        if not has_functions and not any(
            self._flags.get(name) for name in ("model", "preset", "exec", "config")
        ):
            raise InvalidError(
                'the worker has nothing to do tasks with; put @worker.task("TYPE") '
                "above a function, or give it a `model`"
            )
        flags = {
            "stdio": "tasks" if has_functions else "control",
            "can": list(self._functions),
            **self._flags,
            "drain": drain,
        }
        self._session = Session(self._binary, flags, self._dispatch, loop)
        return self._session

    def _dispatch(self, task: RunningTask) -> Any:
        function = self._functions.get(task.type or "")
        function = function or self._functions.get(_ANY) or self._otherwise
        if function is None:
            raise Error(
                f"this worker has no function for a task whose type is {task.type}; "
                "register one with @worker.task()"
            )
        return function(task)
