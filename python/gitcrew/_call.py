"""Calls a task's function on a thread or an event loop, and interrupts it."""

from __future__ import annotations

import inspect
import os
import queue
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._children import Children
from ._errors import Cancelled, InvalidError, NotNow, PermanentFailure
from ._running import RunningTask

if TYPE_CHECKING:
    import asyncio

Function = Callable[[RunningTask], Any]


class Call:
    """One call of a function. `report` is given the attempt's last line, and whether that is a result."""

    def __init__(
        self,
        task: RunningTask,
        function: Function,
        loop: Callable[[], asyncio.AbstractEventLoop],
        report: Callable[[Call, bytes, bool], None],
        stopping: threading.Event,
    ) -> None:
        self.task = task
        self._children = Children(stopping)
        self._returned = threading.Event()
        self._function = function
        self._loop = loop
        self._report = report
        self._lock = threading.Lock()
        self._stop: Callable[[], object] | None = None
        self._is_interrupted = False

    def run(self) -> bool:
        """Calls the function. Returns whether this thread can take another call."""
        try:
            thread = threading.get_ident()
            self._children.watch()
            try:
                self._stop_with(lambda: _raise_in(thread))
                value = self._function(self.task)
            finally:
                self._stop_with(None)
        except BaseException as error:  # noqa: BLE001
            self._fail(error)
        else:
            if inspect.isawaitable(value):
                loop = self._loop()
                loop.call_soon_threadsafe(self._begin, loop, value)
            else:
                self._complete(value)
        # `Cancelled` may still be on its way to this thread.
        return not self._is_interrupted

    def interrupt(self) -> None:
        """Cancels a coroutine, or raises `Cancelled` in a thread as soon as that runs Python again."""
        with self._lock:
            if self._stop is not None and not self._is_interrupted:
                self._stop()
            self._is_interrupted = True

    def interrupt_after(self, seconds: float) -> None:
        """Blocks until the function has ended, or for `seconds` and then interrupts it."""
        if not self._returned.wait(seconds):
            self.interrupt()

    def _stop_with(self, stop: Callable[[], object] | None) -> None:
        with self._lock:
            self._stop = stop
            if stop is not None and self._is_interrupted:
                raise Cancelled

    def _begin(self, loop: asyncio.AbstractEventLoop, value: Awaitable[Any]) -> None:
        async def finish() -> None:
            self._children.watch()
            try:
                self._stop_with(lambda: loop.call_soon_threadsafe(running.cancel))
                result = await value
            except BaseException as error:  # noqa: BLE001
                self._fail(error)
            else:
                self._complete(result)
            finally:
                self._stop_with(None)

        running = loop.create_task(finish())

    def _complete(self, value: object) -> None:
        try:
            outputs = list(self.task._written)
            line = self.task._line(type="result", result=value, outputs=outputs)
        except InvalidError as error:
            # Another attempt would pay for the same value again.
            self._fail(PermanentFailure(f"the function's result is unusable: {error}"))
        except Exception as error:  # noqa: BLE001
            self._fail(error)
        else:
            self._end(line, True)

    def _fail(self, error: BaseException) -> None:
        line = self.task._line(
            type="not_now" if isinstance(error, NotNow) else "error",
            error=_describe(error).encode(errors="backslashreplace").decode(),
            retry=not isinstance(error, PermanentFailure),
        )
        self._end(line, False)

    def _end(self, line: bytes, is_result: bool) -> None:
        if self._children.were_interrupted():
            why = "Ctrl-C ended a process that its function had started"
            line, is_result = self.task._line(type="not_now", error=why), False
        self._report(self, line, is_result)
        self._returned.set()


class Threads:
    """Runs each call at once, on an idle thread or a new one.

    The worker limits how many calls run. The threads are daemons, so that a function that never
    returns can't keep the program alive.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, call: Call) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="gitcrew", daemon=True).start()
        self._calls.put(call)

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        try:
            while (call := self._calls.get()) is not None:
                if not call.run():
                    return
                del call
                self._idle.release()
            self._calls.put(None)
        except Cancelled:
            pass


_loops: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()


def shared_loop() -> asyncio.AbstractEventLoop:
    """The loop for `async def` functions. It outlasts a run, as the clients that are bound to it do."""
    import asyncio

    with _loops_lock:
        # A forked process doesn't get the loop's thread.
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(
                target=loop.run_forever, name="gitcrew-loop", daemon=True
            ).start()
        return _loops[os.getpid()]


def _raise_in(thread: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread), ctypes.py_object(Cancelled)
    )


def _describe(error: BaseException) -> str:
    """The error on the first line, which is all that a table shows, and then its traceback."""
    if isinstance(error, (NotNow, PermanentFailure)) and error.__cause__ is None:
        return str(error) or type(error).__name__
    frames = error.__traceback__
    if frames is not None and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    # Not cut short here, which could leave part of a key that the worker would have redacted.
    summary = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    whole = traceback.format_exception(type(error), error, frames)
    return f"{summary}\n{''.join(whole).rstrip()}"
