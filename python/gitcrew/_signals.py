"""Turns Ctrl-C and SIGTERM into an orderly stop of the worker."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from ._session import Session


class Interrupted(SystemExit, KeyboardInterrupt):
    """A `KeyboardInterrupt` that ends the program with no traceback, if nothing catches it."""


@contextlib.contextmanager
def stopping(session: Session) -> Iterator[None]:
    """Passes signals on to `session`, and then has the first take its usual effect."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    process = os.getpid()

    def handle(number: int, frame: FrameType | None) -> None:
        if os.getpid() != process:
            # A child that a function forked, as `multiprocessing` does, must still end on SIGTERM.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        received.append(number)
        if len(received) > 2:
            session.kill()
            raise _exit(number)
        session.stop(now=len(received) == 2)
        if len(received) == 1:
            # Not through `logging` or `print`, whose locks the interrupted code may hold.
            with contextlib.suppress(OSError):
                os.write(2, _STOPPING)

    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    ]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    for first in received[:1]:
        handler = before[signal.Signals(first)]
        if not callable(handler) or handler is signal.default_int_handler:
            raise _exit(first)
        handler(first, None)


_STOPPING = (
    b"gitcrew: stopping once running tasks end; signal again to give them back now\n"
)


def _exit(number: int) -> SystemExit:
    return (Interrupted if number == signal.SIGINT else SystemExit)(128 + number)
