"""One run of `gitcrew work --stdio`, and this side of the executor protocol."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shlex
import shutil
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from . import _json
from ._binary import Binary, Stderr, log
from ._call import Call, Function, Threads
from ._errors import Error, WorkerDiedError
from ._running import RunningTask

if TYPE_CHECKING:
    import asyncio

_VERSION = 1
# From `cancel` until the function is interrupted. The worker waits for twice as long.
_WIND_DOWN_SECONDS = 1.0
# How long running functions have to return their results once the worker has died.
_ORPHAN_SECONDS = 10.0

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    def __init__(
        self,
        binary: Binary,
        flags: Mapping[str, object],
        function: Function,
        loop: Callable[[], asyncio.AbstractEventLoop],
    ) -> None:
        self.started = threading.Event()
        """Set once the worker has opened the queue, or has ended."""
        self.ended = threading.Event()
        self.error: BaseException | None = None
        self._stopping = threading.Event()
        self._binary = binary
        self._function = function
        self._loop = loop
        self._threads = Threads()
        self._stderr = Stderr()
        self._kept = Path()
        # Only one thread writes, so an interrupted function can't leave half a line.
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # The attempts that the worker hasn't saved yet, each with its result's line once it has one.
        self._open: dict[int, Call] = {}
        self._results: dict[int, bytes] = {}
        self._lock = threading.Lock()
        # Detached, so that Ctrl-C reaches only this process, which passes it on.
        self._process = binary.start("work", (), flags, subprocess.PIPE, True)
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._stdout = cast(IO[bytes], self._process.stdout)
        self._log = cast(IO[bytes], self._process.stderr)
        _sessions.add(self)
        self._logger = _spawn(self._pass_log_on)
        self._writer = _spawn(self._write)
        _spawn(self._serve)

    def stop(self, now: bool) -> None:
        """Safe in a signal handler."""
        self._outgoing.put(_json.encode({"type": "stop", "now": now}) + b"\n")

    def kill(self) -> None:
        self._process.kill()

    def _serve(self) -> None:
        try:
            try:
                for line in self._stdout:
                    if line.endswith(b"\n"):
                        self._take(json.loads(line))
            finally:
                # Closing its stdin ends the worker, if a fault on this side has ended the loop.
                self._outgoing.put(None)
                self._stdout.close()
                status = self._process.wait()
                self._logger.join(_WIND_DOWN_SECONDS)
            self._conclude(status)
        except BaseException as error:  # noqa: BLE001
            self.error = error
        finally:
            self._threads.close()
            _sessions.discard(self)
            self.ended.set()
            self.started.set()

    def _take(self, message: dict[str, Any]) -> None:
        kind = message["type"]
        if kind == "task":
            task = RunningTask(message, self._outgoing.put)
            new = Call(task, self._function, self._loop, self._report, self._stopping)
            self._open[message["id"]] = new
            self._threads.submit(new)
        elif kind == "ready":
            if message["version"] != _VERSION:
                raise Error(
                    "the gitcrew binary is of another release than this package; "
                    "install both from one wheel"
                )
            self._kept = Path(message["kept"])
            self.started.set()
        elif (call := self._open.get(message.get("id", 0))) is None:
            return
        elif kind == "reply":
            call.task._replies.put(message)
        elif kind == "cancel":
            call.task._cancelled.set()
            _spawn(lambda: call.interrupt_after(_WIND_DOWN_SECONDS))
        elif kind == "ended":
            with self._lock:
                del self._open[message["id"]]
                self._results.pop(message["id"], None)
            _disconnect(call)
            call.interrupt()

    def _report(self, call: Call, line: bytes, is_result: bool) -> None:
        number = call.task._message["id"]
        with self._lock:
            if number not in self._open:
                return
            if is_result:
                self._results[number] = line
        self._outgoing.put(line)

    def _conclude(self, status: int) -> None:
        """Ends what the worker left unfinished, and raises its error."""
        calls = list(self._open.values())
        if calls:
            log.warning("the worker has died; waiting for the functions that still run")
        for call in calls:
            _disconnect(call)
        deadline = time.monotonic() + _ORPHAN_SECONDS
        for call in calls:
            call.interrupt_after(max(0, deadline - time.monotonic()))
        with self._lock:
            results = [
                (self._open[it].task, line) for it, line in self._results.items()
            ]
            self._open.clear()
        fates = [self._rescue(task, line) for task, line in results]
        error = self._stderr.error(status)
        if status < 0 or calls:
            how = f"was killed by signal {-status}" if status < 0 else f"ended: {error}"
            raise WorkerDiedError("\n".join([f"the worker {how}", *fates]))
        if error is not None:
            raise error

    def _rescue(self, task: RunningTask, line: bytes) -> str:
        """Delivers a result that the worker never saved, or else keeps it on disk. Says which."""
        token = task._message["token"]
        why = "only a worker can finish that task"
        # Copied first, since the next worker on this machine removes the attempt's folder.
        kept = self._kept / f"unsent-{os.getpid()}-{time.time_ns()}"
        kept.mkdir(parents=True)
        (kept / "line.json").write_bytes(line)
        (kept / "task.json").write_bytes(_json.encode(dict(task)))
        for path in {*task.outputs, *task._written}:
            with contextlib.suppress(OSError):
                (kept / "outputs" / path).parent.mkdir(parents=True, exist_ok=True)
                copy = kept / "outputs" / path
                shutil.copy(task.folder / path, copy, follow_symlinks=False)
        if token is not None:
            flags = {
                "token": token,
                "line": kept / "line.json",
                "folder": kept / "outputs",
            }
            error = self._binary.run("complete", [task.id], flags).error
            if error is None:
                shutil.rmtree(kept)
                return f"the result of {task.id} was delivered"
            again = shlex.join(f"--{name}={value}" for name, value in flags.items())
            why = f"{error}; `gitcrew complete {again}` tries again"
        return f"the result of {task.id} is kept in {kept}: {why}"

    def _write(self) -> None:
        with contextlib.suppress(OSError), self._stdin:
            while (line := self._outgoing.get()) is not None:
                # Not in `stop`, since an event's lock isn't safe in a signal handler.
                if line.startswith(b'{"type":"stop"'):
                    self._stopping.set()
                self._stdin.write(line)
                if self._outgoing.empty():
                    self._stdin.flush()

    def _pass_log_on(self) -> None:
        with self._log:
            for line in self._log:
                self._stderr.take(line)

    def _let_go(self) -> None:
        """For a forked child. The worker sees this program's death only once nobody holds its pipes."""
        nothing = os.open(os.devnull, os.O_RDWR)
        for pipe in (self._stdin, self._stdout, self._log):
            if not pipe.closed:
                os.dup2(nothing, pipe.fileno(), inheritable=False)
        os.close(nothing)
        self.ended = threading.Event()
        self.ended.set()


def _disconnect(call: Call) -> None:
    call.task._cancelled.set()
    call.task._replies.put(None)


def _spawn(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name="gitcrew-link", daemon=True)
    thread.start()
    return thread


def _after_fork() -> None:
    for session in list(_sessions):
        session._let_go()
    _sessions.clear()


os.register_at_fork(after_in_child=_after_fork)
