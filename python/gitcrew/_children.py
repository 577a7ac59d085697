"""Notices when Ctrl-C has cut short a process that a task's function started.

A terminal sends Ctrl-C to every process of a job. The function would go on with half of its child's
output, and could return that as its result.
"""

from __future__ import annotations

import contextvars
import functools
import signal
import subprocess
import sys
import threading
from typing import Any

# Killed by the signal, a shell's report of that, and the status of ssh and ffmpeg after it.
_INTERRUPTED = (-signal.SIGINT, 128 + signal.SIGINT, 255)
# The child may end before this process has handled the same signal.
_SIGNAL_SECONDS = 0.5

_current: contextvars.ContextVar[Children] = contextvars.ContextVar("children")


class Children:
    """The processes that one function has started with `subprocess` or `asyncio`."""

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._started: list[subprocess.Popen[Any]] = []
        _listen()

    def watch(self) -> None:
        """Counts what this thread or coroutine starts from now on."""
        _current.set(self)

    def were_interrupted(self) -> bool:
        is_cut = any(child.returncode in _INTERRUPTED for child in self._started)
        return is_cut and self._stopping.wait(_SIGNAL_SECONDS)

    def _add(self, child: subprocess.Popen[Any]) -> None:
        # Those that ended before any Ctrl-C no longer matter.
        if not self._stopping.is_set():
            self._started = [
                it for it in self._started if it.returncode in (None, *_INTERRUPTED)
            ]
        self._started.append(child)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, _: object) -> None:
    if event == "subprocess.Popen" and (children := _current.get(None)):
        # The event names only the command, and comes from a method of the `Popen`.
        child = sys._getframe(1).f_locals.get("self")
        if isinstance(child, subprocess.Popen):
            children._add(child)
